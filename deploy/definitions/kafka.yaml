# Kafka brokers that use an outside ZooKeeper, on the project's own image. Brokers
# and clients need the component's certificate. The script has run only against
# stand-ins for Kafka's tools, and never on the real database.
#
# The names are those that existing manifests use. The versions are 3.x, because
# the project publishes no image of Kafka 2.7.
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata:
  name: kafka27-broker
  annotations:
    kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1
    opslog.io/certificate: tls
    # Unlike a pod's environment, this follows the spec.
    opslog.io/template.scripts.replicas.sh: |
      replicas={{ .REPLICAS }}
    # The image's settings also write files, which nothing would ever delete.
    opslog.io/template.scripts.log4j.properties: |
      log4j.rootLogger=INFO, stdout
      log4j.appender.stdout=org.apache.log4j.ConsoleAppender
      log4j.appender.stdout.layout=org.apache.log4j.PatternLayout
      log4j.appender.stdout.layout.ConversionPattern=[%d] %p %m (%c)%n
    opslog.io/template.scripts.broker.sh: |
      set -eu
      PATH=$PATH:/opt/kafka/bin logs=/var/lib/kafka/data/log domain=${MEMBERS%%,*}
      domain=${domain#*.}
      fail() { echo "$*" >&2; exit 1; }

      # A broker's id is its pod's ordinal. Ordinals repeat across instance templates, so those pods take a hash of their name.
      ordinal_id() { echo "${1##*-}"; }
      hashed_id() { echo $((100000 + $(printf %s "$1" | cksum | cut -d ' ' -f 1) % 2000000000)); }

      # Prints a node of this cluster in ZooKeeper, or nothing if there is no such node.
      znode() {
        said=$(zookeeper-shell.sh "$zookeeper" get "$1" 2>&1) || :
        case $said in
          *'Node does not exist'*) ;;
          *) echo "$said" | grep '^{' || fail "cannot read ZooKeeper: $said" ;;
        esac
      }

      choose_id() {
        if [ -e $logs/meta.properties ]; then
          id=$(sed -n 's/^broker\.id=//p' $logs/meta.properties)
          return
        fi
        id=$(ordinal_id "$POD_NAME")
        [ "$POD_NAME" = "$WORKLOAD-$id" ] || id=$(hashed_id "$POD_NAME")
        [ -z "$FOUNDER" ] || return 0
        # A broker that finds no cluster in ZooKeeper makes one.
        cluster=$(znode /cluster/id)
        [ -n "$cluster" ] || fail "ZooKeeper has no cluster at $zookeeper, and this broker may not found one"
        # The data of a template's broker may give it an ordinal.
        holder=$(znode "/brokers/ids/$id")
        case $holder in '' | *"://$POD_NAME."*) ;; *) id=$(hashed_id "$POD_NAME") ;; esac
      }

      # The broker and the sidecar share /tmp, so each file of settings has a key store of its own.
      write_tls_settings() {
        (umask 077; cat /tls/tls.key /tls/tls.crt >"$1.pem")
        printf '%s\n' ssl.keystore.type=PEM "ssl.keystore.location=$1.pem" \
          ssl.truststore.type=PEM ssl.truststore.location=/tls/tls.crt >"$1"
      }

      start() {
        zookeeper=$ZOOKEEPER_ENDPOINT/${KB_KAFKA_ZK_SUB_PATH:-$CLUSTER_NAME}
        choose_id
        . /scripts/replicas.sh
        copies=$((replicas < 1 ? 1 : replicas < 3 ? replicas : 3))
        in_sync=$((copies < 3 ? 1 : 2))
        write_tls_settings /tmp/server.properties
        cat >>/tmp/server.properties <<END
      broker.id=$id
      broker.id.generation.enable=false
      zookeeper.connect=$zookeeper
      log.dirs=$logs
      listeners=SSL://:9092
      advertised.listeners=SSL://$POD_NAME.$domain:9092
      inter.broker.listener.name=SSL
      ssl.client.auth=required
      default.replication.factor=$copies
      offsets.topic.replication.factor=$copies
      transaction.state.log.replication.factor=$copies
      min.insync.replicas=$in_sync
      transaction.state.log.min.isr=$in_sync
      END
        # By default Kafka makes a folder in /opt/kafka, and Java does not start unless it can log its garbage collections there.
        export LOG_DIR="${LOG_DIR:-/tmp/logs}" EXTRA_ARGS="${EXTRA_ARGS:--name kafkaServer}"
        export KAFKA_LOG4J_OPTS="${KAFKA_LOG4J_OPTS:--Dlog4j.configuration=file:/scripts/log4j.properties}"
        exec kafka-server-start.sh /tmp/server.properties
      }

      # This runs in any broker, so that one which is down can leave too.
      leave() {
        leaver=$KB_LEAVE_MEMBER_POD_NAME
        write_tls_settings /tmp/client.properties
        echo security.protocol=SSL >>/tmp/client.properties
        set -- --bootstrap-server "$POD_NAME.$domain:9092" --command-config /tmp/client.properties
        versions=$(kafka-broker-api-versions.sh "$@")
        running=$(echo "$versions" | sed -n 's/^\([^ .]*\)\..* (id: \([0-9]*\) .*/\1 \2/p')
        [ -n "$running" ] || fail "cannot list the brokers"
        ids=$(echo "$running" | sed -n "s/^$leaver //p")
        # One that is down has one of two ids, and not that of a broker which runs.
        if [ -z "$ids" ]; then
          for id in $(ordinal_id "$leaver") $(hashed_id "$leaver"); do
            echo "$running" | grep -q " $id\$" || ids="$ids $id"
          done
        fi
        topics=$(kafka-topics.sh "$@" --describe)
        for id in $ids; do
          held=$(echo "$topics" | sed -nE "s/.*Topic: ([^[:space:]]+)[[:space:]]+Partition: ([0-9]+).*Replicas: ([0-9]+,)*$id([^0-9].*)?\$/\1-\2/p")
          [ -z "$held" ] || fail "broker $id ($leaver) holds $(echo "$held" | wc -l) partitions, such as $(echo "$held" | head -n 1);" \
            "move them with kafka-reassign-partitions.sh"
        done
      }

      "$1"
