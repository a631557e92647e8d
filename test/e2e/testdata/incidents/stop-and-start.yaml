# A Start never made the pod. It was taken for a scale-out from zero, and the one replica had no other to copy from.
# The report's definition copied with dataDump and dataLoad, as in TestStockIncidents. This one copies as it joins.
apiVersion: apps.kubeblocks.io/v1
kind: Cluster
metadata: {name: ledger}
spec:
  terminationPolicy: Delete
  componentSpecs:
    - name: mysql
      componentDef: mysql
      replicas: 1
      resources:
        limits: {cpu: 500m, memory: 0.5Gi}
        requests: {cpu: 500m, memory: 0.5Gi}
      volumeClaimTemplates:
        - name: data
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}
