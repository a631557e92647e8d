# The least that has roles. It has no switchover, so that all contenders do the same work.
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata:
  name: bench-1.0.0
  annotations:
    kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1
spec:
  serviceVersion: 1.0.0
  updateStrategy: Serial
  roles:
    - {name: leader, updatePriority: 2, participatesInQuorum: true}
    - {name: follower, updatePriority: 1, participatesInQuorum: true}
  runtime:
    containers:
      - name: db
        image: db:1.0.0
        volumeMounts:
          - {name: data, mountPath: /data}
  lifecycleActions:
    roleProbe:
      exec:
        command: [role]
