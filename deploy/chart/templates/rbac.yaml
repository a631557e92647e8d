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
