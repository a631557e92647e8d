groups:
  - name: opslog
    rules:
      - alert: OpslogOpNeedsPerson
        expr: max by (site, reason) (opslog_ops_needing_person) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "An op at site {{ $labels.site }} is stuck: {{ $labels.reason }}. Run opslog why -A."
      - alert: OpslogClusterNeedsPerson
        expr: max by (site, reason) (opslog_clusters_needing_person) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A Cluster at site {{ $labels.site }} needs a person: {{ $labels.reason }}. Run opslog why -A."
      - alert: OpslogRecentOpFailure
        expr: time() - max by (site) (max_over_time(opslog_last_op_failure_timestamp_seconds[15m])) < 900
        labels: {severity: warning}
        annotations:
          summary: "An op at site {{ $labels.site }} has lately failed or timed out. Run opslog audit -A --phase Failed,Aborted."
      - alert: OpslogSiteSilent
        expr: time() - max by (site) (opslog_site_last_contact_timestamp_seconds unless on (site) opslog_site_state{state=~"Revoked|SetAside"}) > 120
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The hub has not heard from site {{ $labels.site }} for over two minutes."
      - alert: OpslogSiteNeverHeard
        expr: max by (site) (opslog_site_state{state="SiteSilent"}) unless on (site) opslog_site_last_contact_timestamp_seconds
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Site {{ $labels.site }} is enrolled, and the hub has never heard from it."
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
      # The job's name is not known here, so a job is one of ours if it lately had opslog_ready.
      # Its pods may be gone, or only one be down. It may also scrape the pods of others.
      - alert: OpslogDown
        expr: |
          (group by (job) (last_over_time(opslog_ready[1d])) unless group by (job) (opslog_ready))
          or group by (job) (up == 0 and on (job, namespace, pod) last_over_time(opslog_ready[1d]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "An opslog engine or hub of the job {{ $labels.job }} is down, or cannot be scraped."
      - alert: OpslogAbsent
        expr: absent_over_time(opslog_ready[1d])
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus has no metrics of any opslog engine or hub."
      - alert: OpslogNotificationsFailing
        expr: sum by (job, receiver) (increase(opslog_notifications_total{result="failed"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "opslog cannot post to the receiver {{ $labels.receiver }}. Its output gives the error."
      - alert: OpslogNotificationsDropped
        expr: sum by (job, receiver) (increase(opslog_notifications_total{result="dropped"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "opslog has given up on a message to the receiver {{ $labels.receiver }}. Run opslog why -A."
      - alert: OpslogVolumeFilling
        expr: |
          opslog_volume_free_bytes / opslog_volume_size_bytes < 0.1
          or (opslog_volume_free_bytes / opslog_volume_size_bytes < 0.4 and predict_linear(opslog_volume_free_bytes[6h], 86400) < 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The data volume of opslog at {{ $labels.instance }} has {{ $value | humanizePercentage }} free. A full one stops every op."
      # This takes the kubelets' metrics and kube-state-metrics.
      # A database's pod is owned by an InstanceSet, or in standalone mode by its Cluster.
      - alert: OpslogDatabaseVolumeFilling
        expr: |
          min by (namespace, persistentvolumeclaim) (kubelet_volume_stats_available_bytes / kubelet_volume_stats_capacity_bytes) < 0.1
          and on (namespace, persistentvolumeclaim)
          (kube_pod_spec_volumes_persistentvolumeclaims_info and on (namespace, pod) kube_pod_owner{owner_kind=~"InstanceSet|Cluster"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The claim {{ $labels.namespace }}/{{ $labels.persistentvolumeclaim }} has {{ $value | humanizePercentage }} free. Run opslog cluster volume-expand."
