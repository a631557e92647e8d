# KubeBlocks starts a vertical scaling of healthy.yaml, and every controller takes in the edit.
apiVersion: operations.kubeblocks.io/v1alpha1
kind: OpsRequest
metadata: {name: grow}
spec: {type: VerticalScaling, clusterName: meta, verticalScaling: [{componentName: etcd, limits: {cpu: 200m}}]}
---
kind: Cluster
metadata: {name: meta, generation: 2}
spec:
  componentSpecs:
    - {name: etcd, componentDef: etcd, replicas: 3, resources: {limits: {cpu: 200m}}, volumeClaimTemplates: [{name: data}]}
status: {phase: Updating, observedGeneration: 2, components: {etcd: {phase: Updating}}}
---
kind: OpsRequest
metadata: {name: grow}
status: {phase: Running, progress: 0/3, clusterGeneration: 2, startTimestamp: NOW, lastConfiguration: {components: {etcd: {limits: {cpu: 100m}}}}}
---
kind: Component
metadata: {name: meta-etcd, generation: 2, annotations: {kubeblocks.io/generation: "2"}}
status: {phase: Updating, observedGeneration: 2}
---
kind: InstanceSet
metadata: {name: meta-etcd, generation: 2, annotations: {kubeblocks.io/generation: "2"}}
status: {observedGeneration: 2}
