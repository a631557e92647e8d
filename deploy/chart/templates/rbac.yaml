{{- $rules := .Files.Get "generated/permissions.yaml" | fromYaml }}
{{- $global := $rules.login }}
{{- $local := list }}
{{- $logs := .Values.logs | default dict }}
{{- if eq .Values.role "site" }}
{{- $mode := get $rules.modes .Values.mode }}
{{- $withheld := .Values.withhold | default list }}
{{- /* Each permission that can be withheld is the first of a rule that serves nothing else. */}}
{{- range $mode.global }}
{{- if not (has (printf "%s %s" (first .verbs) (first .resources)) $withheld) }}{{ $global = append $global . }}{{ end }}
{{- end }}
{{- range $mode.local }}
{{- if not (has (printf "%s %s" (first .verbs) (first .resources)) $withheld) }}{{ $local = append $local . }}{{ end }}
{{- end }}
{{- if ne .Values.mode "observe" }}{{ $local = concat $local ((.Values.customOps).rules | default list) }}{{ end }}
{{- if eq .Values.mode "standalone" }}{{ $local = concat $local (.Values.addonRules | default list) }}{{ end }}
{{- if $logs.enabled }}{{ $local = concat $local $rules.logs }}{{ end }}
{{- if .Values.hub.acceptCommands }}
{{- $local = append $local (dict "apiGroups" (list "opslog.io") "resources" (list "opsrollouts") "verbs" (list "create" "patch")) }}
{{- end }}
{{- if .Values.installCRDs }}{{ $global = concat $global $rules.installCRDs }}
{{- else if include "opslog.installsOpsRolloutCRD" . }}{{ $global = concat $global $rules.installOpsRolloutCRD }}{{ end }}
{{- end }}
{{- include "opslog.account" (dict "root" . "suffix" "" "annotations" dict "global" $global "local" $local) }}
{{- if eq .Values.role "site" }}
{{- $clients := printf "%s-clients" (include "opslog.globalName" .) }}
---
# A user's opslog command reads these to see which engine runs, and for which Kubernetes cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $clients }}}
rules: {{- toYaml $rules.clients | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $clients }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clients }}}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}]
{{- end }}
{{- if and (eq .Values.role "site") (ne .Values.mode "standalone") .Values.namespaces $logs.enabled $logs.managerNamespace }}
{{- $name := printf "%s-manager-logs" (include "opslog.globalName" .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $name }}, namespace: {{ $logs.managerNamespace | quote }}}
rules: {{- toYaml $rules.managerLogs | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}, namespace: {{ $logs.managerNamespace | quote }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ include "opslog.name" . }}, namespace: {{ .Release.Namespace | quote }}}]
{{- end }}
