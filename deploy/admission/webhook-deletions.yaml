# Tells `opslog run --webhook-listen` who deletes or evicts a part of a database. It refuses nothing.
# Set each clientConfig to your engine's Service, and to the authority of its certificate.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: opslog-deletions
webhooks:
  - name: resources.deletions.opslog.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    # A stopped engine must never block a deletion. Its author is then unknown.
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service: {namespace: opslog, name: opslog-webhook, path: /deletions, port: 443}
    rules:
      - apiGroups: [operations.kubeblocks.io]
        apiVersions: [v1alpha1]
        resources: [opsrequests]
        operations: [DELETE]
      - apiGroups: [apps.kubeblocks.io]
        apiVersions: [v1]
        resources: [clusters, componentdefinitions, componentversions, clusterdefinitions, shardingdefinitions]
        operations: [DELETE]
      - apiGroups: [dataprotection.kubeblocks.io]
        apiVersions: [v1alpha1]
        resources: [backups]
        operations: [DELETE]
      - apiGroups: [opslog.io]
        apiVersions: [v1]
        resources: [opsrollouts]
        operations: [DELETE]
  - name: members.deletions.opslog.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service: {namespace: opslog, name: opslog-webhook, path: /deletions, port: 443}
    objectSelector:
      matchLabels: {app.kubernetes.io/managed-by: kubeblocks}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods, persistentvolumeclaims]
        operations: [DELETE]
  - name: evictions.deletions.opslog.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service: {namespace: opslog, name: opslog-webhook, path: /deletions, port: 443}
    # An eviction does not show its pod's labels. A database's pod ends in its ordinal, and few others do.
    matchConditions:
      - {name: has-an-ordinal, expression: "request.name.matches('-[0-9]+$')"}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods/eviction]
        operations: [CREATE]
