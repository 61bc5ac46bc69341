# Confluent Cloud with an API key.
kafka:
  brokers: [pkc-abc12.us-east1.gcp.confluent.cloud:9092]
  tls:
    enabled: true
  sasl:
    mechanism: plain
    username: MY_API_KEY
    password_file: /etc/topicferry/secrets/kafka/api-secret
pubsub:
  project: my-project
  endpoint: us-east1-pubsub.googleapis.com:443
defaults:
  kafka:
    max_message_bytes: 8MiB # for the topics that apply creates; Basic and Standard clusters allow no more
routes:
  - name: orders
    direction: to-pubsub
    kafka: {topic: orders}
    pubsub: {topic: orders}
