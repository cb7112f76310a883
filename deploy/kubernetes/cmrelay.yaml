# Set the image and the brokers, then: kubectl apply -f cmrelay.yaml
# For the pages: kubectl create secret generic cmrelay --from-literal=CMRELAY_HTTP_USERNAME=admin --from-literal=CMRELAY_HTTP_PASSWORD=…
apiVersion: v1
kind: ConfigMap
metadata:
  name: cmrelay
data:
  CMRELAY_BROKERS: kafka:9092
  CMRELAY_EXACTLY_ONCE: "true"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cmrelay
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: &labels {app.kubernetes.io/name: cmrelay}
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      automountServiceAccountToken: false
      # A Service named cmrelay would add CMRELAY_PORT and its like to the environment.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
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
          labelSelector: {matchLabels: *labels}
      containers:
        - name: cmrelay
          image: cmrelay:local # built from the Dockerfile
          envFrom:
            - configMapRef: {name: cmrelay}
            - secretRef: {name: cmrelay, optional: true}
          env:
            - {name: GOMEMLIMIT, value: 850MiB} # under the limit below
          ports:
            - {name: http, containerPort: 8080}
          # /healthz doesn't depend on Kafka: a restart mends none of its faults.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/cache/cmrelay}
      volumes:
        - {name: state, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: cmrelay
spec:
  selector: {app.kubernetes.io/name: cmrelay}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cmrelay
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: cmrelay}
