{{- $release := include "cmrelay.name" . }}
{{- $scheme := include "cmrelay.scheme" . }}
{{- $secrets := list }}
{{- range include "cmrelay.secrets" . | fromYaml }}{{ $secrets = append $secrets .name | uniq }}{{ end }}
{{- $main := pick .Values "replicas" "roles" "resources" "goMemoryLimit" "nodeSelector" "tolerations" }}
{{- $deployments := dict $release $main }}
{{- range $name, $own := .Values.extraDeployments }}
  {{- $values := deepCopy $main }}
  {{- range $key, $value := $own }}{{ $_ := set $values $key $value }}{{ end }}
  {{- $_ := set $deployments (printf "%s-%s" $release $name) $values }}
{{- end }}
{{- range $name, $values := $deployments }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  replicas: {{ $values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: {{ $name }}
        app.kubernetes.io/instance: {{ $release }}
      annotations:
        # Settings are read at start, so a change must replace the pods.
        checksum/settings: {{ include "cmrelay.settings" $ | sha256sum | quote }}
        {{- if not $.Values.serviceMonitor.enabled }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
        prometheus.io/scheme: {{ $scheme }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      # A Service named cmrelay would add CMRELAY_PORT and its like to the environment.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with $values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with $values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: {{ $name }}}
      containers:
        - name: cmrelay
          image: {{ printf "%s:%s" $.Values.image.repository $.Values.image.tag | quote }}
          {{- if not $.Values.strimzi.cluster }}{{/* Strimzi's Secret for the user has this name. */}}
          envFrom:
            - secretRef: {name: {{ $release }}, optional: true}
          {{- end }}
          env:
            - {name: CMRELAY_CONFIG, value: /etc/cmrelay/settings/cmrelay.yml}
            - {name: CMRELAY_ROLES, value: {{ join "," $values.roles | quote }}}
            - {name: GOMEMLIMIT, value: {{ quote $values.goMemoryLimit }}}
          ports:
            - {name: http, containerPort: 8080}
          # /healthz doesn't depend on Kafka: a restart mends none of its faults.
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ upper $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ upper $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            {{- toYaml $values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/cache/cmrelay}
            - {name: settings, mountPath: /etc/cmrelay/settings, readOnly: true}
            {{- range $number, $secret := $secrets }}
            - {name: secret-{{ $number }}, mountPath: {{ print "/etc/cmrelay/secrets/" $secret | quote }}, readOnly: true}
            {{- end }}
      volumes:
        - {name: state, emptyDir: {}}
        - {name: settings, configMap: {name: {{ $release }}}}
        {{- range $number, $secret := $secrets }}
        - {name: secret-{{ $number }}, secret: {secretName: {{ quote $secret }}}}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {app.kubernetes.io/instance: {{ $release }}}
spec:
  selector: {app.kubernetes.io/name: {{ $name }}}
  ports:
    - {name: http, port: 8080, targetPort: http, appProtocol: {{ $scheme }}}
{{- end }}
