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

{{/* The pods' uid, or nothing if the platform assigns it. */}}
{{- define "opslog.uid" -}}
{{- $runAs := .Values.runAs | default "auto" }}
{{- if not (kindIs "string" $runAs) }}{{ int64 $runAs }}
{{- else if and (eq $runAs "auto") (not (.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}65532{{ end }}
{{- end }}

{{/* Whether users can log in through their kubeconfig: on, off or unsupported. */}}
{{- define "opslog.login" -}}
{{- if not (.Values.login).groups }}off
{{- else if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}unsupported
{{- else }}on{{ end }}
{{- end }}

{{/* A default limit could lie below a request that the user gave, so such a request goes without it. */}}
{{- define "opslog.resources" -}}
{{- $given := deepCopy (.Values.resources | default dict) }}
{{- $limits := dict "cpu" "2" "memory" (ternary "2Gi" "1Gi" (eq .Values.role "hub")) }}
{{- range $name, $_ := $given.requests }}{{ $limits = omit $limits $name }}{{ end }}
{{- mergeOverwrite (dict "requests" (dict "cpu" "100m" "memory" "256Mi") "limits" $limits) $given | toJson }}
{{- end }}

{{- define "opslog.pod" -}}
securityContext:
  runAsNonRoot: true
  {{- with include "opslog.uid" . }}
  runAsUser: {{ . }}
  runAsGroup: {{ . }}
  fsGroup: {{ . }}
  {{- end }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- end }}

{{- define "opslog.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* An empty list means none, and only an absent one means those of the image. */}}
{{- define "opslog.databasePullSecrets" -}}
{{- $names := (.Values.databases).pullSecrets }}
{{- if not (kindIs "slice" $names) }}
{{- $names = list }}
{{- range .Values.image.pullSecrets }}{{ $names = append $names .name }}{{ end }}
{{- end }}
{{- join "," $names }}
{{- end }}

{{- define "opslog.container" -}}
image: {{ include "opslog.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{ include "opslog.resources" . }}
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

{{- /* It is on unless it is false, since helm upgrade --reuse-values leaves a new value unset. */}}
{{- define "opslog.installsOpsRolloutCRD" -}}
{{- if and (eq .Values.role "site") (ne .Values.mode "observe") (ne (toString .Values.installOpsRolloutCRD) "false") }}true{{ end }}
{{- end }}
