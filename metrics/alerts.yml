# Prometheus alert rules. docs/operations.md says what to do about each.
# With several installations in one Prometheus, add the label that tells them apart to each "by".
groups:
  - name: steptable
    rules:
      - alert: SteptableParked
        expr: max by (process) (steptable_parked_instances) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} instances of {{ $labels.process }} are parked until a person acts"

      # A series begins with its first parked undo, which increase() would miss. So each is
      # compared with its last sample from over 15 minutes ago, whatever scrapes have failed.
      - alert: SteptableUndoFailed
        expr: >
          count by (process, step) (
            (last_over_time(steptable_undos_parked_total[15m]) > 0
              unless last_over_time(steptable_undos_parked_total[15m]) == last_over_time(steptable_undos_parked_total[1d] offset 15m))
            or (last_over_time(steptable_undo_last_parked_timestamp_seconds[15m])
              unless last_over_time(steptable_undo_last_parked_timestamp_seconds[15m]) == last_over_time(steptable_undo_last_parked_timestamp_seconds[1d] offset 15m))
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: "The undo of {{ $labels.step }} in {{ $labels.process }} has parked, so that step's effect still stands"

      - alert: SteptableNoWorkers
        expr: max(steptable_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No engine is running

      - alert: SteptableUnreachable
        expr: max(steptable_database_up) == 0 or absent(steptable_database_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica can read steptable's tables

      - alert: SteptableBacklog
        expr: max by (process) (steptable_oldest_due_seconds) > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Due work of {{ $labels.process }} has waited {{ $value | humanizeDuration }} for a worker"

      - alert: SteptableUnserved
        expr: max by (process) (steptable_unserved_instances) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "No worker has the code for {{ $value }} live instances of {{ $labels.process }}"

      - alert: SteptableRetrying
        expr: >
          sum by (process, step) (rate(steptable_step_outcomes_total{outcome="RETRY"}[10m]))
          / sum by (process, step) (rate(steptable_step_outcomes_total{outcome=~"OK|RETRY|REJECTED|FAILED"}[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Most attempts of {{ $labels.step }} in {{ $labels.process }} fail"

      - alert: SteptableHungHandlers
        expr: steptable_abandoned_handlers > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} handlers on {{ $labels.instance }} ignore their context and never return"

      - alert: SteptableOverdue
        expr: max(steptable_sweeper_findings{kind="overdue"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} waits have lasted longer than expected"

      - alert: SteptableUnmendable
        expr: max(steptable_sweeper_findings{kind="unmendable"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The sweeper cannot mend {{ $value }} instances"

      - alert: SteptableSweeperLate
        expr: max by (sweep) (steptable_sweeper_delay_seconds) > 1800 or absent(steptable_sweeper_delay_seconds)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The sweeper is not running, or its {{ $labels.sweep }} sweep does not end"

      - alert: SteptableSweeperFailing
        expr: max by (sweep) (steptable_sweeper_failing) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The last {{ $labels.sweep }} sweep ended with an error"

      - alert: SteptableScheduleLate
        expr: max by (process, schedule) (steptable_schedule_delay_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Schedule {{ $labels.schedule }} of {{ $labels.process }} is {{ $value | humanizeDuration }} late"

      - alert: SteptableSubscriberBehind
        expr: max by (subscriber) (steptable_subscriber_backlog_events) > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Subscriber {{ $labels.subscriber }} has {{ $value }} events to handle, and holds back pruning"

      - alert: SteptableLongTransaction
        expr: max(steptable_oldest_transaction_seconds) > 900 or max(steptable_oldest_snapshot_transactions) > 1000000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An old transaction holds back vacuum, which slows the engine

      # The counter shows for 15 minutes a promise whose work has ended since, as in SteptableUndoFailed.
      - alert: SteptablePromiseMissed
        expr: >
          max by (process, promise) (steptable_overdue_promises) > 0
          or count by (process, promise) (
            last_over_time(steptable_promises_total{status="MISSED"}[15m]) > 0
              unless last_over_time(steptable_promises_total{status="MISSED"}[15m]) == last_over_time(steptable_promises_total{status="MISSED"}[1d] offset 15m))
        labels: {severity: warning}
        annotations:
          summary: "Instances of {{ $labels.process }} have missed the promise {{ $labels.promise }}"
