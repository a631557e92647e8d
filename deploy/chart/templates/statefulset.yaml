{{- $name := include "opslog.name" . }}
{{- $clientCA := and .Values.webhook.enabled .Values.webhook.clientCA }}
{{- $notify := .Values.notify | default dict }}
{{- $logs := .Values.logs | default dict }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "opslog.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  selector:
    matchLabels: {{- include "opslog.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "opslog.labels" . | fromYaml) (.Values.podLabels | default dict) | toJson }}
      annotations: {{ merge (dict "kubectl.kubernetes.io/default-container" "opslog") (.Values.podAnnotations | default dict) | toJson }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "opslog.pod" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "opslog.labels" . | nindent 14 }}
      containers:
        - name: opslog
          {{- include "opslog.container" . | nindent 10 }}
          args:
            {{- if eq .Values.role "hub" }}
            - hub
            - --leaf-listen=:7422
            {{- range .Values.tls.extraNames }}
            - {{ printf "--host=%s" . | quote }}
            {{- end }}
            {{- else }}
            - run
            - --site={{ .Values.site }}
            - --agent-image={{ include "opslog.image" . }}
            - --mode={{ .Values.mode }}
            {{- /* After an upgrade with --reuse-values there may be no such values, and an image that knows no such flag. */}}
            {{- if $logs }}
            - --keep-logs={{ if $logs.enabled }}{{ $logs.keep | default "24h" }}{{ else }}0s{{ end }}
            {{- end }}
            {{- with $logs.managerNamespace }}
            - --manager-namespace={{ . }}
            {{- end }}
            {{- with (.Values.customOps).toolsImage }}
            - {{ printf "--tools-image=%s" . | quote }}
            {{- end }}
            {{- with (.Values.customOps).execAccount }}
            - {{ printf "--exec-account=%s" . | quote }}
            {{- end }}
            {{- if eq .Values.mode "standalone" }}
            - --agent-pull-policy={{ .Values.image.pullPolicy }}
            {{- with include "opslog.databasePullSecrets" . }}
            - {{ printf "--pull-secrets=%s" . | quote }}
            {{- end }}
            {{- with (.Values.databases).registry }}
            - {{ printf "--registry=%s" . | quote }}
            {{- end }}
            {{- if not (include "opslog.uid" .) }}
            - --assigned-uids
            {{- end }}
            {{- end }}
            {{- end }}
            - --data=/var/lib/opslog/data
            - --listen=:7070
            - --metrics-listen=:7071
            - --tls-cert=/etc/opslog/tls/tls.crt
            - --tls-key=/etc/opslog/tls/tls.key
            {{- if eq (include "opslog.login" .) "on" }}
            - --login-service={{ .Release.Namespace }}/{{ $name }}
            {{- end }}
            {{- with .Values.namespaces }}
            - --namespaces={{ join "," . }}
            {{- end }}
            {{- if .Values.installCRDs }}
            - --install-crds
            {{- else if include "opslog.installsOpsRolloutCRD" . }}
            - --install-opsrollout-crd
            {{- end }}
            {{- if .Values.bus.secretName }}
            - --bus=$(BUS_URL)
            {{- range .Values.bus.monitors }}
            - {{ printf "--bus-monitor=%s" . | quote }}
            {{- end }}
            {{- if .Values.bus.syncsAlways }}
            - --bus-syncs-always
            {{- end }}
            {{- end }}
            {{- if .Values.keys.secretName }}
            - --signing-key=/etc/opslog/keys/signing.key
            - --digest-key=/etc/opslog/keys/digest.key
            {{- end }}
            {{- with .Values.hub.url }}
            - {{ printf "--hub=%s" . | quote }}
            {{- end }}
            {{- if .Values.hub.secretName }}
            - --hub-credentials=/etc/opslog/hub/site.creds
            {{- end }}
            {{- if .Values.hub.acceptCommands }}
            - --hub-senders=/etc/opslog/hub/senders
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - --webhook-listen=:9443
            - --webhook-certs=/etc/opslog/tls
            - {{ if $clientCA }}--webhook-client-ca=/etc/opslog/client-ca/ca.crt{{ else }}--webhook-any-client{{ end }}
            {{- end }}
            {{- if $notify.secretName }}
            - --notify-file=/etc/opslog/notify/url
            - {{ printf "--page-url=%s" ($notify.pageURL | default "http://127.0.0.1:7070") | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            # As many megabytes as the limit has mebibytes are 95% of it. The rest is for what Go does not count.
            - name: MEMORY_LIMIT_MIB
              valueFrom: {resourceFieldRef: {containerName: opslog, resource: limits.memory, divisor: 1Mi}}
            - {name: GOMEMLIMIT, value: "$(MEMORY_LIMIT_MIB)000000B"}
            # For the commands that kubectl exec runs here.
            - {name: OPSLOG_SERVER, value: "kube://{{ .Release.Namespace }}/{{ $name }}"}
            {{- with .Values.bus.secretName }}
            - name: BUS_URL
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: url}}
            {{- end }}
          ports:
            - {name: https, containerPort: 7070}
            - {name: metrics, containerPort: 7071}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: 9443}
            {{- end }}
            {{- if eq .Values.role "hub" }}
            - {name: sites, containerPort: 7422}
            {{- end }}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 5, timeoutSeconds: 10}
          # A restart helps neither a long start nor a starved node. So a start has an hour, and a silence five minutes.
          startupProbe: {httpGet: {path: /livez, port: metrics}, periodSeconds: 2, timeoutSeconds: 10, failureThreshold: 1800}
          livenessProbe: {httpGet: {path: /livez, port: metrics}, periodSeconds: 30, timeoutSeconds: 25, failureThreshold: 10}
          volumeMounts:
            - {name: data, mountPath: /var/lib/opslog}
            - {name: tls, mountPath: /etc/opslog/tls, readOnly: true}
            {{- if .Values.keys.secretName }}
            - {name: keys, mountPath: /etc/opslog/keys, readOnly: true}
            {{- end }}
            {{- if .Values.hub.secretName }}
            - {name: hub, mountPath: /etc/opslog/hub, readOnly: true}
            {{- end }}
            {{- if $notify.secretName }}
            - {name: notify, mountPath: /etc/opslog/notify, readOnly: true}
            {{- end }}
            {{- if $clientCA }}
            - {name: client-ca, mountPath: /etc/opslog/client-ca, readOnly: true}
            {{- end }}
      volumes:
        {{- range $volume, $secret := dict "tls" (.Values.tls.secretName | default (printf "%s-tls" $name)) "keys" .Values.keys.secretName "hub" .Values.hub.secretName "notify" $notify.secretName }}
        {{- if $secret }}
        - {name: {{ $volume }}, secret: {secretName: {{ quote $secret }}, defaultMode: 288}}
        {{- end }}
        {{- end }}
        {{- if $clientCA }}
        - {name: client-ca, configMap: {name: {{ $name }}-client-ca}}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
        annotations: {{- include "opslog.keep" . | nindent 10 }}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: {requests: {storage: {{ .Values.storage.size }}}}
