{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "cmrelay.name" . }}
  labels: {{ toJson .Values.serviceMonitor.labels }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/instance: {{ include "cmrelay.name" . }}}
  endpoints:
    - port: http
      scheme: {{ include "cmrelay.scheme" . }}
      {{- with .Values.serviceMonitor.tlsConfig }}
      tlsConfig: {{ toJson . }}
      {{- end }}
      # The alert rules take all the replicas of one deployment to be one job.
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ include "cmrelay.name" . }}}
{{- end }}
