# etcd on the project's own image. This has run only on the simulated node: its
# commands have not been run on the real database. Traffic is neither encrypted
# nor authenticated.
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata:
  name: etcd-3-1.0.0-alpha.0
  annotations:
    kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1
spec:
  serviceKind: etcd
  serviceVersion: 3.6.4
  updateStrategy: Serial
  # No member is ready until a quorum of them runs.
  podManagementPolicy: Parallel
  replicasLimit: {minReplicas: 1, maxReplicas: 9}
  roles:
    - {name: leader, updatePriority: 2, participatesInQuorum: true}
    - {name: follower, updatePriority: 1, participatesInQuorum: true}
  services:
    - name: client
      spec:
        ports:
          - {name: client, port: 2379, targetPort: client}
  vars:
    - name: CLUSTER_UID
      valueFrom: {clusterVarRef: {clusterUID: Required}}
    - name: MEMBERS
      valueFrom: {componentVarRef: {podFQDNs: Required}}
  runtime:
    volumes:
      - {name: tools, emptyDir: {}}
    initContainers:
      # The etcd image has no shell.
      - name: tools
        image: busybox:1.37.0-musl
        command: [sh, -c, cp /bin/busybox /tools/ && /tools/busybox --install -s /tools]
        volumeMounts:
          - {name: tools, mountPath: /tools}
    containers:
      - name: etcd
        image: gcr.io/etcd-development/etcd:v3.6.4
        command:
          - /tools/sh
          - -ec
          - |
            PATH=$PATH:/tools
            state=new peers=
            for member in $(echo "$MEMBERS" | tr , ' '); do
              peers=$peers,${member%%.*}=http://$member:2380
              if [ "${member%%.*}" = "$POD_NAME" ]; then
                self=$member
              elif etcdctl --endpoints "$member:2379" --command-timeout 2s endpoint health; then
                state=existing
              fi
            done
            exec etcd --name "$POD_NAME" --data-dir /var/lib/etcd/data \
              --listen-client-urls http://0.0.0.0:2379 --advertise-client-urls "http://$self:2379" \
              --listen-peer-urls http://0.0.0.0:2380 --initial-advertise-peer-urls "http://$self:2380" \
              --initial-cluster "${peers#,}" --initial-cluster-state $state --initial-cluster-token "$CLUSTER_UID"
        env:
          - name: POD_NAME
            valueFrom: {fieldRef: {fieldPath: metadata.name}}
        ports:
          - {name: client, containerPort: 2379}
          - {name: peer, containerPort: 2380}
        readinessProbe:
          httpGet: {path: /health, port: client}
        volumeMounts:
          - {name: data, mountPath: /var/lib/etcd}
          - {name: tools, mountPath: /tools}
  lifecycleActions:
    roleProbe:
      periodSeconds: 2
      exec:
        image: gcr.io/etcd-development/etcd:v3.6.4
        container: etcd
        command:
          - /tools/sh
          - -ec
          - |
            status=$(etcdctl endpoint status)
            case $(echo "$status" | /tools/awk -F', ' '{ for (i = 1; i <= NF; i++) if ($i ~ /^(true|false)$/) { print $i; exit } }') in
              true) echo leader ;;
              false) echo follower ;;
              *) exit 1 ;;
            esac
    switchover:
      exec:
        image: gcr.io/etcd-development/etcd:v3.6.4
        container: etcd
        command:
          - /tools/sh
          - -ec
          - |
            [ "$KB_SWITCHOVER_ROLE" = leader ] || exit 0
            members=$(etcdctl member list)
            id=$(echo "$members" | /tools/awk -F', ' -v from="$KB_SWITCHOVER_CURRENT_NAME" -v to="$KB_SWITCHOVER_CANDIDATE_NAME" \
              '$2 == "started" && $3 != from && (to == "" || $3 == to) { print $1; exit }')
            [ -n "$id" ] || { echo "no member can take over" >&2; exit 1; }
            etcdctl --endpoints "$KB_SWITCHOVER_CURRENT_FQDN:2379" move-leader "$id"
    memberJoin:
      exec:
        image: gcr.io/etcd-development/etcd:v3.6.4
        container: etcd
        command:
          - /tools/sh
          - -ec
          - |
            export ETCDCTL_ENDPOINTS=$(echo "$MEMBERS" | /tools/sed 's/,/:2379,/g'):2379
            peer=http://$KB_JOIN_MEMBER_POD_FQDN:2380
            members=$(etcdctl member list)
            echo "$members" | /tools/grep -qF "$peer" || etcdctl member add "$KB_JOIN_MEMBER_POD_NAME" --peer-urls "$peer"
    memberLeave:
      exec:
        image: gcr.io/etcd-development/etcd:v3.6.4
        container: etcd
        command:
          - /tools/sh
          - -ec
          - |
            export ETCDCTL_ENDPOINTS=$(echo "$MEMBERS" | /tools/sed 's/,/:2379,/g'):2379
            members=$(etcdctl member list)
            id=$(echo "$members" | /tools/awk -F', ' -v peer="http://$KB_LEAVE_MEMBER_POD_FQDN:2380" '$4 == peer { print $1 }')
            [ -z "$id" ] || etcdctl member remove "$id"
---
apiVersion: apps.kubeblocks.io/v1
kind: ComponentVersion
metadata:
  name: etcd
  annotations:
    kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1
spec:
  compatibilityRules:
    - compDefs: [etcd-3-]
      releases: [3.5.21, 3.6.4]
  releases:
    - name: 3.5.21
      serviceVersion: 3.5.21
      images:
        etcd: gcr.io/etcd-development/etcd:v3.5.21
        roleProbe: gcr.io/etcd-development/etcd:v3.5.21
        switchover: gcr.io/etcd-development/etcd:v3.5.21
        memberJoin: gcr.io/etcd-development/etcd:v3.5.21
        memberLeave: gcr.io/etcd-development/etcd:v3.5.21
        tools: busybox:1.37.0-musl
    - name: 3.6.4
      serviceVersion: 3.6.4
      images:
        etcd: gcr.io/etcd-development/etcd:v3.6.4
        roleProbe: gcr.io/etcd-development/etcd:v3.6.4
        switchover: gcr.io/etcd-development/etcd:v3.6.4
        memberJoin: gcr.io/etcd-development/etcd:v3.6.4
        memberLeave: gcr.io/etcd-development/etcd:v3.6.4
        tools: busybox:1.37.0-musl
