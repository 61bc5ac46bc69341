# Whole families of topics, with shared settings. Topics made later are picked up.
kafka:
  brokers:
    - broker-1:9092
    - broker-2:9092
pubsub:
  project: my-project
  endpoint: us-east1-pubsub.googleapis.com:443
memory_budget: 256MiB
drain_timeout: 20s

defaults:
  direction: to-pubsub
  kafka:
    group: topicferry.my-project  # one for all routes saves connections
  dead_letter:
    kafka_topic: "{topic}.dead"

routes:
  # shop.orders goes to prod.shop.orders, and so on. The pattern skips shop.orders.dead.
  - name: shop
    kafka:
      topic_pattern: 'shop\..*'
    pubsub:
      topic: "prod.{topic}"
    ordering: lanes
    lanes: 32

  # One fixed name merges two topics into a topic of another project.
  - name: clicks
    kafka:
      topics: [clicks.web, clicks.app]
      start: latest
    pubsub:
      topic: projects/analytics/topics/clicks
    ordering: none
    rate_limit:
      bytes_per_second: 10MB
