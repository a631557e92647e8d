apiVersion: apps.kubeblocks.io/v1
kind: Cluster
metadata: {name: c, labels: {team: a}}
spec:
  terminationPolicy: Delete
  componentSpecs:
    - name: db
      componentDef: mongodb
      serviceVersion: 7.0.22
      replicas: 4
      offlineInstances: [c-db-1]
      resources:
        requests: {cpu: 100m, memory: 0.6Gi}
        limits: {cpu: 200m, memory: 1Gi}
      instances:
        - name: big
          resources: {limits: {memory: 4Gi}}
          volumeClaimTemplates: [{name: scratch}]
      volumeClaimTemplates:
        - {name: data, spec: {resources: {requests: {storage: 20Gi}}}}
    - name: kept
      componentDef: kafka27-broker
      replicas: 2
      resources:
        requests: {memory: 2Gi}
        limits: {memory: 1Gi, ephemeral-storage: 1Gi}
      persistentVolumeClaimRetentionPolicy: {whenScaled: Retain}
      volumeClaimTemplates: [{name: data}]
  shardings:
    - name: shard
      shards: 1
      template: {replicas: 2, volumeClaimTemplates: [{name: data}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: c-db-0
  labels:
    app.kubernetes.io/instance: c
    app.kubernetes.io/managed-by: kubeblocks
    apps.kubeblocks.io/component-name: db
    kubeblocks.io/role: primary
spec:
  nodeName: n1
  containers:
    - {name: db, image: db, resources: {limits: {cpu: 100m, memory: 0.6Gi}}}
    - {name: sidecar, image: db, resources: {limits: {cpu: 50m}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: c-db-2
  labels:
    app.kubernetes.io/instance: c
    app.kubernetes.io/managed-by: kubeblocks
    apps.kubeblocks.io/component-name: db
    kubeblocks.io/role: secondary
spec: {containers: [{name: db, image: db}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: c-shard-abc-0
  labels:
    app.kubernetes.io/instance: c
    app.kubernetes.io/managed-by: kubeblocks
    apps.kubeblocks.io/component-name: shard-abc
    apps.kubeblocks.io/sharding-name: shard
spec: {containers: [{name: db, image: db}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: backup-job-x
  labels: {app.kubernetes.io/instance: c, app.kubernetes.io/managed-by: kubeblocks}
spec: {containers: [{name: db, image: db}]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data-c-shard-abc-0
  labels:
    app.kubernetes.io/instance: c
    app.kubernetes.io/managed-by: kubeblocks
    apps.kubeblocks.io/component-name: shard-abc
    apps.kubeblocks.io/sharding-name: shard
    apps.kubeblocks.io/vct-name: data
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}
---
apiVersion: v1
kind: Service
metadata:
  name: c-db
  labels: {app.kubernetes.io/instance: c, app.kubernetes.io/managed-by: kubeblocks}
spec: {ports: [{port: 27017}]}
