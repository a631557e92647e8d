# Where the brokers below find ZooKeeper.
apiVersion: apps.kubeblocks.io/v1
kind: ServiceDescriptor
metadata:
  name: queue-zookeeper
spec:
  serviceKind: zookeeper
  serviceVersion: 3.8.4
  endpoint:
    value: zookeeper:2181
---
# Three Kafka brokers.
apiVersion: apps.kubeblocks.io/v1
kind: Cluster
metadata:
  name: queue
spec:
  terminationPolicy: Delete
  clusterDef: kafka
  topology: kafka2-external-zk
  componentSpecs:
    - name: kafka-broker
      serviceVersion: 3.8.1
      replicas: 3
      serviceRefs:
        - name: kafkaZookeeper
          serviceDescriptor: queue-zookeeper
      resources:
        requests: {cpu: 100m, memory: 2Gi}
        limits: {cpu: 100m, memory: 2Gi}
      volumeClaimTemplates:
        - name: data
          spec:
            accessModes: [ReadWriteOnce]
            resources:
              requests: {storage: 20Gi}
