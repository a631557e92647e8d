apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata: {name: NAME}
spec:
  serviceVersion: 1.0.0
  podManagementPolicy: Parallel
  tls: {volumeName: tls, mountPath: /etc/tls, caFile: ca.pem, certFile: cert.pem, keyFile: key.pem}
  systemAccounts:
    - {name: admin, initAccount: true}
    - {name: app_user, statement: {create: CREATE, update: ALTER, delete: DROP}}
    - {name: backup, statement: {create: CREATE}}
  vars:
    - {name: APP_PASSWORD, valueFrom: {credentialVarRef: {name: app_user, password: Optional, optional: true}}}
  runtime:
    initContainers: [{name: prepare, image: "kv:1.0.0"}]
    containers: [{name: kv, image: "kv:1.0.0"}, {name: metrics, image: "kv:1.0.0"}]
  lifecycleActions:
    accountProvision: {exec: {command: [kv, account]}}
