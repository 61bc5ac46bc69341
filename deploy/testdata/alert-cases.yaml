# Cases for `promtool test rules`. Series have a sample a minute; a and b are replicas.
# Each list of expected alerts is complete, so the other series of a test must stay quiet.
rule_files: [../helm/topicferry/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: the last replica goes
    interval: 1m
    input_series:
      - series: topicferry_build_info{namespace="ferry",job="topicferry",instance="a"}
        values: 1x4 stale
      - series: topicferry_build_info{namespace="ferry",job="topicferry",instance="b"}
        values: 1x14 stale
      - series: topicferry_build_info{namespace="ferry",job="other",instance="c"}
        values: 1x30
    alert_rule_test:
      - {eval_time: 14m, alertname: TopicferryDown, exp_alerts: []}
      - {eval_time: 19m, alertname: TopicferryDown, exp_alerts: []}
      - eval_time: 20m
        alertname: TopicferryDown
        exp_alerts:
          - exp_labels: {severity: critical, job: topicferry}
            exp_annotations:
              summary: No replica of topicferry reports metrics.
              description: Records may not be moving, and no other alert can fire. Check the pods and the scrape job.

  - name: one replica stays down, and one is only restarted
    interval: 1m
    input_series:
      - series: up{namespace="ferry",job="topicferry",instance="a"}
        values: 0x20
      - series: up{namespace="ferry",job="topicferry",instance="b"}
        values: 0x3 1x16
      - series: up{namespace="ferry",job="other",instance="c"}
        values: 0x20
    alert_rule_test:
      - {eval_time: 9m, alertname: TopicferryReplicaDown, exp_alerts: []}
      - eval_time: 10m
        alertname: TopicferryReplicaDown
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ferry, job: topicferry, instance: a}
            exp_annotations:
              summary: Replica a does not answer scrapes.
              description: A replica that refuses its config ends at once. Its last log lines say why.

  - name: three restarts against one
    interval: 1m
    input_series:
      - series: process_start_time_seconds{namespace="ferry",job="topicferry",instance="a"}
        values: 1x4 2x4 3x4 4x50
      - series: process_start_time_seconds{namespace="ferry",job="topicferry",instance="b"}
        values: 1x4 2x60
      - series: process_start_time_seconds{namespace="ferry",job="other",instance="c"}
        values: 1+1x60
    alert_rule_test:
      - {eval_time: 14m, alertname: TopicferryRestarting, exp_alerts: []}
      - eval_time: 15m
        alertname: TopicferryRestarting
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ferry, job: topicferry, instance: a}
            exp_annotations:
              summary: Replica a keeps restarting.
              description: Each crash can repeat records. If memory ran out, raise the limit or lower memory_budget.
      - {eval_time: 50m, alertname: TopicferryRestarting, exp_alerts: []}

  - name: one replica halts until the record is skipped
    interval: 1m
    input_series:
      - series: topicferry_route_state{namespace="ferry",job="topicferry",instance="a",route="orders",direction="to-pubsub",state="halted"}
        values: 0 1x4 0x5
      - series: topicferry_route_state{namespace="ferry",job="topicferry",instance="b",route="orders",direction="to-pubsub",state="halted"}
        values: 0x10
      - series: topicferry_route_state{namespace="ferry",job="topicferry",instance="a",route="fine",direction="to-pubsub",state="running"}
        values: 1x10
    alert_rule_test:
      - {eval_time: 1m, alertname: TopicferryRouteHalted, exp_alerts: []}
      - eval_time: 2m
        alertname: TopicferryRouteHalted
        exp_alerts:
          - exp_labels: {severity: critical, namespace: ferry, job: topicferry, route: orders, direction: to-pubsub}
            exp_annotations:
              summary: Route orders (to-pubsub) is halted.
              description: A bad record or a gap blocks a partition or key until you act. The status page names it and the cure.
      - {eval_time: 6m, alertname: TopicferryRouteHalted, exp_alerts: []}

  - name: a route is held on both replicas, and another only briefly
    interval: 1m
    input_series:
      - series: topicferry_route_state{namespace="ferry",job="topicferry",instance="a",route="orders",direction="to-pubsub",state="held"}
        values: 1x9 0x5
      - series: topicferry_route_state{namespace="ferry",job="topicferry",instance="b",route="orders",direction="to-pubsub",state="held"}
        values: 1x9 0x5
      - series: topicferry_route_state{namespace="ferry",job="topicferry",instance="a",route="brief",direction="to-pubsub",state="held"}
        values: 1x2 0x12
      - series: topicferry_route_state{namespace="ferry",job="topicferry",instance="a",route="outage",direction="to-pubsub",state="retrying"}
        values: 1x15
    alert_rule_test:
      - {eval_time: 4m, alertname: TopicferryRouteHeld, exp_alerts: []}
      - eval_time: 5m
        alertname: TopicferryRouteHeld
        exp_alerts:
          - exp_labels: {severity: critical, namespace: ferry, job: topicferry, route: orders, direction: to-pubsub}
            exp_annotations:
              summary: Route orders (to-pubsub) is held.
              description: A permission, topic or setting is wrong. The status page says which. The route goes on once it is mended.
      - {eval_time: 10m, alertname: TopicferryRouteHeld, exp_alerts: []}

  - name: a route goes from starting to retrying
    interval: 1m
    input_series:
      - series: topicferry_route_state{namespace="ferry",job="topicferry",instance="a",route="orders",direction="to-pubsub",state="starting"}
        values: 1x2 0x17
      - series: topicferry_route_state{namespace="ferry",job="topicferry",instance="a",route="orders",direction="to-pubsub",state="retrying"}
        values: 0x2 1x11 0x5
      - series: topicferry_route_state{namespace="ferry",job="topicferry",instance="a",route="brief",direction="to-pubsub",state="retrying"}
        values: 1x4 0x15
      - series: topicferry_route_state{namespace="ferry",job="topicferry",instance="a",route="held",direction="to-pubsub",state="held"}
        values: 1x20
    alert_rule_test:
      - {eval_time: 9m, alertname: TopicferryRouteRetrying, exp_alerts: []}
      - eval_time: 10m
        alertname: TopicferryRouteRetrying
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ferry, job: topicferry, route: orders, direction: to-pubsub}
            exp_annotations:
              summary: Route orders (to-pubsub) cannot get through to Kafka or Pub/Sub.
              description: It retries for ever. Records are safe for as long as their source retains them.
      - {eval_time: 15m, alertname: TopicferryRouteRetrying, exp_alerts: []}

  - name: an old record counts only on a running route
    interval: 1m
    input_series:
      - series: topicferry_oldest_unsettled_seconds{namespace="ferry",job="topicferry",instance="a",route="orders",direction="to-pubsub"}
        values: 0+60x20
      - series: topicferry_route_state{namespace="ferry",job="topicferry",instance="a",route="orders",direction="to-pubsub",state="running"}
        values: 1x20
      - series: topicferry_oldest_unsettled_seconds{namespace="ferry",job="topicferry",instance="a",route="held",direction="to-pubsub"}
        values: 0+60x20
      - series: topicferry_route_state{namespace="ferry",job="topicferry",instance="a",route="held",direction="to-pubsub",state="running"}
        values: 0x20
      - series: topicferry_oldest_unsettled_seconds{namespace="ferry",job="topicferry",instance="a",route="fine",direction="to-pubsub"}
        values: 2x20
      - series: topicferry_route_state{namespace="ferry",job="topicferry",instance="a",route="fine",direction="to-pubsub",state="running"}
        values: 1x20
    alert_rule_test:
      - {eval_time: 10m, alertname: TopicferryRouteStalled, exp_alerts: []}
      - eval_time: 11m
        alertname: TopicferryRouteStalled
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ferry, job: topicferry, route: orders, direction: to-pubsub}
            exp_annotations:
              summary: Route orders (to-pubsub) runs, but has held a record for 11m 0s.
              description: Look for a hot key, a tight rate_limit or a slow destination.

  - name: no partitions, against a spare replica, a held route and the other direction
    interval: 1m
    input_series:
      - series: topicferry_partitions{namespace="ferry",job="topicferry",instance="a",route="orders",direction="to-pubsub"}
        values: 0x20
      - series: topicferry_route_state{namespace="ferry",job="topicferry",instance="a",route="orders",direction="to-pubsub",state="running"}
        values: 1x20
      - series: topicferry_partitions{namespace="ferry",job="topicferry",instance="a",route="spare",direction="to-pubsub"}
        values: 0x20
      - series: topicferry_partitions{namespace="ferry",job="topicferry",instance="b",route="spare",direction="to-pubsub"}
        values: 3x20
      - series: topicferry_route_state{namespace="ferry",job="topicferry",instance="a",route="spare",direction="to-pubsub",state="running"}
        values: 1x20
      - series: topicferry_partitions{namespace="ferry",job="topicferry",instance="a",route="held",direction="to-pubsub"}
        values: 0x20
      - series: topicferry_route_state{namespace="ferry",job="topicferry",instance="a",route="held",direction="to-pubsub",state="running"}
        values: 0x20
      - series: topicferry_partitions{namespace="ferry",job="topicferry",instance="a",route="orders",direction="to-kafka"}
        values: 0x20
      - series: topicferry_route_state{namespace="ferry",job="topicferry",instance="a",route="orders",direction="to-kafka",state="running"}
        values: 1x20
    alert_rule_test:
      - {eval_time: 14m, alertname: TopicferryRouteIdle, exp_alerts: []}
      - eval_time: 15m
        alertname: TopicferryRouteIdle
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ferry, job: topicferry, route: orders, direction: to-pubsub}
            exp_annotations:
              summary: No replica reads a partition of route orders.
              description: Its pattern matches no topic, or another installation is in the same consumer group.

  - name: the worst replica counts, and ages do not add up
    interval: 1m
    input_series:
      - series: topicferry_lag_seconds{namespace="ferry",job="topicferry",instance="a",route="orders",direction="to-pubsub"}
        values: 600x19 0x5
      - series: topicferry_lag_seconds{namespace="ferry",job="topicferry",instance="b",route="orders",direction="to-pubsub"}
        values: 5x25
      - series: topicferry_lag_seconds{namespace="ferry",job="topicferry",instance="a",route="fine",direction="to-pubsub"}
        values: 200x25
      - series: topicferry_lag_seconds{namespace="ferry",job="topicferry",instance="b",route="fine",direction="to-pubsub"}
        values: 200x25
    alert_rule_test:
      - {eval_time: 14m, alertname: TopicferryLagging, exp_alerts: []}
      - eval_time: 15m
        alertname: TopicferryLagging
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ferry, job: topicferry, route: orders, direction: to-pubsub}
            exp_annotations:
              summary: Route orders (to-pubsub) is 10m 0s behind.
              description: That is normal during a backfill. The status page names an open transaction or a Kafka quota. Otherwise, if the lag grows while the route runs, add replicas or change its ordering.
      - {eval_time: 20m, alertname: TopicferryLagging, exp_alerts: []}

  - name: one dead letter, against deliveries and a restart
    interval: 1m
    input_series:
      - series: topicferry_records_total{namespace="ferry",job="topicferry",instance="a",route="orders",direction="to-pubsub",outcome="dead_lettered"}
        values: 0x4 1x30
      - series: topicferry_records_total{namespace="ferry",job="topicferry",instance="a",route="fine",direction="to-pubsub",outcome="delivered"}
        values: 0+100x35
      - series: topicferry_records_total{namespace="ferry",job="topicferry",instance="a",route="restarted",direction="to-pubsub",outcome="dead_lettered"}
        values: 7x2 0x32
    alert_rule_test:
      - {eval_time: 4m, alertname: TopicferryDeadLetters, exp_alerts: []}
      - eval_time: 5m
        alertname: TopicferryDeadLetters
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ferry, job: topicferry, route: orders, direction: to-pubsub}
            exp_annotations:
              summary: Route orders (to-pubsub) has dead-lettered records.
              description: Read the reasons with `topicferry dlq list`, mend the cause, then run `topicferry dlq redrive`.
      - {eval_time: 25m, alertname: TopicferryDeadLetters, exp_alerts: []}

  - name: a dead letter before a new replica's first scrape
    interval: 1m
    input_series:
      - series: topicferry_records_total{namespace="ferry",job="topicferry",instance="a",route="orders",direction="to-pubsub",outcome="dead_lettered"}
        values: 1x20
      - series: topicferry_records_total{namespace="ferry",job="topicferry",instance="a",route="fine",direction="to-pubsub",outcome="dead_lettered"}
        values: 0x20
      - series: process_start_time_seconds{namespace="ferry",job="topicferry",instance="a"}
        values: 0x20
    alert_rule_test:
      - eval_time: 1m
        alertname: TopicferryDeadLetters
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ferry, job: topicferry, route: orders, direction: to-pubsub}
            exp_annotations:
              summary: Route orders (to-pubsub) has dead-lettered records.
              description: Read the reasons with `topicferry dlq list`, mend the cause, then run `topicferry dlq redrive`.
      - {eval_time: 16m, alertname: TopicferryDeadLetters, exp_alerts: []}

  - name: steady ack failures against one burst
    interval: 1m
    input_series:
      - series: topicferry_ack_failures_total{namespace="ferry",job="topicferry",instance="a",route="orders",direction="to-pubsub"}
        values: 0+1x20
      - series: topicferry_ack_failures_total{namespace="ferry",job="topicferry",instance="a",route="burst",direction="to-pubsub"}
        values: 0x9 40x10
    alert_rule_test:
      - {eval_time: 15m, alertname: TopicferryAckFailures, exp_alerts: []}
      - eval_time: 16m
        alertname: TopicferryAckFailures
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ferry, job: topicferry, route: orders, direction: to-pubsub}
            exp_annotations:
              summary: Commits or acks of route orders (to-pubsub) keep failing.
              description: Nothing is lost, but records may arrive twice. The log has the errors.

  - name: a warning that lasts
    interval: 1m
    input_series:
      - series: topicferry_warnings{namespace="ferry",job="topicferry",instance="a",route="orders",direction="to-pubsub"}
        values: 1x9 0x5
      - series: topicferry_warnings{namespace="ferry",job="topicferry",instance="a",route="fine",direction="to-pubsub"}
        values: 0x15
    alert_rule_test:
      - {eval_time: 4m, alertname: TopicferryRouteWarning, exp_alerts: []}
      - eval_time: 5m
        alertname: TopicferryRouteWarning
        exp_alerts:
          - exp_labels: {severity: info, namespace: ferry, job: topicferry, route: orders, direction: to-pubsub}
            exp_annotations:
              summary: Route orders (to-pubsub) has a warning.
              description: It keeps running. The status page gives the cause and the cure.
      - {eval_time: 10m, alertname: TopicferryRouteWarning, exp_alerts: []}
