# A database for the simulated node, which runs none of these commands.
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata:
  name: demo
  annotations: {kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1}
spec:
  serviceKind: demo
  serviceVersion: 1.0.0
  updateStrategy: Serial
  podManagementPolicy: Parallel
  replicasLimit: {minReplicas: 1, maxReplicas: 9}
  roles:
    - {name: leader, updatePriority: 2, participatesInQuorum: true}
    - {name: follower, updatePriority: 1, participatesInQuorum: true}
  services:
    - name: client
      spec:
        ports: [{name: client, port: 7000, targetPort: client}]
  runtime:
    containers:
      - name: db
        image: demo:1.0.0
        ports: [{name: client, containerPort: 7000}]
        volumeMounts: [{name: data, mountPath: /data}]
  lifecycleActions:
    roleProbe: {exec: {command: [role]}}
    switchover: {exec: {command: [switchover]}}
    memberJoin: {exec: {command: [join]}}
    memberLeave: {exec: {command: [leave]}}
---
apiVersion: apps.kubeblocks.io/v1
kind: ComponentVersion
metadata:
  name: demo
  annotations: {kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1}
spec:
  compatibilityRules: [{compDefs: [demo], releases: [1.0.0, 1.1.0]}]
  releases:
    - {name: 1.0.0, serviceVersion: 1.0.0, images: {db: "demo:1.0.0"}}
    - {name: 1.1.0, serviceVersion: 1.1.0, images: {db: "demo:1.1.0"}}
