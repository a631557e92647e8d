{{- if and (eq .Values.role "site") (ne .Values.mode "observe") }}
{{- /* After the deletion, the engine has lost its permissions and cannot put a finalizer back. */}}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $rules := list (dict "apiGroups" (list "operations.kubeblocks.io") "resources" (list "opsrequests") "verbs" (list "get" "list" "patch")) }}
{{- $rules = append $rules (dict "apiGroups" (list "apps.kubeblocks.io") "resources" (list "clusters") "verbs" (list "get" "list" "patch")) }}
{{- if eq .Values.mode "standalone" }}
{{- $rules = append $rules (dict "apiGroups" (list "apps.kubeblocks.io") "resources" (list "components") "verbs" (list "list")) }}
{{- end }}
{{- $lease := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "resourceNames" (list "opslog") }}
{{- $rules = append $rules (merge (dict "verbs" (list "update" "delete")) $lease) }}
{{- $global := list (merge (dict "verbs" (list "list")) $lease) }}
{{- include "opslog.account" (dict "root" . "suffix" "-uninstall" "annotations" $hook "global" $global "local" $rules) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "opslog.name" . }}-uninstall
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 6
  activeDeadlineSeconds: 900
  template:
    metadata:
      {{- /* An injected proxy would never exit, and so the Job would never end. */}}
      {{- $labels := dict "sidecar.istio.io/inject" "false" "kuma.io/sidecar-injection" "disabled" }}
      {{- $annotations := dict "linkerd.io/inject" "disabled" "consul.hashicorp.com/connect-inject" "false" }}
      {{- $_ := set $annotations "kubectl.kubernetes.io/default-container" "uninstall" }}
      labels: {{ merge $labels (.Values.podLabels | default dict) | toJson }}
      annotations: {{ merge $annotations (.Values.podAnnotations | default dict) | toJson }}
    spec:
      # If a proxy is injected all the same, a retry in the same pod finds it started.
      restartPolicy: OnFailure
      serviceAccountName: {{ include "opslog.name" . }}-uninstall
      {{- include "opslog.pod" . | nindent 6 }}
      containers:
        - name: uninstall
          {{- include "opslog.container" . | nindent 10 }}
          args:
            - uninstall
            - --mode={{ .Values.mode }}
            {{- with .Values.namespaces }}
            - --namespaces={{ join "," . }}
            {{- end }}
{{- end }}
