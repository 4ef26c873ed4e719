# Alerts for workers that Prometheus scrapes as the job "betarank". docs/monitoring.md explains the metrics.
# Several prefixes need a job each, and a copy of BetarankAllWorkersDown for each job.
groups:
  - name: betarank
    rules:
      - alert: BetarankAllWorkersDown
        expr: absent(up{job="betarank"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations: { summary: No worker is running. Votes wait in Kafka. }

      - alert: BetarankWorkerDown
        expr: up{job=~"betarank.*"} == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: The process is down. The last line of its log says why. }

      - alert: BetarankPartitionHasNoOwner
        expr: max by (job, partition) (betarank_partition_active) == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: No worker counts this partition's votes. }

      - alert: BetarankKafkaFailing
        expr: betarank_kafka_failing_seconds > 60
        labels: { severity: critical }
        annotations: { summary: The worker cannot reach Kafka. }

      - alert: BetarankSqlFailing
        expr: max by (job, instance) (betarank_sql_failing_seconds) > 60
        labels: { severity: critical }
        annotations: { summary: The worker cannot write to the database. }

      # The second half covers records that a new worker rejects before its first scrape.
      - alert: BetarankRejects
        expr: |
          increase(betarank_rejects_total{reason!="thread-closed"}[10m]) > 0
          or betarank_rejects_total{reason!="thread-closed"} > 0
            and on (job, instance) time() - process_start_time_seconds < 600
        labels: { severity: warning }
        annotations: { summary: Records were rejected. The rejected topic has them. }

      - alert: BetarankRestarts
        expr: increase(betarank_restarts_total[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: Partitions keep starting again. The log has the cause. }

      - alert: BetarankLagGrows
        expr: |
          betarank_lag_records{role="active"} > 10000
          and deriv(betarank_lag_records{role="active"}[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: Votes arrive faster than they are counted. }

      - alert: BetarankTopicIsStale
        expr: betarank_unpublished_seconds > 30
        labels: { severity: warning }
        annotations: { summary: A checkpoint does not end. }

      - alert: BetarankSqlIsStale
        expr: betarank_unstored_seconds > 60
        labels: { severity: warning }
        annotations: { summary: The database lags behind the votes. }

      - alert: BetarankErasureWaits
        expr: betarank_erasure_waiting_seconds > 300
        labels: { severity: warning }
        annotations: { summary: An erasure or a ban waits for a partition that lags or has no owner. }

      - alert: BetarankCheckpointsAreSlow
        expr: histogram_quantile(0.99, rate(betarank_checkpoint_seconds_bucket[5m])) > 5
        for: 10m
        labels: { severity: warning }
        annotations: { summary: One checkpoint in a hundred takes over 5 s. }

      - alert: BetarankLoopIsSlow
        expr: histogram_quantile(0.99, rate(betarank_loop_delay_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: The worker is short of CPU. }
