# For promtool test rules. A sample is one minute, and "stale" is a failed scrape or a restart.
rule_files: [../alerts.yml]
tests:
  - name: the first parked undo fires for 15 minutes
    interval: 1m
    input_series:
      - series: &count 'steptable_undos_parked_total{process="p", step="charge", instance="a"}'
        values: _x20 1x60
    alert_rule_test:
      - {eval_time: 19m, alertname: SteptableUndoFailed}
      - eval_time: 20m
        alertname: SteptableUndoFailed
        exp_alerts: &firing
          - exp_labels: {severity: critical, process: p, step: charge}
            exp_annotations: {summary: "The undo of charge in p has parked, so that step's effect still stands"}
      - {eval_time: 34m, alertname: SteptableUndoFailed, exp_alerts: *firing}
      - {eval_time: 36m, alertname: SteptableUndoFailed}

  - name: failed scrapes fire nothing
    interval: 1m
    input_series:
      - {series: *count, values: 1x39 stale 1x29 stale _x59 1x30}
      - series: &time 'steptable_undo_last_parked_timestamp_seconds{process="p", step="charge", instance="a"}'
        values: 5x39 stale 5x29 stale _x59 5x30
    alert_rule_test:
      - {eval_time: 41m, alertname: SteptableUndoFailed}
      - {eval_time: 55m, alertname: SteptableUndoFailed}
      - {eval_time: 56m, alertname: SteptableUndoFailed}
      - {eval_time: 135m, alertname: SteptableUndoFailed}

  - name: an undo that parks while scrapes fail
    interval: 1m
    input_series:
      - {series: *count, values: 1x39 stale _x29 2x2 stale 2x30}
    alert_rule_test:
      - {eval_time: 70m, alertname: SteptableUndoFailed, exp_alerts: *firing}
      - {eval_time: 73m, alertname: SteptableUndoFailed, exp_alerts: *firing}
      - {eval_time: 90m, alertname: SteptableUndoFailed}

  - name: a restart brings the counter back to its old value
    interval: 1m
    input_series:
      - {series: *count, values: 1x39 stale _x19 1x30}
      - {series: *time, values: 5x39 stale _x19 3600x30}
    alert_rule_test:
      - {eval_time: 59m, alertname: SteptableUndoFailed}
      - {eval_time: 60m, alertname: SteptableUndoFailed, exp_alerts: *firing}
      - {eval_time: 80m, alertname: SteptableUndoFailed}

  - name: a missed promise fires for 15 minutes, and while its work goes on
    interval: 1m
    input_series:
      - {series: 'steptable_promises_total{process="p", promise="delivered", status="KEPT"}', values: 0+5x90}
      - {series: 'steptable_promises_total{process="p", promise="delivered", status="MISSED"}', values: _x20 1x70}
      - {series: 'steptable_overdue_promises{process="p", promise="delivered"}', values: _x50 2x20 stale}
    alert_rule_test:
      - {eval_time: 19m, alertname: SteptablePromiseMissed}
      - eval_time: 20m
        alertname: SteptablePromiseMissed
        exp_alerts: &missed
          - exp_labels: {severity: warning, process: p, promise: delivered}
            exp_annotations: {summary: "Instances of p have missed the promise delivered"}
      - {eval_time: 40m, alertname: SteptablePromiseMissed}
      - {eval_time: 69m, alertname: SteptablePromiseMissed, exp_alerts: *missed}
      - {eval_time: 75m, alertname: SteptablePromiseMissed}