spec:
  serviceKind: kafka
  serviceVersion: 3.9.1
  updateStrategy: Serial
  # The port opens before the broker has caught up, and before its heap has grown.
  minReadySeconds: 30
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
    - name: WORKLOAD
      valueFrom: {componentVarRef: {componentName: Required}}
    - name: MEMBERS
      valueFrom: {componentVarRef: {podFQDNs: Required}}
    - name: REPLICAS
      valueFrom: {componentVarRef: {replicas: Required}}
    - name: ZOOKEEPER_ENDPOINT
      valueFrom: {serviceRefVarRef: {name: kafkaZookeeper, endpoint: Required}}
  scripts:
    - {name: scripts, volumeName: scripts}
  runtime:
    securityContext:
      # Any ids will do. The image's own user has a name, which runAsNonRoot cannot check.
      runAsUser: 1000
      runAsGroup: 1000
      fsGroup: 1000
      fsGroupChangePolicy: OnRootMismatch
      runAsNonRoot: true
      seccompProfile: {type: RuntimeDefault}
    volumes:
      - {name: tmp, emptyDir: {}}
    containers:
      - name: kafka
        image: apache/kafka:3.9.1
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
        command: [sh, /scripts/broker.sh, start]
        env:
          - &name {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: FOUNDER, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['opslog.io/founder']"}}}
        ports:
          - {name: kafka-client, containerPort: 9092}
        readinessProbe:
          tcpSocket: {port: kafka-client}
        volumeMounts:
          - {name: data, mountPath: /var/lib/kafka/data}
          - {name: scripts, mountPath: /scripts}
          - {name: tls, mountPath: /tls}
          - {name: tmp, mountPath: /tmp}
  lifecycleActions:
    memberLeave:
      timeoutSeconds: 60
      exec:
        targetPodSelector: Any
        command: [sh, /scripts/broker.sh, leave]
        env: [*name]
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
