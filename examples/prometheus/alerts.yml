# Alert rules for `turnscope serve`. docs/monitoring.md describes the series.
#
# They expect one job for each store, with a name that begins with "turnscope". The servers of one
# store give the same totals, so those are joined with `max`, and only then summed.
groups:
  - name: turnscope-agents
    rules:
      - record: agent:turnscope_cost_usd:rate5m
        expr: max by (job, service, environment, agent) (rate(turnscope_cost_usd_total{late="false"}[5m]))
      - record: agent:turnscope_turns:rate1h
        expr: max by (job, service, environment, agent) (rate(turnscope_turns_total{late="false"}[1h]))

      # It ends when someone acknowledges, mutes or resolves the incident. The minute bridges a restart.
      - alert: TurnscopeIncident
        expr: >-
          max by (job, service, environment, agent, kind, severity)
          (last_over_time(turnscope_open_incidents{status="open", late="false", severity=~"warning|critical"}[1m])) > 0
        annotations:
          summary: "{{ $labels.service }} has an open {{ $labels.kind }} incident."
          description: "`turnscope incident list` gives its cause and its dollars."

      - alert: TurnscopeHighSpending
        expr: 60 * sum by (job, service, environment) (agent:turnscope_cost_usd:rate5m) > 5
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.service }} is spending ${{ $value | printf "%.2f" }} a minute.'
          description: "Set the limit in this rule above the service's usual peak."

      - alert: TurnscopeManyRunaways
        expr: >-
          max by (job, service, environment, agent) (rate(turnscope_runaway_turns_total{late="false"}[1h]))
          / (agent:turnscope_turns:rate1h > 20 / 3600) > 0.05
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the turns of {{ $labels.service }} / {{ $labels.agent }} loop."
          description: "`turnscope report --period 1h` names the tool."

      - alert: TurnscopeUnpricedSpending
        expr: >-
          max by (job, service, environment, agent) (rate(turnscope_unpriced_turns_total{late="false"}[1h]))
          / agent:turnscope_turns:rate1h > 0.05
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the turns of {{ $labels.service }} / {{ $labels.agent }} lack a price."
          description: "Their dollars are too low, here and in every alert. `turnscope doctor` says why."

  - name: turnscope-itself
    rules:
      - alert: TurnscopeDown
        expr: up{job=~"turnscope.*"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "turnscope serve on {{ $labels.instance }} does not answer."
          description: "It takes no spans, and announces no incidents."

      - alert: TurnscopeBehind
        expr: turnscope_ready == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "turnscope serve on {{ $labels.instance }} is behind, or cannot write."
          description: "Incidents may be late or missing. Its /healthz lists the problems."

      - alert: TurnscopeScrapeLacksToken
        expr: turnscope_scrape_authorized == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The scrape of {{ $labels.instance }} lacks the token, so no rule about agents can fire."
          description: "Set authorization.credentials_file in the scrape's configuration."

      - alert: TurnscopeLosingSpans
        expr: >-
          max by (job, reason)
          (increase(turnscope_discarded_spans_total{reason!~"forgotten|expired"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "turnscope is setting spans aside as {{ $labels.reason }}."
          description: "Its totals lack them. `turnscope doctor` lists the files."
