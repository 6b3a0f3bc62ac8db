groups:
  - name: holdback
    rules:
      # The range bridges the gap while a rule moves between workers, so that one hold is one alert.
      - alert: HoldbackHoldAgeing
        expr: max by (job, rule) (max_over_time(holdback_stop_age_seconds{kind="breaker"}[2m])) > 4 * 3600
        labels:
          severity: warning
        annotations:
          summary: "Withdrawals of {{ $labels.rule }} have been held for over four hours"
          description: Nothing is deleted meanwhile. See the finding with `holdback hold show`, then release or keep.

      # No `for`: a stall has already lasted a minute, and a liveness probe may soon restart the worker.
      - alert: HoldbackTaskStalled
        expr: max by (job, side, partition) (max_over_time(holdback_task_stalled[5m])) == 1
        labels:
          severity: critical
        annotations:
          summary: "Task {{ $labels.side }}-{{ $labels.partition }} has work and makes no progress"
          description: Its events, timers and commands wait. Run `holdback task list`, read the worker's log, and check Kafka and the disk.

      - alert: HoldbackInputRejected
        expr: sum by (job, reason) (increase(holdback_rejected_total[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "Input was rejected as {{ $labels.reason }}"
          description: It had no effect. `holdback rejected` shows each event and the cause.

      - alert: HoldbackWorkerDown
        expr: up{job="holdback"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: The worker is down, or it refuses Prometheus's token.

      # A worker that has never reached Kafka has no task that could stall.
      - alert: HoldbackWorkerNotReady
        expr: holdback_ready == 0
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has not been ready for 15 minutes"
          description: It cannot reach Kafka, or it is restoring. In a restore, holdback_restore_remaining falls.

      # The pause between restarts grows to a minute, so a connector that stays broken gives ten in this range.
      - alert: HoldbackConnectorFailing
        expr: sum by (job, connector) (increase(holdback_connector_failures_total[10m])) > 3
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.connector }} keeps failing"
          description: The worker's log has the cause.

      - alert: HoldbackOutboxWaiting
        expr: max by (job) (holdback_outbox_wait_seconds) > 30
        labels:
          severity: critical
        annotations:
          summary: Notifications are waiting for an outbox that cannot be read
          description: After outbox.max_wait they go out, though it may hold cancellations. The workers' logs have the cause.

      - alert: HoldbackTargetDown
        expr: max by (job, rule) (max_over_time(holdback_target_failing_seconds[2m])) > 300
        labels:
          severity: critical
        annotations:
          summary: "The target of {{ $labels.rule }} has been failing for over five minutes"
          description: Its outcomes wait. `holdback rule show` has the error.

      # It is stuck, or it moves and cannot keep up. A stop pauses it on purpose, and one that is down has its own alert.
      - alert: HoldbackTargetBehind
        expr: >-
          (max by (job, rule) (max_over_time(holdback_target_behind_seconds[2m])) > 60
          or max by (job, rule) (max_over_time(holdback_target_behind[2m])) > 10000)
          unless max by (job, rule) (holdback_open_stops{kind="manual"}) > 0
          unless max by (job, rule) (holdback_target_failing_seconds) > 300
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The target of {{ $labels.rule }} has been behind for 15 minutes"
          description: It is slow, or it is not running. `holdback rule show` says how far behind.

      - alert: HoldbackSourceFailing
        expr: max by (job, rule) (max_over_time(holdback_source_failing_seconds[2m])) > 900
        labels:
          severity: warning
        annotations:
          summary: "The source of {{ $labels.rule }} has been failing for over 15 minutes"
          description: Its target is going out of date. `holdback rule show` has the error.

      # The count falls to 0 for a moment each time that the records are offered again.
      - alert: HoldbackRecordsRefused
        expr: max by (job, rule) (max_over_time(holdback_records{status="failed"}[2m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The target of {{ $labels.rule }} goes on refusing records"
          description: "`holdback record list --only failed` shows each with its error."

      - alert: HoldbackTableDiffers
        expr: >-
          max by (job, rule) (max_over_time(
          holdback_target_differences{difference=~"missing|differing|wrongly_live|wrongly_deleted"}[5m])) > 0
        labels:
          severity: critical
        annotations:
          summary: "The table of {{ $labels.rule }} differs from the ledger"
          description: "`holdback target verify` shows how, and `holdback target rebuild` puts it right."
