# Written from the Helm chart by make manifest. In a copy, set the image and the brokers, then: kubectl apply -f cmrelay.yaml
# For the pages: kubectl create secret generic cmrelay --from-literal=CMRELAY_HTTP_USERNAME=admin --from-literal=CMRELAY_HTTP_PASSWORD=…
---
# Source: cmrelay/templates/deployments.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cmrelay
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: cmrelay}
---
# Source: cmrelay/templates/configmap.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: cmrelay
data:
  cmrelay.yml: |
    brokers: kafka:9092
    exactly-once: true

---
# Source: cmrelay/templates/deployments.yaml
apiVersion: v1
kind: Service
metadata:
  name: cmrelay
  labels: {app.kubernetes.io/instance: cmrelay}
spec:
  selector: {app.kubernetes.io/name: cmrelay}
  ports:
    - {name: http, port: 8080, targetPort: http, appProtocol: http}

---
# Source: cmrelay/templates/deployments.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cmrelay
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: cmrelay}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cmrelay
        app.kubernetes.io/instance: cmrelay
      annotations:
        # Settings are read at start, so a change must replace the pods.
        checksum/settings: "2ccdef9bac813bdb5ac5218884af4df710de5dcb1b3e671678facfbc4d655c46"
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
        prometheus.io/scheme: http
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
          labelSelector:
            matchLabels: {app.kubernetes.io/name: cmrelay}
      containers:
        - name: cmrelay
          image: "cmrelay:local"
          envFrom:
            - secretRef: {name: cmrelay, optional: true}
          env:
            - {name: CMRELAY_CONFIG, value: /etc/cmrelay/settings/cmrelay.yml}
            - {name: CMRELAY_ROLES, value: "subscriptions,forward,cache"}
            - {name: GOMEMLIMIT, value: "850MiB"}
          ports:
            - {name: http, containerPort: 8080}
          # /healthz doesn't depend on Kafka: a restart mends none of its faults.
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTP}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTP}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 500m
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/cache/cmrelay}
            - {name: settings, mountPath: /etc/cmrelay/settings, readOnly: true}
      volumes:
        - {name: state, emptyDir: {}}
        - {name: settings, configMap: {name: cmrelay}}
