# Three etcd members: one leader and two followers.
apiVersion: apps.kubeblocks.io/v1
kind: Cluster
metadata:
  name: meta
spec:
  terminationPolicy: Delete
  componentSpecs:
    - name: etcd
      componentDef: etcd-3
      serviceVersion: 3.5.21
      replicas: 3
      resources:
        requests: {cpu: 100m, memory: 512Mi}
        limits: {cpu: 100m, memory: 512Mi}
      volumeClaimTemplates:
        - name: data
          spec:
            accessModes: [ReadWriteOnce]
            resources:
              requests: {storage: 20Gi}
