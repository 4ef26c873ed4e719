# promtool test rules bridge-alerts.test.yml
# Each series has a sample a minute. `firing` names every alert that fires at that time.
rule_files: [bridge-alerts.yml]
tests:
  - name: a healthy bridge that restarts once and works through a snapshot
    interval: 1m
    input_series:
      - { series: 'up{job="betarank-bridge", instance="a"}', values: 1x17 0 1x41 }
      - &started { series: 'process_start_time_seconds{job="betarank-bridge", instance="a"}', values: 0x60 }
      - { series: 'betarank_bridge_rejects_total{job="betarank-bridge", instance="a", topic="votes"}', values: 0x60 }
      - { series: 'betarank_bridge_lag_records{topic="votes"}', values: 900000-10000x60 }
      - { series: betarank_bridge_waiting_events, values: 20000x60 }
      - { series: betarank_bridge_kafka_failing_seconds, values: 0x17 8 0x41 }
    promql_expr_test:
      - { expr: 'max_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: [] }

  - name: the bridge is down while a worker is up
    interval: 1m
    input_series:
      - { series: 'up{job="betarank", instance="b"}', values: 1x10 }
      - { series: 'up{job="betarank-bridge", instance="a"}', values: 1 0x10 }
    promql_expr_test:
      - expr: &firing 'count by (alertname, topic) (ALERTS{alertstate="firing"})'
        eval_time: 4m
        exp_samples: [{ labels: '{alertname="BetarankBridgeDown"}', value: 1 }]

  - name: one reject before the first scrape, and one much later
    interval: 1m
    input_series:
      - &up { series: 'up{job="betarank-bridge", instance="a"}', values: 1x60 }
      - *started
      - { series: 'betarank_bridge_rejects_total{job="betarank-bridge", instance="a", topic="votes"}', values: 1x19 2x40 }
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: &rejects [{ labels: '{alertname="BetarankBridgeRejects", topic="votes"}', value: 1 }]
      - { expr: *firing, eval_time: 11m, exp_samples: [] }
      - { expr: *firing, eval_time: 20m, exp_samples: *rejects }

  - name: the registry is away, so unread changes pile up
    interval: 1m
    input_series:
      - *up
      - { series: betarank_bridge_kafka_failing_seconds, values: 0x20 }
      - { series: betarank_bridge_registry_failing_seconds, values: 0+60x20 }
      - { series: 'betarank_bridge_lag_records{topic="votes"}', values: 0+10000x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - &failing { labels: '{alertname="BetarankBridgeFailing"}', value: 1 }
          - { labels: '{alertname="BetarankBridgeFallsBehind", topic="votes"}', value: 1 }

  - name: Kafka is away
    interval: 1m
    input_series:
      - *up
      - { series: betarank_bridge_kafka_failing_seconds, values: 0+60x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 2m, exp_samples: [*failing] }

  - name: votes come, and their comments don't
    interval: 1m
    input_series:
      - *up
      - { series: betarank_bridge_waiting_events, values: 0+10000x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="BetarankBridgeFallsBehind"}', value: 1 }]
