{{- $rules := .Files.Get "generated/permissions.yaml" | fromYaml }}
{{- $global := $rules.login }}
{{- $local := list }}
{{- if eq .Values.role "site" }}
{{- $mode := get $rules.modes .Values.mode }}
{{- $global = concat $global $mode.global }}
{{- $local = $mode.local }}
{{- if .Values.hub.acceptCommands }}
{{- $local = append $local (dict "apiGroups" (list "operations.kubeblocks.io") "resources" (list "opsrequests") "verbs" (list "create")) }}
{{- end }}
{{- if .Values.installCRDs }}{{ $global = concat $global $rules.installCRDs }}{{ end }}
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
