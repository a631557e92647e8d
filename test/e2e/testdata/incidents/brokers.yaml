# The highest of three brokers did not come back online. The brokers have no roles, two claims each,
# a topology, a Service of the Cluster's, and a ZooKeeper outside.
apiVersion: apps.kubeblocks.io/v1
kind: ServiceDescriptor
metadata: {name: coordinator}
spec:
  serviceKind: zookeeper
  serviceVersion: 3.9.2
  endpoint: {value: "zk-a:2181,zk-b:2181,zk-c:2181"}
  port: {value: "2181"}
---
apiVersion: apps.kubeblocks.io/v1
kind: Cluster
metadata: {name: clicks-2}
spec:
  clusterDef: kafka
  topology: kafka2-external-zk
  terminationPolicy: Delete
  componentSpecs:
    - name: kafka-broker
      componentDef: kafka27-broker
      replicas: 3
      tls: false
      env: [{name: KB_KAFKA_ZK_SUB_PATH, value: clicks}]
      serviceRefs: [{name: kafkaZookeeper, serviceDescriptor: coordinator}]
      resources:
        limits: {cpu: "0.25", memory: 1.5Gi}
        requests: {cpu: "0.25", memory: 1.5Gi}
      volumeClaimTemplates:
        - name: data
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 4Gi}}}
        - name: metadata
          spec: {storageClassName: null, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  services:
    - name: producers
      serviceName: producers
      componentSelector: kafka-broker
      spec: {ports: [{name: clients, port: 9092}]}
