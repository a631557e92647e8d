# After vscale.yaml, the first new pod fits no node.
kind: Pod
metadata: {name: meta-etcd-2}
gone: true
---
kind: Pod
metadata: {name: meta-etcd-2}
spec: {containers: [{name: etcd, image: "etcd:3.5", resources: {limits: {cpu: 200m}}}]}
status:
  phase: Pending
  conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: "0/3 nodes are available: 3 Insufficient cpu.", lastTransitionTime: NOW}]
