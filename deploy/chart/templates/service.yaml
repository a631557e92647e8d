apiVersion: v1
kind: Service
metadata:
  name: {{ include "opslog.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "opslog.labels" . | nindent 4 }}
spec:
  selector: {{- include "opslog.labels" . | nindent 4 }}
  # An engine that has lost its bus or its disk still explains what it last knew. Of several, prefer those that are well.
  publishNotReadyAddresses: {{ le (int .Values.replicas) 1 }}
  ports:
    - {name: https, port: 7070, targetPort: https}
    {{- if .Values.webhook.enabled }}
    - {name: webhook, port: 9443, targetPort: webhook}
    {{- end }}
{{- if eq .Values.role "hub" }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "opslog.name" . }}-sites
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "opslog.labels" . | nindent 4 }}
spec:
  type: {{ .Values.hub.serviceType }}
  selector: {{- include "opslog.labels" . | nindent 4 }}
  ports:
    - {name: sites, port: 7422, targetPort: sites}
{{- end }}
