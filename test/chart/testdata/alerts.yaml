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
  - name: Clusters, failures and sites
    interval: 1m
    input_series:
      - {series: 'opslog_clusters_needing_person{site="eu",reason="CrashLoop"}', values: 0 1 1 1 0}
      - {series: 'opslog_last_op_failure_timestamp_seconds{site="eu"}', values: _ _ 100 stale}
      - {series: 'opslog_last_op_failure_timestamp_seconds{site="us"}', values: -5000+0x30}
      - {series: 'opslog_site_state{site="new",state="SiteSilent"}', values: 1+0x30}
      - {series: 'opslog_site_state{site="us",state="SiteSilent"}', values: 1+0x30}
      - {series: 'opslog_site_last_contact_timestamp_seconds{site="us"}', values: 0+0x30}
    alert_rule_test:
      - {eval_time: 1m, alertname: OpslogClusterNeedsPerson}
      - eval_time: 2m
        alertname: OpslogClusterNeedsPerson
        exp_alerts:
          - exp_labels: {severity: warning, site: eu, reason: CrashLoop}
            exp_annotations: {summary: "A Cluster at site eu needs a person: CrashLoop. Run opslog why -A."}
      - {eval_time: 1m, alertname: OpslogRecentOpFailure}
      - eval_time: 10m
        alertname: OpslogRecentOpFailure
        exp_alerts:
          - exp_labels: {severity: warning, site: eu}
            exp_annotations: {summary: "An op at site eu has lately failed or timed out. Run opslog audit -A --phase Failed,Aborted."}
      - {eval_time: 17m, alertname: OpslogRecentOpFailure}
      - {eval_time: 14m, alertname: OpslogSiteNeverHeard}
      - eval_time: 16m
        alertname: OpslogSiteNeverHeard
        exp_alerts:
          - exp_labels: {severity: warning, site: new}
            exp_annotations: {summary: "Site new is enrolled, and the hub has never heard from it."}
      - {eval_time: 14m, alertname: OpslogAbsent}
      - eval_time: 16m
        alertname: OpslogAbsent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Prometheus has no metrics of any opslog engine or hub."}
  - name: engines that are gone, down or only replaced
    interval: 1m
    input_series:
      - {series: 'opslog_ready{job="gone",instance="a"}', values: 1 1 stale}
      - {series: 'opslog_ready{job="pair",instance="b"}', values: 1 1 stale}
      - {series: 'up{job="pair",instance="b"}', values: 1 1 0+0x30}
      - {series: 'opslog_ready{job="pair",instance="c"}', values: 1+0x30}
      - {series: 'opslog_ready{job="replaced",instance="d"}', values: 1 1 stale}
      - {series: 'opslog_ready{job="replaced",instance="e"}', values: _ _ _ 1+0x30}
      - {series: 'up{job="other",instance="f"}', values: 0+0x30}
      - {series: 'opslog_ready{job="all-pods",namespace="opslog",pod="opslog-0"}', values: 1+0x30}
      - {series: 'up{job="all-pods",namespace="shop",pod="web-0"}', values: 0+0x30}
    alert_rule_test:
      - {eval_time: 6m, alertname: OpslogDown}
      - eval_time: 20m
        alertname: OpslogDown
        exp_alerts:
          - exp_labels: {severity: critical, job: gone}
            exp_annotations: {summary: "An opslog engine or hub of the job gone is down, or cannot be scraped."}
          - exp_labels: {severity: critical, job: pair}
            exp_annotations: {summary: "An opslog engine or hub of the job pair is down, or cannot be scraped."}
      - {eval_time: 20m, alertname: OpslogAbsent}
  - name: notifications
    interval: 1m
    input_series:
      - {series: 'opslog_notifications_total{job="a",receiver="slack-1",result="failed"}', values: 0+1x30}
      - {series: 'opslog_notifications_total{job="a",receiver="slack-2",result="failed"}', values: 0 4+0x30}
      - {series: 'opslog_notifications_total{job="a",receiver="slack-2",result="dropped"}', values: 0 1+0x30}
      - {series: 'opslog_notifications_total{job="a",receiver="slack-3",result="sent"}', values: 0+1x30}
    alert_rule_test:
      - eval_time: 12m
        alertname: OpslogNotificationsFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: a, receiver: slack-1}
            exp_annotations: {summary: "opslog cannot post to the receiver slack-1. Its output gives the error."}
      - eval_time: 2m
        alertname: OpslogNotificationsDropped
        exp_alerts:
          - exp_labels: {severity: warning, job: a, receiver: slack-2}
            exp_annotations: {summary: "opslog has given up on a message to the receiver slack-2. Run opslog why -A."}
      - {eval_time: 20m, alertname: OpslogNotificationsDropped}
  - name: volumes
    interval: 1m
    input_series:
      - {series: 'opslog_volume_free_bytes{instance="low"}', values: 50+0x30}
      - {series: 'opslog_volume_size_bytes{instance="low"}', values: 1000+0x30}
      - {series: 'opslog_volume_free_bytes{instance="falling"}', values: 320-1x30}
      - {series: 'opslog_volume_size_bytes{instance="falling"}', values: 1000+0x30}
      - {series: 'opslog_volume_free_bytes{instance="steady"}', values: 300+0x30}
      - {series: 'opslog_volume_size_bytes{instance="steady"}', values: 1000+0x30}
      - {series: 'kubelet_volume_stats_available_bytes{namespace="shop",persistentvolumeclaim="full"}', values: 5+0x30}
      - {series: 'kubelet_volume_stats_capacity_bytes{namespace="shop",persistentvolumeclaim="full"}', values: 100+0x30}
      - {series: 'kube_pod_spec_volumes_persistentvolumeclaims_info{namespace="shop",pod="full-0",persistentvolumeclaim="full"}', values: 1+0x30}
      - {series: 'kube_pod_owner{namespace="shop",pod="full-0",owner_kind="InstanceSet"}', values: 1+0x30}
      - {series: 'kubelet_volume_stats_available_bytes{namespace="shop",persistentvolumeclaim="roomy"}', values: 50+0x30}
      - {series: 'kubelet_volume_stats_capacity_bytes{namespace="shop",persistentvolumeclaim="roomy"}', values: 100+0x30}
      - {series: 'kube_pod_spec_volumes_persistentvolumeclaims_info{namespace="shop",pod="roomy-0",persistentvolumeclaim="roomy"}', values: 1+0x30}
      - {series: 'kube_pod_owner{namespace="shop",pod="roomy-0",owner_kind="Cluster"}', values: 1+0x30}
      - {series: 'kubelet_volume_stats_available_bytes{namespace="shop",persistentvolumeclaim="web"}', values: 5+0x30}
      - {series: 'kubelet_volume_stats_capacity_bytes{namespace="shop",persistentvolumeclaim="web"}', values: 100+0x30}
      - {series: 'kube_pod_spec_volumes_persistentvolumeclaims_info{namespace="shop",pod="web-0",persistentvolumeclaim="web"}', values: 1+0x30}
      - {series: 'kube_pod_owner{namespace="shop",pod="web-0",owner_kind="StatefulSet"}', values: 1+0x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: OpslogVolumeFilling
        exp_alerts:
          - exp_labels: {severity: warning, instance: low}
            exp_annotations: {summary: "The data volume of opslog at low has 5% free. A full one stops every op."}
          - exp_labels: {severity: warning, instance: falling}
            exp_annotations: {summary: "The data volume of opslog at falling has 30% free. A full one stops every op."}
      - eval_time: 6m
        alertname: OpslogDatabaseVolumeFilling
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, persistentvolumeclaim: full}
            exp_annotations: {summary: "The claim shop/full has 5% free. Run opslog cluster volume-expand."}
