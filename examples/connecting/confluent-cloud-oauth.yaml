# Confluent Cloud with an identity pool.
kafka:
  brokers: [pkc-abc12.us-east1.gcp.confluent.cloud:9092]
  tls:
    enabled: true
  sasl:
    mechanism: oauthbearer
    oauth:
      token_url: https://sso.example.com/oauth2/token
      client_id: topicferry
      client_secret_file: /etc/topicferry/secrets/kafka/client-secret
      scope: kafka
      extensions:
        - {name: logicalCluster, value: lkc-abc123}
        - {name: identityPoolId, value: pool-abcd}
schema_registry: # for routes with a schema
  url: https://psrc-abc12.us-east1.gcp.confluent.cloud
  oauth:
    token_url: https://sso.example.com/oauth2/token
    client_id: topicferry
    client_secret_file: /etc/topicferry/secrets/kafka/client-secret
  logical_cluster: lsrc-abc123
  identity_pool: pool-abcd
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
