version: "2"

run:
  tests: true
  build-tags: [chaos, runbook]
  timeout: 10m
  # Wait for another run on this machine instead of failing.
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - wastedassign
  settings:
    # Imports run downwards only. docs/internals/architecture.md draws the layers.
    depguard:
      rules:
        # Lists, problems, retries, text for people and two leaves of pubsub import only each other.
        base:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/lists/**"
            - "${config-path}/internal/problem/**"
            - "${config-path}/internal/retry/**"
            - "${config-path}/internal/ui/**"
            - "${config-path}/internal/pubsub/filter/**"
            - "${config-path}/internal/pubsub/rawproto/**"
          deny:
            - pkg: github.com/topicferry/topicferry/
          allow:
            - github.com/topicferry/topicferry/internal/lists
            - github.com/topicferry/topicferry/internal/problem
            - github.com/topicferry/topicferry/internal/retry
            - github.com/topicferry/topicferry/internal/ui
        # The wire format is pure translation.
        mapping:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/mapping/*.go"
          deny:
            - pkg: github.com/topicferry/topicferry/
          allow:
            - github.com/topicferry/topicferry/internal/lists
            - github.com/topicferry/topicferry/internal/problem
            - github.com/topicferry/topicferry/internal/retry
            - github.com/topicferry/topicferry/internal/ui
            - github.com/topicferry/topicferry/internal/pubsub/filter
            - github.com/topicferry/topicferry/internal/pubsub/rawproto
        # The config knows the wire format, and no system.
        config:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/config/**"
            - "${config-path}/mapping/*/**"
          deny:
            - pkg: github.com/topicferry/topicferry/internal
            - pkg: github.com/topicferry/topicferry/bridge
          allow:
            - github.com/topicferry/topicferry/internal/lists
            - github.com/topicferry/topicferry/internal/problem
            - github.com/topicferry/topicferry/internal/retry
            - github.com/topicferry/topicferry/internal/ui
            - github.com/topicferry/topicferry/internal/pubsub/filter
            - github.com/topicferry/topicferry/internal/pubsub/rawproto
        # Credentials come from the config.
        auth:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/auth/**"
          deny:
            - pkg: github.com/topicferry/topicferry/internal
            - pkg: github.com/topicferry/topicferry/bridge
          allow:
            - github.com/topicferry/topicferry/internal/lists
            - github.com/topicferry/topicferry/internal/problem
            - github.com/topicferry/topicferry/internal/retry
            - github.com/topicferry/topicferry/internal/ui
            - github.com/topicferry/topicferry/internal/auth
        # The two systems know nothing of each other.
        kafka:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/kafka/**"
          deny:
            - pkg: github.com/topicferry/topicferry/internal
            - pkg: github.com/topicferry/topicferry/bridge
          allow:
            - github.com/topicferry/topicferry/internal/lists
            - github.com/topicferry/topicferry/internal/problem
            - github.com/topicferry/topicferry/internal/retry
            - github.com/topicferry/topicferry/internal/ui
            - github.com/topicferry/topicferry/internal/auth
            - github.com/topicferry/topicferry/internal/kafka
        # The same for Pub/Sub.
        pubsub:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/pubsub/**"
          deny:
            - pkg: github.com/topicferry/topicferry/internal
            - pkg: github.com/topicferry/topicferry/bridge
          allow:
            - github.com/topicferry/topicferry/internal/lists
            - github.com/topicferry/topicferry/internal/problem
            - github.com/topicferry/topicferry/internal/retry
            - github.com/topicferry/topicferry/internal/ui
            - github.com/topicferry/topicferry/internal/auth
            - github.com/topicferry/topicferry/internal/pubsub
        # Stored formats and schemas use both systems.
        stored:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/store/**"
            - "${config-path}/internal/schema/**"
          deny:
            - pkg: github.com/topicferry/topicferry/internal/assess
            - pkg: github.com/topicferry/topicferry/internal/provision
            - pkg: github.com/topicferry/topicferry/internal/migrate
            - pkg: github.com/topicferry/topicferry/internal/repair
            - pkg: github.com/topicferry/topicferry/internal/observe
            - pkg: github.com/topicferry/topicferry/bridge
            - pkg: github.com/topicferry/topicferry/internal/env
        # env opens all of the above, for the features.
        env:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/env/**"
          deny:
            - pkg: github.com/topicferry/topicferry/internal/assess
            - pkg: github.com/topicferry/topicferry/internal/provision
            - pkg: github.com/topicferry/topicferry/internal/migrate
            - pkg: github.com/topicferry/topicferry/internal/repair
            - pkg: github.com/topicferry/topicferry/internal/observe
            - pkg: github.com/topicferry/topicferry/bridge
        # The engine needs no other feature.
        bridge:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/bridge/**"
          deny:
            - pkg: github.com/topicferry/topicferry/internal/assess
            - pkg: github.com/topicferry/topicferry/internal/provision
            - pkg: github.com/topicferry/topicferry/internal/migrate
            - pkg: github.com/topicferry/topicferry/internal/repair
            - pkg: github.com/topicferry/topicferry/internal/observe
        # Its directions know nothing of each other, and what they share knows neither.
        topubsub:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/bridge/internal/topubsub/**"
            - "${config-path}/bridge/internal/route/**"
          deny:
            - pkg: github.com/topicferry/topicferry/bridge/internal/tokafka
        # The same for the other direction.
        tokafka:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/bridge/internal/tokafka/**"
            - "${config-path}/bridge/internal/route/**"
          deny:
            - pkg: github.com/topicferry/topicferry/bridge/internal/topubsub
        # A feature imports another only for that one's own job. These two need none.
        provision:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/provision/**"
          deny:
            - pkg: github.com/topicferry/topicferry/internal/assess
            - pkg: github.com/topicferry/topicferry/internal/migrate
            - pkg: github.com/topicferry/topicferry/internal/repair
            - pkg: github.com/topicferry/topicferry/internal/observe
            - pkg: github.com/topicferry/topicferry/bridge
        # The same for repairs.
        repair:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/repair/**"
          deny:
            - pkg: github.com/topicferry/topicferry/internal/assess
            - pkg: github.com/topicferry/topicferry/internal/provision
            - pkg: github.com/topicferry/topicferry/internal/migrate
            - pkg: github.com/topicferry/topicferry/internal/observe
            - pkg: github.com/topicferry/topicferry/bridge
        # doctor and init check what provision would make.
        assess:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/assess/**"
          deny:
            - pkg: github.com/topicferry/topicferry/internal/migrate
            - pkg: github.com/topicferry/topicferry/internal/repair
            - pkg: github.com/topicferry/topicferry/internal/observe
            - pkg: github.com/topicferry/topicferry/bridge
        # A handover provisions and redrives, and a job runs a bridge.
        migrate:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/migrate/**"
          deny:
            - pkg: github.com/topicferry/topicferry/internal/assess
            - pkg: github.com/topicferry/topicferry/internal/observe
        # The status page shows a bridge's health and the migration's progress.
        observe:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/observe/**"
          deny:
            - pkg: github.com/topicferry/topicferry/internal/assess
            - pkg: github.com/topicferry/topicferry/internal/provision
            - pkg: github.com/topicferry/topicferry/internal/migrate
            - pkg: github.com/topicferry/topicferry/internal/repair
            - pkg: github.com/topicferry/topicferry/bridge
          allow:
            - github.com/topicferry/topicferry/bridge/health
            - github.com/topicferry/topicferry/internal/migrate/progress
        # Only tests and the commands demo and sandbox use the sandbox.
        sandbox:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/**"
            - "${config-path}/bridge/**"
            - "${config-path}/config/**"
            - "${config-path}/mapping/**"
            - "!${config-path}/internal/sandbox/**"
          deny:
            - pkg: github.com/topicferry/topicferry/internal/sandbox
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,testing.TB"
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
        - name: import-shadowing
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming
  exclusions:
    presets:
      # Unchecked errors from Close, Flush, os.Remove and printing.
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
