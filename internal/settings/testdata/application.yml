# In the shape of NCMP's file: mostly keys that mean nothing to cmrelay, and variables that are not set.
server:
  port: 8080
debug: false
spring:
  datasource:
    url: jdbc:postgresql://${DB_HOST}:5432/cpsdb
  kafka:
    bootstrap-servers: ${KAFKA_BOOTSTRAP_SERVER:kafka:29092}
    security:
      protocol: PLAINTEXT
    consumer:
      groupId: ${NCMP_CONSUMER_GROUP_ID:${SITE:lab}-group}
      properties:
        spring.json.use.type.headers: false
app:
  dmi.cm-events.topic: ${DMI_CM_EVENTS_TOPIC:changes}
  ncmp:
    avc:
      cm-events-topic: all-${app.dmi.cm-events.topic}
security:
  auth:
    username: ${CPS_USERNAME}
    password: ${CPS_PASSWORD}
notification:
  enabled: true
ncmp:
  kafka.eos.enabled: yes
  notifications:
    avc-event-consumer:
      batch-enabled: true
      concurrency: 4
cmrelay:
  list-keys:
    - acl-set=name,type
    - cell=id
---
spring.config.activate.on-profile: secure
spring.kafka:
  security.protocol: SASL_SSL
  properties:
    sasl.mechanism: SCRAM-SHA-512
    sasl.jaas.config: >
      org.apache.kafka.common.security.scram.ScramLoginModule required
      username="cps" password="s3cr\"et;";
