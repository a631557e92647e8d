# One MySQL server.
apiVersion: apps.kubeblocks.io/v1
kind: Cluster
metadata:
  name: orders
spec:
  terminationPolicy: Delete
  componentSpecs:
    - name: mysql
      componentDef: mysql
      serviceVersion: 8.0.43
      replicas: 1
      resources:
        requests: {cpu: 500m, memory: 1Gi}
        limits: {cpu: 500m, memory: 1Gi}
      volumeClaimTemplates:
        - name: data
          spec:
            accessModes: [ReadWriteOnce]
            resources:
              requests: {storage: 20Gi}
