# Prometheus alert rules for mcp_auth. Check them with: promtool check rules alerts.yml
groups:
  - name: mcp_auth
    rules:
      # After a failed reload, the admin API's /metrics lacks every series below.
      - alert: CaddyReloadFailed
        expr: caddy_config_last_reload_successful == 0
        labels:
          severity: warning
        annotations:
          summary: "Caddy refused a config. Mend it, and run caddy reload --force."

      - alert: MCPCallLogLosingLines
        expr: increase(caddy_mcp_log_write_failures_total[10m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "The call log of {{ $labels.service }} is not being written."

      - alert: MCPSignInUnavailable
        expr: sum by (service) (rate(caddy_mcp_refusals_total{reason=~"jwks|introspection|frappe.*|storage"}[5m])) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.service }} answers 503. Caddy's log says why."

      # Old keys keep working, so nothing else shows this until the issuer rotates them.
      - alert: MCPKeysStale
        expr: caddy_mcp_key_age_seconds > 3600
        labels:
          severity: warning
        annotations:
          summary: "The keys of {{ $labels.issuer }} could not be fetched for an hour."

      - alert: MCPUpstreamFailing
        expr: |
          sum by (service) (rate(caddy_mcp_calls_total{outcome="http_error"}[5m]))
            / sum by (service) (rate(caddy_mcp_calls_total[5m])) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Over 5% of the calls to {{ $labels.service }} get no proper answer."

      - alert: MCPInstancesDisagreeOnKey
        expr: sum by (service) (rate(caddy_mcp_refusals_total{reason="session_key"}[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Sessions of {{ $labels.service }} were made under another key. Do all instances share one?"

      - alert: MCPQueryTokenInUse
        expr: increase(caddy_mcp_query_token_requests_total[1d]) > 0
        labels:
          severity: info
        annotations:
          summary: "The token {{ $labels.token }} is still sent in URLs."
