# Azure Event Hubs, whose event hubs are the topics.
kafka:
  brokers: [my-namespace.servicebus.windows.net:9093]
  state_topic: topicferry-state # an event hub's name must start with a letter or digit
  compression: none # gzip works only on the Premium and Dedicated tiers, and no other codec does
  tls:
    enabled: true
  sasl:
    mechanism: plain
    username: $ConnectionString # these very letters, not a variable
    password_file: /etc/topicferry/secrets/kafka/connection-string # Endpoint=sb://...;SharedAccessKey=...
pubsub:
  project: my-project
  endpoint: us-east1-pubsub.googleapis.com:443
routes:
  - name: orders
    direction: to-pubsub
    kafka: {topic: orders}
    pubsub: {topic: orders}
