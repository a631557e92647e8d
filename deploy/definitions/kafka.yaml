# Kafka brokers that use an outside ZooKeeper, on the project's own image. This
# has run only on the simulated node: its commands have not been run on the real
# database. Traffic is neither encrypted nor authenticated.
#
# The names are those that existing manifests use. The versions are 3.x, because
# the project publishes no image of Kafka 2.7.
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata:
  name: kafka27-broker
  annotations:
    kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1
spec:
  serviceKind: kafka
  serviceVersion: 3.9.1
  updateStrategy: Serial
  podManagementPolicy: Parallel
  serviceRefDeclarations:
    - name: kafkaZookeeper
      serviceRefDeclarationSpecs:
        - {serviceKind: zookeeper, serviceVersion: '^3\.'}
  services:
    - name: broker
      spec:
        ports:
          - {name: kafka-client, port: 9092, targetPort: kafka-client}
  vars:
    - name: CLUSTER_NAME
      valueFrom: {clusterVarRef: {clusterName: Required}}
    - name: ZOOKEEPER_ENDPOINT
      valueFrom: {serviceRefVarRef: {name: kafkaZookeeper, endpoint: Required}}
  runtime:
    securityContext: {fsGroup: 1000}
    containers:
      - name: kafka
        image: apache/kafka:3.9.1
        command:
          - sh
          - -ec
          - |
            exec /opt/kafka/bin/kafka-server-start.sh /opt/kafka/config/server.properties \
              --override "broker.id=${POD_NAME##*-}" \
              --override "zookeeper.connect=$ZOOKEEPER_ENDPOINT/${KB_KAFKA_ZK_SUB_PATH:-$CLUSTER_NAME}" \
              --override listeners=PLAINTEXT://:9092 \
              --override "advertised.listeners=PLAINTEXT://$(hostname -f):9092" \
              --override log.dirs=/var/lib/kafka/data/log
        env:
          - name: POD_NAME
            valueFrom: {fieldRef: {fieldPath: metadata.name}}
        ports:
          - {name: kafka-client, containerPort: 9092}
        readinessProbe:
          tcpSocket: {port: kafka-client}
        volumeMounts:
          - {name: data, mountPath: /var/lib/kafka/data}
---
apiVersion: apps.kubeblocks.io/v1
kind: ComponentVersion
metadata:
  name: kafka
  annotations:
    kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1
spec:
  compatibilityRules:
    - compDefs: [kafka27-broker]
      releases: [3.8.1, 3.9.1]
  releases:
    - name: 3.8.1
      serviceVersion: 3.8.1
      images:
        kafka: apache/kafka:3.8.1
    - name: 3.9.1
      serviceVersion: 3.9.1
      images:
        kafka: apache/kafka:3.9.1
---
apiVersion: apps.kubeblocks.io/v1
kind: ClusterDefinition
metadata:
  name: kafka
  annotations:
    kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1
spec:
  topologies:
    - name: kafka2-external-zk
      default: true
      components:
        - {name: kafka-broker, compDef: kafka27-broker}
