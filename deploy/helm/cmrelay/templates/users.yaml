{{- with .Values.strimzi }}{{ if .cluster }}
{{- $release := include "cmrelay.name" $ }}
{{- $kafka := include "cmrelay.kafka" $ | fromYaml }}
{{- $requests := get $kafka "client-request-topic" }}
apiVersion: {{ include "cmrelay.strimziApi" $ }}
kind: KafkaUser
metadata:
  name: {{ $release }}
  labels: {strimzi.io/cluster: {{ quote .cluster }}}
spec:
  authentication: {type: {{ .authentication }}}
  authorization:
    type: simple
    acls:
      {{- range list "source-topic" "subscription-topic" "lifecycle-topic" }}
        {{- include "cmrelay.acl" (list "topic" "literal" (get $kafka .) "Read") }}
      {{- end }}
      {{- range list "response-topic" "common-topic" }}
        {{- include "cmrelay.acl" (list "topic" "literal" (get $kafka .) "Write") }}
      {{- end }}
      {{- include "cmrelay.acl" (list "topic" "prefix" (include "cmrelay.prefix" (get $kafka "client-topic")) "Write") }}
      {{- include "cmrelay.acl" (list "topic" "prefix" (print $kafka.group "-") "Create" "DescribeConfigs" "Read" "Write") }}
      {{- include "cmrelay.acl" (list "group" "literal" $kafka.group "Read") }}
      {{- include "cmrelay.acl" (list "group" "prefix" (print $kafka.group "-") "Read") }}
      {{- include "cmrelay.acl" (list "transactionalId" "prefix" (get $kafka "transaction-id-prefix") "Write") }}
      {{- if ne (get $kafka "split-partitions") "0" }}
        {{- include "cmrelay.acl" (list "topic" "literal" (get $kafka "source-topic") "DescribeConfigs") }}
      {{- end }}
      {{- if ne (get $kafka "tell-plugins") "off" }}
        {{- include "cmrelay.acl" (list "topic" "literal" (get $kafka "plugin-request-topic") "Write") }}
        {{- include "cmrelay.acl" (list "topic" "literal" (get $kafka "plugin-response-topic") "Read") }}
      {{- end }}
      {{- if $requests }}
        {{- include "cmrelay.acl" (list "topic" "prefix" (include "cmrelay.prefix" $requests) "Read") }}
        {{- include "cmrelay.acl" (list "topic" "prefix" (include "cmrelay.prefix" (get $kafka "client-response-topic")) "Write") }}
      {{- end }}
      {{- range .sharedGroupTopics }}
        {{- include "cmrelay.acl" (list "topic" "literal" . "Describe") }}
      {{- end }}
{{- range $client := .clients }}
{{- $events := replace "{client}" $client (get $kafka "client-topic") }}
---
apiVersion: {{ include "cmrelay.strimziApi" $ }}
kind: KafkaUser
metadata:
  name: {{ include "cmrelay.resourceName" (printf "%s-client-%s" $release $client) }}
  labels: {strimzi.io/cluster: {{ quote $.Values.strimzi.cluster }}}
spec:
  authentication: {type: {{ $.Values.strimzi.authentication }}}
  authorization:
    type: simple
    acls:
      {{- if $requests }}
        {{- include "cmrelay.acl" (list "topic" "literal" (replace "{client}" $client $requests) "Write") }}
        {{- include "cmrelay.acl" (list "topic" "literal" (replace "{client}" $client (get $kafka "client-response-topic")) "Read") }}
      {{- else }}
        {{- include "cmrelay.acl" (list "topic" "literal" (get $kafka "subscription-topic") "Write") }}
        {{- include "cmrelay.acl" (list "topic" "literal" (get $kafka "response-topic") "Read") }}
      {{- end }}
      {{- include "cmrelay.acl" (list "topic" "literal" $events "Read") }}
      {{- include "cmrelay.acl" (list "group" "literal" $events "Read") }}
{{- end }}
{{- end }}{{ end }}
