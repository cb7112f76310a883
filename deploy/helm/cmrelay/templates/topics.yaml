{{- /* Strimzi takes every setting off a topic that its resource doesn't have, so only the listed topics get one. */}}
{{- with .Values.strimzi }}{{ if .cluster }}
{{- $own := print (include "cmrelay.kafka" $ | fromYaml).group "-" }}
{{- range $topic, $spec := .topics }}
{{- if hasPrefix $own $topic }}
  {{- fail (printf "strimzi.topics can't have %s: cmrelay makes the topics that start with %s, and Strimzi would undo their settings" $topic $own) }}
{{- end }}
---
apiVersion: {{ include "cmrelay.strimziApi" $ }}
kind: KafkaTopic
metadata:
  name: {{ include "cmrelay.resourceName" $topic }}
  labels: {strimzi.io/cluster: {{ quote $.Values.strimzi.cluster }}}
  # Strimzi deletes a topic's records with its resource.
  annotations: {helm.sh/resource-policy: keep}
spec: {{ merge (dict "topicName" $topic) $spec | toJson }}
{{- end }}
{{- end }}{{ end }}
