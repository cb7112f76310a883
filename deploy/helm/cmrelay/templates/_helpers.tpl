{{- define "cmrelay.name" -}}
{{ contains "cmrelay" .Release.Name | ternary .Release.Name (printf "%s-cmrelay" .Release.Name) }}
{{- end }}

{{/* The files that come from Secrets, by setting: those that are given, and those of Strimzi's user. */}}
{{- define "cmrelay.secrets" -}}
{{- $user := include "cmrelay.name" . }}
{{- $secrets := dict }}
{{- with .Values.strimzi.cluster }}
  {{- $mutual := eq $.Values.strimzi.authentication "tls" }}
  {{- if $mutual }}
    {{- $_ := set $secrets "tls-cert-file" (dict "name" $user "key" "user.crt") }}
    {{- $_ := set $secrets "tls-key-file" (dict "name" $user "key" "user.key") }}
  {{- else }}
    {{- $_ := set $secrets "sasl-password-file" (dict "name" $user "key" "password") }}
  {{- end }}
  {{- if or $mutual (eq (toString $.Values.settings.tls) "true") }}
    {{- $_ := set $secrets "tls-ca-file" (dict "name" (printf "%s-cluster-ca-cert" .)) }}
  {{- end }}
{{- end }}
{{- range $name, $given := .Values.secrets }}{{ $_ := set $secrets $name $given }}{{ end }}
{{- toYaml $secrets }}
{{- end }}

{{/* The settings file. */}}
{{- define "cmrelay.settings" -}}
{{- $settings := deepCopy .Values.settings }}
{{- range $name, $_ := $settings }}
  {{- if or (hasSuffix "-password" $name) (eq $name "tls-key") }}
    {{- fail (printf "settings.%s would be readable in a ConfigMap: name a Secret in secrets.%s-file" $name $name) }}
  {{- else if has $name (list "roles" "http" "state-dir" "instance-id") }}
    {{- fail (printf "settings.%s can't be set: the chart decides it for each replica" $name) }}
  {{- end }}
{{- end }}
{{- if and .Values.strimzi.cluster (ne .Values.strimzi.authentication "tls") }}
  {{- $_ := set $settings "sasl-mechanism" "SCRAM-SHA-512" }}
  {{- $_ := set $settings "sasl-username" (include "cmrelay.name" .) }}
{{- end }}
{{- range $name, $secret := include "cmrelay.secrets" . | fromYaml }}
  {{- $_ := set $settings $name (printf "/etc/cmrelay/secrets/%s/%s" $secret.name (default "" $secret.key) | clean) }}
{{- end }}
{{- toYaml $settings }}
{{- end }}

{{- define "cmrelay.scheme" -}}
{{ hasKey .Values.secrets "http-tls-cert-file" | ternary "https" "http" }}
{{- end }}

{{/* Strimzi serves v1 from 0.49 on, and v1beta2 before 1.0. Without a cluster to ask, as for helm template, it is v1. */}}
{{- define "cmrelay.strimziApi" -}}
{{- $served := .Capabilities.APIVersions }}
{{- $old := and ($served.Has "kafka.strimzi.io/v1beta2") (not ($served.Has "kafka.strimzi.io/v1")) }}
{{- default (ternary "kafka.strimzi.io/v1beta2" "kafka.strimzi.io/v1" $old) .Values.strimzi.apiVersion }}
{{- end }}

{{/* The settings that decide topics and ACLs, with cmrelay's defaults. */}}
{{- define "cmrelay.kafka" -}}
{{- $kafka := dict
  "group" "ncmp-group" "transaction-id-prefix" "tx-" "split-partitions" "0" "tell-plugins" "off"
  "source-topic" "dmi-cm-events" "common-topic" "cm-events" "lifecycle-topic" "ncmp-events"
  "subscription-topic" "subscription" "response-topic" "subscription-response"
  "plugin-request-topic" "ncmp-dmi-cm-avc-subscription" "plugin-response-topic" "dmi-ncmp-cm-avc-subscription"
  "client-topic" "cm-events-{client}" "client-request-topic" "" "client-response-topic" "cm-responses-{client}" }}
{{- range $name, $value := .Values.settings }}
  {{- if or $value (has $name (list "common-topic" "lifecycle-topic")) }}
    {{- $_ := set $kafka $name (toString (default "" $value)) }}
  {{- end }}
{{- end }}
{{- toYaml $kafka }}
{{- end }}

{{/* A resource's name for a topic or a client. Where the name has to be changed, a digest keeps it apart from others. */}}
{{- define "cmrelay.resourceName" -}}
{{- $legal := regexReplaceAll "[^a-z0-9]+" (lower .) "-" | trunc 54 | trimAll "-" }}
{{- eq $legal . | ternary . (printf "%s-%s" $legal (sha256sum . | trunc 8)) }}
{{- end }}

{{/* One ACL, from a type of resource, a pattern, a name and operations. An empty name is a topic that is off. */}}
{{- define "cmrelay.acl" -}}
{{- if index . 2 }}
      - resource: {type: {{ index . 0 }}, patternType: {{ index . 1 }}, name: {{ index . 2 | quote }}}
        operations: [{{ slice . 3 | join ", " }}]
{{- end }}
{{- end }}

{{/* What all the topics of a template start with. */}}
{{- define "cmrelay.prefix" -}}
{{ splitList "{client}" . | first | required (printf "no ACL can cover the topics %s: put a prefix before {client}" .) }}
{{- end }}
