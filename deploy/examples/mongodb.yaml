# A MongoDB replica set of three.
apiVersion: apps.kubeblocks.io/v1
kind: Cluster
metadata:
  name: docs
spec:
  terminationPolicy: Delete
  componentSpecs:
    - name: mongodb
      componentDef: mongodb
      serviceVersion: 7.0.22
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
