groups:
  - name: opslog
    rules:
      - alert: OpslogOpNeedsPerson
        expr: max by (site, reason) (opslog_ops_needing_person) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "An op at site {{ $labels.site }} is stuck: {{ $labels.reason }}. Run opslog why -A."
      - alert: OpslogSiteSilent
        expr: time() - max by (site) (opslog_site_last_contact_timestamp_seconds unless on (site) opslog_site_state{state=~"Revoked|SetAside"}) > 120
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The hub has not heard from site {{ $labels.site }} for over two minutes."
      - alert: OpslogSiteAlarm
        expr: max by (site) (opslog_site_state{state="Alarm"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "The log of site {{ $labels.site }} no longer continues the hub's copy. Run opslog hub sites."
      - alert: OpslogYielded
        expr: opslog_yielded > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "opslog at {{ $labels.instance }} runs no op, since KubeBlocks' ops controller is on."
      - alert: OpslogNotReady
        expr: opslog_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "opslog at {{ $labels.instance }} records and runs nothing. Its /readyz gives the cause."
