# Subscriptions of every kind, for plan and apply. See docs/reference/provisioning.md.
kafka:
  brokers: [broker-1:9092]
pubsub:
  project: my-project
  project_number: 123456789012
  endpoint: us-east1-pubsub.googleapis.com:443

routes:
  - name: orders
    direction: both
    kafka:
      topic: orders
    pubsub:
      topic: orders
      subscription: orders-ferry
      retention: 14d
    dead_letter:
      kafka_topic: orders.dead
    consumers:
      - group: billing
        subscription: orders-billing
        exactly_once: true
      # Plain pull until its cutover, which switches push and dead_letter on.
      - group: shipping
        subscription: orders-shipping
        ack_deadline: 60s
        retry: {initial_backoff: 1s, max_backoff: 2m}
        dead_letter: {pubsub_topic: orders-shipping-dead, max_attempts: 20}
        push:
          endpoint: https://shipping.example.com/orders
          service_account: pusher@my-project.iam.gserviceaccount.com

# These replace no Kafka group, so they get their settings at once.
topics:
  - name: orders
    subscriptions:
      - name: orders-eu-warehouse
        filter: 'attributes.region = "eu"'
        bigquery: {table: my-project.shop.orders, write_metadata: true}
      - name: orders-archive
        cloud_storage: {bucket: my-orders, filename_prefix: orders/, format: avro, write_metadata: true}
