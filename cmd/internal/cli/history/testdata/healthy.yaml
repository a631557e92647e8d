# A made-up three-member Cluster at rest, with the fields of KubeBlocks' objects that opslog reads.
apiVersion: apps.kubeblocks.io/v1
kind: Cluster
metadata: {name: meta, generation: 1}
spec:
  terminationPolicy: Delete
  componentSpecs:
    - {name: etcd, componentDef: etcd, replicas: 3, resources: {limits: {cpu: 100m}}, volumeClaimTemplates: [{name: data}]}
status: {phase: Running, observedGeneration: 1, components: {etcd: {phase: Running}}}
---
apiVersion: apps.kubeblocks.io/v1
kind: Component
metadata: {name: meta-etcd, generation: 1, annotations: {kubeblocks.io/generation: "1"}}
spec: {replicas: 3}
status: {phase: Running, observedGeneration: 1}
---
apiVersion: workloads.kubeblocks.io/v1
kind: InstanceSet
metadata: {name: meta-etcd, generation: 1, annotations: {kubeblocks.io/generation: "1"}}
spec: {replicas: 3, roles: [{name: follower, updatePriority: 1}, {name: leader, updatePriority: 2}]}
status: {observedGeneration: 1}
---
kind: Pod
metadata: {name: meta-etcd-0, labels: {kubeblocks.io/role: leader}}
spec: {nodeName: node-a, containers: [{name: etcd, image: "etcd:3.5", resources: {limits: {cpu: 100m}}}]}
status: {phase: Running, conditions: [{type: Ready, status: "True", lastTransitionTime: NOW}]}
---
kind: Pod
metadata: {name: meta-etcd-1, labels: {kubeblocks.io/role: follower}}
spec: {nodeName: node-b, containers: [{name: etcd, image: "etcd:3.5", resources: {limits: {cpu: 100m}}}]}
status: {phase: Running, conditions: [{type: Ready, status: "True", lastTransitionTime: NOW}]}
---
kind: Pod
metadata: {name: meta-etcd-2, labels: {kubeblocks.io/role: follower}}
spec: {nodeName: node-c, containers: [{name: etcd, image: "etcd:3.5", resources: {limits: {cpu: 100m}}}]}
status: {phase: Running, conditions: [{type: Ready, status: "True", lastTransitionTime: NOW}]}
---
kind: PersistentVolumeClaim
metadata: {name: data-meta-etcd-2, labels: {apps.kubeblocks.io/vct-name: data}}
spec: {resources: {requests: {storage: 20Gi}}}
status: {phase: Bound, capacity: {storage: 20Gi}}
