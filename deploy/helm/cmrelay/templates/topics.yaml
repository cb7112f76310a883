{{- with .Values.strimzi }}{{ if .cluster }}
{{- $kafka := include "cmrelay.kafka" $ | fromYaml }}
{{- $partitions := dict }}
{{- if .sharedTopics }}
  {{- $partitions = dict (get $kafka "source-topic") .partitions (get $kafka "common-topic") .partitions (get $kafka "subscription-topic") 1 (get $kafka "response-topic") 1 }}
{{- end }}
{{- range $client := .clients }}
  {{- $_ := set $partitions (replace "{client}" $client (get $kafka "client-topic")) $.Values.strimzi.partitions }}
  {{- with get $kafka "client-request-topic" }}
    {{- $_ := set $partitions (replace "{client}" $client .) 1 }}
    {{- $_ := set $partitions (replace "{client}" $client (get $kafka "client-response-topic")) 1 }}
  {{- end }}
{{- end }}
{{- range $topic, $count := omit $partitions "" }}
---
apiVersion: {{ $.Values.strimzi.apiVersion }}
kind: KafkaTopic
metadata:
  name: {{ include "cmrelay.resourceName" $topic }}
  labels: {strimzi.io/cluster: {{ quote $.Values.strimzi.cluster }}}
  # Strimzi deletes a topic's records with its resource.
  annotations: {helm.sh/resource-policy: keep}
spec:
  topicName: {{ quote $topic }}
  partitions: {{ $count }}
{{- end }}
{{- end }}{{ end }}
