apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "cmrelay.name" . }}
data:
  cmrelay.yml: |
    {{- include "cmrelay.settings" . | nindent 4 }}
