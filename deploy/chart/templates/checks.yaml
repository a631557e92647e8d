{{- with .Values }}
{{- if and .installCRDs (ne .mode "standalone") }}
{{- fail "installCRDs needs mode standalone: in the other modes the CRDs are KubeBlocks'" }}
{{- end }}
{{- if and (gt (int .replicas) 1) (not (and .bus.secretName .keys.secretName (eq .role "site"))) }}
{{- fail "several replicas must be of role site, and share one log and its keys: set bus.secretName and keys.secretName" }}
{{- end }}
{{- if and .bus.secretName (eq .role "site") (not (or .bus.monitors .bus.syncsAlways (contains "--bus-" (join " " .extraArgs)))) }}
{{- fail "an external bus must be known to sync always: set bus.monitors, or vouch for it with bus.syncsAlways" }}
{{- end }}
{{- range .extraArgs }}
{{- if or (eq . "--notify") (hasPrefix "--notify=" .) }}
{{- fail "a URL in extraArgs can be read by whoever can read the pod: put it in a Secret, and set notify.secretName" }}
{{- end }}
{{- end }}
{{- if and .webhook.enabled (eq .role "hub") }}
{{- fail "the webhook belongs to a site, not to the hub" }}
{{- end }}
{{- if and .webhook.enabled (semverCompare "<1.30.0-0" $.Capabilities.KubeVersion.Version) }}
{{- fail "the webhook needs the ValidatingAdmissionPolicy of Kubernetes 1.30" }}
{{- end }}
{{- if and .webhook.enabled (eq .webhook.anyClient (ne .webhook.clientCA "")) }}
{{- fail "whoever can call the webhook can have any name stamped: set either webhook.clientCA or webhook.anyClient" }}
{{- end }}
{{- if and .webhook.enabled .tls.secretName (not (or .webhook.caBundle .webhook.annotations)) }}
{{- fail "with tls.secretName, the API server must trust that certificate: set webhook.caBundle or webhook.annotations" }}
{{- end }}
{{- if and (or .hub.url .hub.secretName .hub.acceptCommands) (or (not .hub.secretName) (eq (empty .hub.url) (empty .bus.secretName))) }}
{{- fail "to join a hub, set both hub.url and hub.secretName; with bus.secretName, leave out hub.url, since the bus dials" }}
{{- end }}
{{- if and (eq .role "hub") (or .bus.secretName .keys.secretName .hub.secretName .namespaces .installCRDs) }}
{{- fail "a hub takes none of bus, keys, namespaces, installCRDs and hub.secretName" }}
{{- end }}
{{- end }}
{{- if and (eq .Values.mode "standalone") (without (.Values.withhold | default list) "create jobs" "update configmaps" "create endpoints" "create pods/exec") }}
{{- fail "in standalone mode, withhold can only name \"create jobs\", \"update configmaps\", \"create endpoints\" and \"create pods/exec\"" }}
{{- end }}
