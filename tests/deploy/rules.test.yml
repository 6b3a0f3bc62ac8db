# For `promtool test rules`.
rule_files: [../../deploy/prometheus/rules.yml]

tests:
  - name: a hold is one alert from its fourth hour until it ends, though it moves between workers
    interval: 1m
    input_series:
      - series: holdback_stop_age_seconds{job="holdback", instance="a", rule="books", kind="breaker"}
        values: 14100+60x10 stale
      - series: holdback_stop_age_seconds{job="holdback", instance="b", rule="books", kind="breaker"}
        values: _x12 14820+60x3 0x10
      - series: holdback_stop_age_seconds{job="holdback", instance="a", rule="films", kind="manual"}
        values: 90000+60x30
    alert_rule_test:
      - {eval_time: 5m, alertname: HoldbackHoldAgeing}
      - &ageing
        eval_time: 6m
        alertname: HoldbackHoldAgeing
        exp_alerts:
          - exp_labels: {job: holdback, rule: books, severity: warning}
            exp_annotations:
              summary: Withdrawals of books have been held for over four hours
              description: Nothing is deleted meanwhile. See the finding with `holdback hold show`, then release or keep.
      - {<<: *ageing, eval_time: 11m}
      - {<<: *ageing, eval_time: 12m}
      - {eval_time: 19m, alertname: HoldbackHoldAgeing}

  - name: a stall is reported even if a restart ends it at once
    interval: 1m
    input_series:
      - series: holdback_task_stalled{job="holdback", instance="a", side="records", partition="2"}
        values: 0 0 1 stale 0x10
      - series: holdback_task_stalled{job="holdback", instance="b", side="notices", partition="2"}
        values: 0x14
    alert_rule_test:
      - {eval_time: 1m, alertname: HoldbackTaskStalled}
      - eval_time: 5m
        alertname: HoldbackTaskStalled
        exp_alerts:
          - exp_labels: {job: holdback, side: records, partition: "2", severity: critical}
            exp_annotations:
              summary: Task records-2 has work and makes no progress
              description: Its events, timers and commands wait. Run `holdback task list`, read the worker's log, and check Kafka and the disk.
      - {eval_time: 9m, alertname: HoldbackTaskStalled}

  - name: one rejected event is reported, and a counter that restarts is not
    interval: 1m
    input_series:
      - series: holdback_rejected_total{job="holdback", instance="a", reason="invalid"}
        values: 0 0 0 1x30
      - series: holdback_rejected_total{job="holdback", instance="a", reason="too_large"}
        values: 7 7 0x30
    alert_rule_test:
      - {eval_time: 2m, alertname: HoldbackInputRejected}
      - eval_time: 3m
        alertname: HoldbackInputRejected
        exp_alerts:
          - exp_labels: {job: holdback, reason: invalid, severity: warning}
            exp_annotations:
              summary: Input was rejected as invalid
              description: It had no effect. `holdback rejected` shows each event and the cause.
      - {eval_time: 20m, alertname: HoldbackInputRejected}

  - name: a worker that stays away is reported, and a restart is not
    interval: 1m
    input_series:
      - {series: 'up{job="holdback", instance="a"}', values: 1 0x20}
      - {series: 'up{job="holdback", instance="b"}', values: 1x4 0 0 1x14}
      - {series: 'up{job="other", instance="c"}', values: 0x20}
      - {series: 'holdback_ready{job="holdback", instance="b"}', values: 1x12 0x7}
      - {series: 'holdback_ready{job="holdback", instance="d"}', values: 0x20}
    alert_rule_test:
      - eval_time: 6m
        alertname: HoldbackWorkerDown
        exp_alerts:
          - exp_labels: {job: holdback, instance: a, severity: critical}
            exp_annotations:
              summary: a cannot be scraped
              description: The worker is down, or it refuses Prometheus's token.
      - eval_time: 16m
        alertname: HoldbackWorkerNotReady
        exp_alerts:
          - exp_labels: {job: holdback, instance: d, severity: critical}
            exp_annotations:
              summary: d has not been ready for 15 minutes
              description: It cannot reach Kafka, or it is restoring. In a restore, holdback_restore_remaining falls.

  - name: a connector that fails every minute is reported, and one failure is not
    interval: 1m
    input_series:
      - {series: 'holdback_connector_failures_total{job="holdback", connector="outbox"}', values: 0+1x10}
      - {series: 'holdback_connector_failures_total{job="holdback", connector="senders.email"}', values: 0 1x9}
    alert_rule_test:
      - eval_time: 10m
        alertname: HoldbackConnectorFailing
        exp_alerts:
          - exp_labels: {job: holdback, connector: outbox, severity: warning}
            exp_annotations:
              summary: outbox keeps failing
              description: The worker's log has the cause.

  - name: a target that stays down is reported until it works, and a short outage is not
    interval: 1m
    input_series:
      - series: holdback_target_failing_seconds{job="holdback", rule="books"}
        values: 0+60x10 0x10
      - series: holdback_target_failing_seconds{job="holdback", rule="films"}
        values: 0+60x4 0x16
    alert_rule_test:
      - {eval_time: 5m, alertname: HoldbackTargetDown}
      - eval_time: 6m
        alertname: HoldbackTargetDown
        exp_alerts:
          - exp_labels: {job: holdback, rule: books, severity: critical}
            exp_annotations:
              summary: The target of books has been failing for over five minutes
              description: Its outcomes wait. `holdback rule show` has the error.
      - {eval_time: 14m, alertname: HoldbackTargetDown}

  - name: a target that is stuck or cannot keep up is reported, and one that is busy, stopped or down is not
    interval: 1m
    input_series:
      - series: holdback_target_behind_seconds{job="holdback", rule="books"}
        values: 0+60x20 0x10
      - series: holdback_target_behind{job="holdback", rule="books"}
        values: 5x20 0x10
      - series: holdback_target_behind{job="holdback", rule="slow"}
        values: 0 0 20000+1000x18 0x10
      - series: holdback_target_behind_seconds{job="holdback", rule="slow"}
        values: 1x30
      - series: holdback_target_behind{job="holdback", rule="busy"}
        values: 300x30
      - series: holdback_target_behind_seconds{job="holdback", rule="busy"}
        values: 1x30
      - series: holdback_target_behind_seconds{job="holdback", rule="stopped"}
        values: 0+60x30
      - series: holdback_open_stops{job="holdback", rule="stopped", kind="manual"}
        values: 1x30
      - series: holdback_open_stops{job="holdback", rule="books", kind="breaker"}
        values: 1x30
      - series: holdback_target_behind_seconds{job="holdback", rule="down"}
        values: 0+60x30
      - series: holdback_target_failing_seconds{job="holdback", rule="down"}
        values: 0+60x30
    alert_rule_test:
      - {eval_time: 16m, alertname: HoldbackTargetBehind}
      - eval_time: 17m
        alertname: HoldbackTargetBehind
        exp_alerts:
          - exp_labels: {job: holdback, rule: books, severity: warning}
            exp_annotations:
              summary: The target of books has been behind for 15 minutes
              description: It is slow, or it is not running. `holdback rule show` says how far behind.
          - exp_labels: {job: holdback, rule: slow, severity: warning}
            exp_annotations:
              summary: The target of slow has been behind for 15 minutes
              description: It is slow, or it is not running. `holdback rule show` says how far behind.
      - {eval_time: 24m, alertname: HoldbackTargetBehind}

  - name: a source that keeps failing is reported until it is read
    interval: 1m
    input_series:
      - series: holdback_source_failing_seconds{job="holdback", rule="books"}
        values: 0+60x20 0x10
      - series: holdback_source_failing_seconds{job="holdback", rule="films"}
        values: 0x30
    alert_rule_test:
      - {eval_time: 15m, alertname: HoldbackSourceFailing}
      - eval_time: 16m
        alertname: HoldbackSourceFailing
        exp_alerts:
          - exp_labels: {job: holdback, rule: books, severity: warning}
            exp_annotations:
              summary: The source of books has been failing for over 15 minutes
              description: Its target is going out of date. `holdback rule show` has the error.
      - {eval_time: 24m, alertname: HoldbackSourceFailing}

  - name: records that stay refused are reported across their retries, and ones that pass are not
    interval: 1m
    input_series:
      - series: holdback_records{job="holdback", rule="books", status="failed"}
        values: 3 3 3 0 3 3 3 3 0 3x6 0x10
      - series: holdback_records{job="holdback", rule="films", status="failed"}
        values: 9 9 0x20
      - series: holdback_records{job="holdback", rule="films", status="held"}
        values: 9x22
    alert_rule_test:
      - {eval_time: 9m, alertname: HoldbackRecordsRefused}
      - eval_time: 10m
        alertname: HoldbackRecordsRefused
        exp_alerts:
          - exp_labels: {job: holdback, rule: books, severity: warning}
            exp_annotations:
              summary: The target of books goes on refusing records
              description: "`holdback record list --only failed` shows each with its error."
      - {eval_time: 19m, alertname: HoldbackRecordsRefused}

  - name: a table that differs is reported until it is rebuilt, and unknown rows are not
    interval: 1m
    input_series:
      - series: holdback_target_differences{job="holdback", rule="books", difference="wrongly_live"}
        values: 0 0 4x5 0x10
      - series: holdback_target_differences{job="holdback", rule="films", difference="unknown"}
        values: 7x18
    alert_rule_test:
      - {eval_time: 1m, alertname: HoldbackTableDiffers}
      - eval_time: 2m
        alertname: HoldbackTableDiffers
        exp_alerts:
          - exp_labels: {job: holdback, rule: books, severity: critical}
            exp_annotations:
              summary: The table of books differs from the ledger
              description: "`holdback target verify` shows how, and `holdback target rebuild` puts it right."
      - {eval_time: 14m, alertname: HoldbackTableDiffers}

  - name: a wait for the outbox is one alert, however many partitions wait, and a short one is none
    interval: 1m
    input_series:
      - series: holdback_outbox_wait_seconds{job="holdback", partition="0"}
        values: 0 5 65 125 0
      - series: holdback_outbox_wait_seconds{job="holdback", partition="1"}
        values: 0 0 40 100 0
    alert_rule_test:
      - {eval_time: 1m, alertname: HoldbackOutboxWaiting}
      - eval_time: 2m
        alertname: HoldbackOutboxWaiting
        exp_alerts:
          - exp_labels: {job: holdback, severity: critical}
            exp_annotations:
              summary: Notifications are waiting for an outbox that cannot be read
              description: After outbox.max_wait they go out, though it may hold cancellations. The workers' logs have the cause.
      - {eval_time: 4m, alertname: HoldbackOutboxWaiting}
