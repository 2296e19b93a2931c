# For `promtool test rules`.
rule_files: [../../../examples/prometheus/alerts.yml]
tests:
  - name: Two servers' dollars count once, a restart adds none, and a backfill is no spending
    interval: 1m
    input_series:
      - series: turnscope_cost_usd_total{job="turnscope", instance="a", service="shop", agent="x", late="false"}
        values: 0+4x9 stale 44+4x9
      - series: turnscope_cost_usd_total{job="turnscope", instance="b", service="shop", agent="x", late="false"}
        values: 0+4x20
      - series: turnscope_cost_usd_total{job="turnscope", instance="a", service="shop", agent="x", late="true"}
        values: 0+500x20
      - series: turnscope_cost_usd_total{job="turnscope", instance="a", service="desk", agent="x", late="false"}
        values: 0+3x20
      - series: turnscope_cost_usd_total{job="turnscope", instance="a", service="desk", agent="y", late="false"}
        values: 0+3x20
    alert_rule_test:
      - alertname: TurnscopeHighSpending
        eval_time: 14m
        exp_alerts:
          - exp_labels: { job: turnscope, service: desk, severity: critical }
            exp_annotations:
              summary: desk is spending $6.00 a minute.
              description: Set the limit in this rule above the service's usual peak.

  - name: An incident fires until it is acknowledged
    interval: 1m
    input_series:
      - series: turnscope_open_incidents{service="shop", kind="spend_burst", severity="critical", status="open", late="false"}
        values: 1 1 stale
      - series: turnscope_open_incidents{service="shop", kind="spend_burst", severity="critical", status="acknowledged", late="false"}
        values: _ _ 1 1 1
      - series: turnscope_open_incidents{service="desk", kind="cost_spike", severity="info", status="open", late="false"}
        values: 1x4
      - series: turnscope_open_incidents{service="old", kind="cost_spike", severity="critical", status="open", late="true"}
        values: 1x4
      - series: turnscope_open_incidents{service="desk", late="false"}
        values: 0x4
    alert_rule_test:
      - alertname: TurnscopeIncident
        eval_time: 1m
        exp_alerts:
          - exp_labels: { service: shop, kind: spend_burst, severity: critical }
            exp_annotations:
              summary: shop has an open spend_burst incident.
              description: "`turnscope incident list` gives its cause and its dollars."
      - { alertname: TurnscopeIncident, eval_time: 4m, exp_alerts: [] }

  - name: Shares of loops and of unpriced turns
    interval: 1m
    input_series:
      - series: turnscope_turns_total{service="shop", agent="x", late="false"}
        values: 0+10x60
      - series: turnscope_runaway_turns_total{service="shop", agent="x", late="false"}
        values: 0+1x60
      - series: turnscope_unpriced_turns_total{service="shop", agent="x", late="false"}
        values: 0+5x60
      - series: turnscope_turns_total{service="quiet", agent="x", late="false"}
        values: 0+0.1x60
      - series: turnscope_runaway_turns_total{service="quiet", agent="x", late="false"}
        values: 0+0.1x60
    alert_rule_test:
      - alertname: TurnscopeManyRunaways
        eval_time: 60m
        exp_alerts:
          - exp_labels: { service: shop, agent: x, severity: warning }
            exp_annotations:
              summary: 10% of the turns of shop / x loop.
              description: "`turnscope report --period 1h` names the tool."
      - alertname: TurnscopeUnpricedSpending
        eval_time: 60m
        exp_alerts:
          - exp_labels: { service: shop, agent: x, severity: warning }
            exp_annotations:
              summary: 50% of the turns of shop / x lack a price.
              description: "Their dollars are too low, here and in every alert. `turnscope doctor` says why."

  - name: turnscope's own faults
    interval: 1m
    input_series:
      - { series: 'up{job="turnscope-eu", instance="a"}', values: 0x10 }
      - { series: 'up{job="node", instance="a"}', values: 0x10 }
      - { series: 'turnscope_ready{instance="b"}', values: 0x10 }
      - { series: 'turnscope_ready{instance="restarted"}', values: 1x8 0 1 }
      - { series: 'turnscope_scrape_authorized{instance="b"}', values: 0x10 }
      - { series: 'turnscope_discarded_spans_total{reason="too_large"}', values: 0+1x10 }
      - { series: 'turnscope_discarded_spans_total{reason="forgotten"}', values: 0+1x10 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples:
          - { labels: '{alertname="TurnscopeDown"}', value: 1 }
          - { labels: '{alertname="TurnscopeBehind"}', value: 1 }
          - { labels: '{alertname="TurnscopeScrapeLacksToken"}', value: 1 }
          - { labels: '{alertname="TurnscopeLosingSpans"}', value: 1 }
