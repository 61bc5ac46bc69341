apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: billing
  labels:
    strimzi.io/cluster: main
spec:
  authentication:
    type: scram-sha-512
  authorization:
    type: simple
    acls:
      - resource:
          type: topic
          name: orders
        operations: [Read, DescribeConfigs]
      - resource:
          type: group
          name: bill
          patternType: prefix
        operations:
          - Read
      - resource:
          type: topic
          name: "*"
        operations: [Write]
        host: 10.0.0.7
        type: deny
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: orders
spec:
  partitions: 3
---
apiVersion: kafka.strimzi.io/v1beta2
kind: KafkaUser
metadata:
  name: shop
spec:
  authentication:
    type: tls
  quotas:
    producerByteRate: 1048576
  authorization:
    type: simple
    acls:
      - resource:
          type: topic
          name: orders
          patternType: literal
        operation: Write
      - resource:
          type: cluster
        operation: IdempotentWrite
      - resource:
          type: transactionalId
          name: shop-
          patternType: prefix
        operation: All
