# The definitions of the standard cluster. No image or command here exists.
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata: {name: db}
spec:
  serviceVersion: 1.0.0
  roles:
    - {name: leader, updatePriority: 2}
    - {name: follower, updatePriority: 1}
  services:
    - name: write
      roleSelector: leader
      spec: {ports: [{name: db, port: 5000}]}
    - name: member
      serviceName: member
      podService: true
      disableAutoProvision: true
      spec: {ports: [{name: db, port: 5000}]}
  runtime:
    containers: [{name: db, image: "db:1.0.0"}]
  lifecycleActions:
    roleProbe: {exec: {command: [role]}}
    switchover: {exec: {command: [switchover]}}
    memberJoin: {exec: {command: [join]}}
    memberLeave: {exec: {command: [leave]}}
---
apiVersion: apps.kubeblocks.io/v1
kind: ComponentVersion
metadata: {name: db}
spec:
  compatibilityRules: [{compDefs: [db], releases: [1.0.0, 1.1.0, 1.1.1]}]
  releases:
    - {name: 1.0.0, serviceVersion: 1.0.0, images: {db: "db:1.0.0"}}
    - {name: 1.1.0, serviceVersion: 1.1.0, images: {db: "db:1.1.0"}}
    - {name: 1.1.1, serviceVersion: 1.1.1, images: {db: "db:1.1.1"}}
---
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata: {name: proxy}
spec:
  serviceVersion: 1.0.0
  podManagementPolicy: Parallel
  runtime:
    containers: [{name: proxy, image: "proxy:1.0.0"}]
---
apiVersion: apps.kubeblocks.io/v1
kind: ShardingDefinition
metadata: {name: db-shards}
spec:
  template: {compDef: db}
  updateStrategy: Serial
  shardsLimit: {minShards: 1, maxShards: 8}
  lifecycleActions:
    shardAdd: {exec: {command: [add]}}
    shardRemove: {exec: {command: [drain]}}
