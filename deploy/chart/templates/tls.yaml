{{- /* The webhook is in this file because it needs the authority of the certificate that is made here. */}}
{{- $name := include "opslog.name" . }}
{{- $authority := .Values.webhook.caBundle | b64enc }}
{{- if not .Values.tls.secretName }}
{{- $names := concat (list (printf "%s.%s.svc" $name .Release.Namespace) $name "localhost") .Values.tls.extraNames }}
{{- $old := lookup "v1" "Secret" .Release.Namespace (printf "%s-tls" $name) }}
{{- $data := $old.data }}
{{- if ne (dig "metadata" "annotations" "opslog.io/names" "" $old) (join "," $names) }}
{{- $made := genSelfSignedCert $name (list "127.0.0.1") $names 3650 }}
{{- $data = dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key) }}
{{- end }}
{{- $authority = get $data "tls.crt" }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}-tls
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    opslog.io/names: {{ join "," $names | quote }}
    {{- include "opslog.keep" . | nindent 4 }}
data: {{ toJson $data }}
{{- end }}
{{- if .Values.webhook.enabled }}
{{- $global := include "opslog.globalName" . }}
{{- range list "generated/webhook.yaml" "generated/webhook-deletions.yaml" }}
{{- $configuration := $.Files.Get . | fromYaml }}
{{- $_ := set $configuration "metadata" (dict "name" $global "annotations" $.Values.webhook.annotations) }}
{{- range $configuration.webhooks }}
{{- $_ = mergeOverwrite .clientConfig.service (dict "namespace" $.Release.Namespace "name" $name "port" 9443) }}
{{- if $authority }}{{ $_ = set .clientConfig "caBundle" $authority }}{{ end }}
{{- if $.Values.namespaces }}
{{- $_ = set . "namespaceSelector" (dict "matchExpressions" (list (dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" $.Values.namespaces))) }}
{{- end }}
{{- end }}
---
{{ toYaml $configuration }}
{{- end }}
---
{{ .Files.Get "generated/policy.yaml" | replace "opslog-stamp" $global }}
{{- with .Values.webhook.clientCA }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-client-ca
  namespace: {{ $.Release.Namespace | quote }}
data:
  ca.crt: {{ quote . }}
{{- end }}
{{- end }}
