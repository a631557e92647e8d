{{- /* Before Kubernetes 1.30 there are no admission policies. The pods outlive their Cluster there too. */}}
{{- if and (eq .Values.role "site") (eq .Values.mode "standalone") (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
{{- $manifests := .Files.Get "generated/deletion.yaml" | replace "opslog-deletion" (include "opslog.globalName" .) }}
{{- range splitList "\n---\n" $manifests }}
{{- $object := fromYaml . }}
{{- if and $.Values.namespaces (eq $object.kind "ValidatingAdmissionPolicyBinding") }}
{{- $watched := dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" $.Values.namespaces }}
{{- $_ := set $object.spec "matchResources" (dict "namespaceSelector" (dict "matchExpressions" (list $watched))) }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
