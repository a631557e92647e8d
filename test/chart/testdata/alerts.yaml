rule_files: [../../../deploy/chart/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'opslog_ops_needing_person{site="eu",reason="NoRole"}', values: 0 0 1 1 1 0}
      - {series: 'opslog_site_last_contact_timestamp_seconds{site="eu"}', values: 0+60x10}
      - {series: 'opslog_site_last_contact_timestamp_seconds{site="us"}', values: 0+0x10}
      - {series: 'opslog_site_last_contact_timestamp_seconds{site="old"}', values: 0+0x10}
      - {series: 'opslog_site_state{site="old",state="Revoked"}', values: 1+0x10}
      - {series: 'opslog_site_last_contact_timestamp_seconds{site="eu.1"}', values: 0+0x10}
      - {series: 'opslog_site_state{site="eu.1",state="SetAside"}', values: 1+0x10}
      - {series: 'opslog_yielded{instance="b"}', values: 1+0x10}
      - {series: 'opslog_site_state{site="eu",state="Alarm"}', values: 1+0x10}
      - {series: 'opslog_ready{instance="a"}', values: 1 0+0x10}
    alert_rule_test:
      - eval_time: 2m
        alertname: OpslogYielded
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: "opslog at b runs no op, since KubeBlocks' ops controller is on."}
      - {eval_time: 2m, alertname: OpslogOpNeedsPerson}
      - eval_time: 3m
        alertname: OpslogOpNeedsPerson
        exp_alerts:
          - exp_labels: {severity: warning, site: eu, reason: NoRole}
            exp_annotations: {summary: "An op at site eu is stuck: NoRole. Run opslog why -A."}
      - {eval_time: 5m, alertname: OpslogOpNeedsPerson}
      - {eval_time: 2m, alertname: OpslogSiteSilent}
      - eval_time: 5m
        alertname: OpslogSiteSilent
        exp_alerts:
          - exp_labels: {severity: warning, site: us}
            exp_annotations: {summary: The hub has not heard from site us for over two minutes.}
      - eval_time: 1m
        alertname: OpslogSiteAlarm
        exp_alerts:
          - exp_labels: {severity: critical, site: eu}
            exp_annotations: {summary: The log of site eu no longer continues the hub's copy. Run opslog hub sites.}
      - {eval_time: 4m, alertname: OpslogNotReady}
      - eval_time: 7m
        alertname: OpslogNotReady
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: opslog at a records and runs nothing. Its /readyz gives the cause.}
