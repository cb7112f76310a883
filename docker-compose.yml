# One Kafka broker, two replicas and Prometheus, for trying cmrelay out. Ports are published on loopback only.
#
#   CMRELAY_HTTP_USERNAME=admin CMRELAY_HTTP_PASSWORD=choose-one docker compose up --build
#
# Kafka is at localhost:9092. The replicas' pages are at localhost:8081 and localhost:8082.
# Without the variables they serve only health and metrics. Prometheus is at localhost:9090.

x-replica: &replica
  build: .
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    topics:
      condition: service_completed_successfully
  environment:
    CMRELAY_BROKERS: kafka:29092
    CMRELAY_EXACTLY_ONCE: ${CMRELAY_EXACTLY_ONCE:-true}
    CMRELAY_HTTP_USERNAME: ${CMRELAY_HTTP_USERNAME:-}
    CMRELAY_HTTP_PASSWORD: ${CMRELAY_HTTP_PASSWORD:-}

services:
  kafka:
    image: apache/kafka:4.1.0
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:29093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:29092,CONTROLLER://:29093,OUTSIDE://:9092
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:29092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT,OUTSIDE:PLAINTEXT
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # Kafka's defaults for these need three brokers.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: /opt/kafka/bin/kafka-broker-api-versions.sh --bootstrap-server kafka:29092 > /dev/null
      interval: 10s
      timeout: 20s
      retries: 12

  # cmrelay creates only its own topics. These are the operator's, and those of the clients A and B.
  topics:
    image: apache/kafka:4.1.0
    depends_on:
      kafka:
        condition: service_healthy
    entrypoint: [sh, -ec]
    command:
      - |
        create() { /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:29092 --create --if-not-exists --topic "$$1" --partitions "$$2"; }
        create dmi-cm-events 12
        create cm-events 12
        create subscription 1
        create subscription-response 1
        create cm-events-A 3
        create cm-events-B 3

  cmrelay-1:
    <<: *replica
    ports:
      - 127.0.0.1:8081:8080

  cmrelay-2:
    <<: *replica
    ports:
      - 127.0.0.1:8082:8080

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
