# Every field named "future" is invented, and must survive.
apiVersion: apps.kubeblocks.io/v1
kind: Cluster
metadata: {name: future}
future: root
spec:
  terminationPolicy: Delete
  future: {nested: [{deep: 1}]}
  backup: {future: true}
  services:
    - {name: a, future: 1, spec: {future: 2, ports: [{port: 80, future: 3}]}}
  shardings:
    - {name: shard, shards: 2, future: 1, template: {future: 2}}
  componentSpecs:
    - name: db
      future: 1
      resources: {future: 2}
      env: [{name: A, future: 3, valueFrom: {secretKeyRef: {key: k, future: 4}}}]
      volumes: [{name: v, emptyDir: {future: 5}}]
      schedulingPolicy: {affinity: {nodeAffinity: {future: 6}}}
      instances: [{name: a, ordinals: {ranges: [{start: 0, end: 1, future: 7}]}}]
      volumeClaimTemplates: [{name: data, spec: {resources: {future: 8}}}]
---
apiVersion: operations.kubeblocks.io/v1alpha1
kind: OpsRequest
metadata: {name: future}
spec:
  type: HorizontalScaling
  future: 1
  horizontalScaling:
    - {componentName: db, future: 2, scaleOut: {future: 3, newInstances: [{name: a, future: 4}]}}
---
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata: {name: future}
spec:
  future: 1
  runtime: {containers: [{name: db, future: 2}]}
  lifecycleActions: {future: {}, roleProbe: {exec: {future: 3, env: [{name: A, future: 4}]}}}
  vars: [{name: A, valueFrom: {future: {}}}]
---
apiVersion: apps.kubeblocks.io/v1
kind: ServiceDescriptor
metadata: {name: future}
spec: {serviceKind: a, serviceVersion: "1", auth: {password: {future: 1}}}
