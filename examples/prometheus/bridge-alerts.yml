# Alerts for a bridge that Prometheus scrapes as the job "betarank-bridge". docs/bridge.md explains the metrics.
# Load this file only if you run a bridge, as BetarankBridgeDown fires where there is none.
groups:
  - name: betarank-bridge
    rules:
      - alert: BetarankBridgeDown
        expr: absent(up{job="betarank-bridge"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations: { summary: The bridge is down. The site's changes wait in Kafka. }

      - alert: BetarankBridgeFailing
        expr: betarank_bridge_kafka_failing_seconds > 60 or betarank_bridge_registry_failing_seconds > 60
        labels: { severity: critical }
        annotations: { summary: The bridge cannot reach Kafka or the schema registry. Its /readyz says which. }

      # The second half covers rows that a new bridge rejects before its first scrape.
      - alert: BetarankBridgeRejects
        expr: |
          increase(betarank_bridge_rejects_total[10m]) > 0
          or betarank_bridge_rejects_total > 0
            and on (job, instance) time() - process_start_time_seconds < 600
        labels: { severity: warning }
        annotations: { summary: Rows of the site were rejected. The rejected topic has them. }

      - alert: BetarankBridgeFallsBehind
        expr: |
          betarank_bridge_lag_records > 10000 and deriv(betarank_bridge_lag_records[5m]) > 0
          or betarank_bridge_waiting_events > 10000 and deriv(betarank_bridge_waiting_events[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Changes arrive faster than the bridge reads them, or votes wait for their comments." }
