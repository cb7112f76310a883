apiVersion: v2
name: cmrelay
description: Forwards network configuration changes to each client's Kafka topic
type: application
version: 0.1.0
