# A vscale stayed at 0/3. It took a definition with a switchover action, which every pod's update tried to call.
# As in the report, the definition is named in full, the version is left open, and memory is a fraction of a Gi.
apiVersion: apps.kubeblocks.io/v1
kind: Cluster
metadata: {name: registry}
spec:
  terminationPolicy: WipeOut
  componentSpecs:
    - name: store
      componentDef: etcd-3-1.0.0-alpha.0
      replicas: 3
      tls: false
      resources:
        limits: {cpu: 100m, memory: 0.5Gi}
        requests: {cpu: 100m, memory: 0.5Gi}
      volumeClaimTemplates:
        - name: data
          spec: {storageClassName: null, accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}
