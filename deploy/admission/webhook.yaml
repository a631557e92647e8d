# Sends ops and edits to `opslog run --webhook-listen`, which stamps the authenticated user on them.
# Set clientConfig to your engine's Service, and to the authority of its certificate.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: opslog-stamp
webhooks:
  - name: stamp.opslog.io
    admissionReviewVersions: [v1]
    sideEffects: None
    # A stopped engine must never block a database's operations. The write is then unverified.
    failurePolicy: Ignore
    timeoutSeconds: 2
    # A seal covers the spec, which a later webhook may change.
    reinvocationPolicy: IfNeeded
    clientConfig:
      service: {namespace: opslog, name: opslog-webhook, path: /stamp, port: 443}
    # No subresource is named, so status updates never come here.
    rules:
      - apiGroups: [operations.kubeblocks.io]
        apiVersions: [v1alpha1]
        resources: [opsrequests]
        operations: [CREATE, UPDATE]
      - apiGroups: [apps.kubeblocks.io]
        apiVersions: [v1]
        resources: [clusters, componentdefinitions, componentversions, clusterdefinitions, shardingdefinitions]
        operations: [CREATE, UPDATE]
      - apiGroups: [parameters.kubeblocks.io, dataprotection.kubeblocks.io]
        apiVersions: [v1alpha1]
        resources: [parameters, backups]
        operations: [CREATE, UPDATE]
      - apiGroups: [opslog.io]
        apiVersions: [v1]
        resources: [opsrollouts]
        operations: [CREATE, UPDATE]
