# The image is built from the Dockerfile.
image:
  repository: cmrelay
  tag: local
  pullSecrets: []

# Any key of cmrelay's settings file. The chart sets roles, http and state-dir itself. Put no password here.
settings:
  brokers: kafka:9092
  exactly-once: true

# For each setting that names a file, the Secret and key that hold it. A change takes effect without a restart.
#   sasl-password-file: {name: kafka-login, key: password}
#   ncmp-token-file: {name: ncmp-login, key: token}
#   tls-ca-file: {name: kafka-authorities}    without a key, every *.crt in it
#   http-tls-cert-file: {name: cmrelay-tls, key: tls.crt}
secrets: {}

replicas: 2
roles: [subscriptions, forward, cache]
resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 1Gi}
# GOMEMLIMIT, which should be a little below the limit above.
goMemoryLimit: 850MiB
nodeSelector: {}
tolerations: []

# Further Deployments by name, each with its own values for any of the six keys above.
#   forward: {roles: [forward], replicas: 4}
extraDeployments: {}

# For the Prometheus operator.
serviceMonitor:
  enabled: false
  labels: {}
  # With HTTPS, how Prometheus verifies the certificate: ca and serverName.
  tlsConfig: {}

# Users with the least ACLs, and topics. Install the chart in the namespace that Strimzi's user and topic operators watch.
strimzi:
  # The name of the Kafka resource. Empty makes no users or topics.
  cluster: ""
  # Empty takes the one that the cluster serves.
  apiVersion: ""
  # scram-sha-512 or tls. cmrelay logs in with the Secret that Strimzi makes for its user.
  authentication: scram-sha-512
  # Each client gets a user.
  clients: []
  # The topics that this release makes and owns. List none that exists: Strimzi takes off each setting that isn't here.
  #   cm-events-planner: {partitions: 6, replicas: 3, config: {min.insync.replicas: 2}}
  topics: {}
  # The topics that NCMP's consumers read, while they share cmrelay's group.
  sharedGroupTopics: []
