# A plain Prometheus rules file, for a scrape job named topicferry.
# The chart puts its own matchers in the place of the job's, and alerts.lagSeconds in TopicferryLagging.
groups:
  - name: topicferry
    rules:
      - alert: TopicferryDown
        expr: absent(topicferry_build_info{job="topicferry"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of {{ $labels.job }} reports metrics.
          description: Records may not be moving, and no other alert can fire. Check the pods and the scrape job.

      - alert: TopicferryReplicaDown
        expr: up{job="topicferry"} == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Replica {{ $labels.instance }} does not answer scrapes.
          description: A replica that refuses its config ends at once. Its last log lines say why.

      - alert: TopicferryRestarting
        expr: changes(process_start_time_seconds{job="topicferry"}[30m]) >= 3
        labels:
          severity: warning
        annotations:
          summary: Replica {{ $labels.instance }} keeps restarting.
          description: Each crash can repeat records. If memory ran out, raise the limit or lower memory_budget.

      - alert: TopicferryRouteHalted
        expr: max by (namespace, job, route, direction) (topicferry_route_state{job="topicferry",state="halted"}) == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Route {{ $labels.route }} ({{ $labels.direction }}) is halted.
          description: A bad record or a gap blocks a partition or key until you act. The status page names it and the cure.

      - alert: TopicferryRouteHeld
        expr: max by (namespace, job, route, direction) (topicferry_route_state{job="topicferry",state="held"}) == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Route {{ $labels.route }} ({{ $labels.direction }}) is held.
          description: A permission, topic or setting is wrong. The status page says which. The route goes on once it is mended.

      - alert: TopicferryRouteRetrying
        expr: max by (namespace, job, route, direction) (topicferry_route_state{job="topicferry",state=~"starting|retrying"}) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Route {{ $labels.route }} ({{ $labels.direction }}) cannot get through to Kafka or Pub/Sub.
          description: It retries for ever. Records are safe for as long as their source retains them.

      # A replica whose route is in another state has one of the three alerts above.
      - alert: TopicferryRouteStalled
        expr: |
          max by (namespace, job, route, direction) (
            topicferry_oldest_unsettled_seconds{job="topicferry"}
            * ignoring (state) topicferry_route_state{job="topicferry",state="running"}
          ) > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Route {{ $labels.route }} ({{ $labels.direction }}) runs, but has held a record for {{ $value | humanizeDuration }}.
          description: Look for a hot key, a tight rate_limit or a slow destination.

      - alert: TopicferryRouteIdle
        expr: |
          sum by (namespace, job, route, direction) (topicferry_partitions{job="topicferry",direction="to-pubsub"}) == 0
          and min by (namespace, job, route, direction) (topicferry_route_state{job="topicferry",state="running"}) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: No replica reads a partition of route {{ $labels.route }}.
          description: Its pattern matches no topic, or another installation is in the same consumer group.

      - alert: TopicferryLagging
        expr: max by (namespace, job, route, direction) (topicferry_lag_seconds{job="topicferry"}) > 300
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Route {{ $labels.route }} ({{ $labels.direction }}) is {{ $value | humanizeDuration }} behind.
          description: That is normal during a backfill. The status page names an open transaction or a Kafka quota. Otherwise, if the lag grows while the route runs, add replicas or change its ordering.

      # An increase misses what a new replica counts before its first scrape.
      - alert: TopicferryDeadLetters
        expr: |
          sum by (namespace, job, route, direction) (
            increase(topicferry_records_total{job="topicferry",outcome="dead_lettered"}[15m]) > 0
            or topicferry_records_total{job="topicferry",outcome="dead_lettered"}
            and on (namespace, job, instance) time() - process_start_time_seconds{job="topicferry"} < 900
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: Route {{ $labels.route }} ({{ $labels.direction }}) has dead-lettered records.
          description: Read the reasons with `topicferry dlq list`, mend the cause, then run `topicferry dlq redrive`.

      - alert: TopicferryAckFailures
        expr: sum by (namespace, job, route, direction) (rate(topicferry_ack_failures_total{job="topicferry"}[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Commits or acks of route {{ $labels.route }} ({{ $labels.direction }}) keep failing.
          description: Nothing is lost, but records may arrive twice. The log has the errors.

      - alert: TopicferryRouteWarning
        expr: max by (namespace, job, route, direction) (topicferry_warnings{job="topicferry"}) > 0
        for: 5m
        labels:
          severity: info
        annotations:
          summary: Route {{ $labels.route }} ({{ $labels.direction }}) has a warning.
          description: It keeps running. The status page gives the cause and the cure.
