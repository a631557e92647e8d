{{/* A StatefulSet's name may have 52 characters. */}}
{{- define "opslog.name" -}}
{{- if contains "opslog" .Release.Name }}{{ .Release.Name | trunc 52 | trimSuffix "-" }}
{{- else }}{{ printf "%s-opslog" (.Release.Name | trunc 45 | trimSuffix "-") }}{{ end }}
{{- end }}

{{/* The name of what lies outside the release's namespace. */}}
{{- define "opslog.globalName" -}}
{{ include "opslog.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "opslog.labels" -}}
app.kubernetes.io/name: opslog
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: {{ .Values.role }}
{{- end }}

{{- define "opslog.keep" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Prune=false,Delete=false
kustomize.toolkit.fluxcd.io/prune: disabled
{{- end }}

{{- define "opslog.pod" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- end }}

{{- define "opslog.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag }}
{{- end }}

{{- define "opslog.container" -}}
image: {{ include "opslog.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{ toJson .Values.resources }}
{{- end }}

{{/* An account, with the rules "global" everywhere and the rules "local" in the watched namespaces. */}}
{{- define "opslog.account" }}
{{- $account := printf "%s%s" (include "opslog.name" .root) .suffix }}
{{- $name := printf "%s%s" (include "opslog.globalName" .root) .suffix }}
{{- $roles := list (dict "kind" "ClusterRole" "rules" (concat .global .local)) }}
{{- with .root.Values.namespaces }}
{{- $roles = list (dict "kind" "ClusterRole" "rules" $.global) }}
{{- range . }}{{ $roles = append $roles (dict "kind" "Role" "namespace" . "rules" $.local) }}{{ end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  namespace: {{ .root.Release.Namespace | quote }}
  annotations: {{ toJson .annotations }}
{{- range $roles }}
{{- if .rules }}
{{- $metadata := merge (dict "name" $name "annotations" $.annotations) (pick . "namespace") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $account }}, namespace: {{ $.root.Release.Namespace | quote }}}]
{{- end }}
{{- end }}
{{- end }}
