# etcd on the project's own image. Members and clients need the component's certificate.
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata:
  name: etcd-3-1.0.0-alpha.0
  annotations:
    kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1
    opslog.io/certificate: tls
spec:
  serviceKind: etcd
  serviceVersion: 3.6.4
  updateStrategy: Serial
  # A member that has too little memory is killed seconds after it is Ready.
  minReadySeconds: 20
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
    securityContext:
      # Any ids will do. The image's own user is root.
      runAsUser: 65532
      runAsGroup: 65532
      fsGroup: 65532
      fsGroupChangePolicy: OnRootMismatch
      runAsNonRoot: true
      seccompProfile: {type: RuntimeDefault}
    volumes:
      - {name: tools, emptyDir: {}}
    initContainers:
      # The etcd image has no shell. This brings one, and the script.
      - name: tools
        image: busybox:1.37.0-musl
        securityContext: &restricted {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
        command:
          - /bin/sh
          - -ec
          - |
            cp -f /bin/sh /bin/sleep /bin/mv /bin/rm /tools/
            printf %s "$0" >/tools/member
          - |
            set -eu
            PATH=$PATH:/tools data=/var/lib/etcd/data first=${MEMBERS%%,*}
            self=$POD_NAME.${first#*.} wal=$data/member/wal
            fail() { echo "$*" >&2; exit 1; }
            ctl() { etcdctl --endpoints "https://$peer:2379" --cacert /tls/tls.crt --cert /tls/tls.crt --key /tls/tls.key "$@"; }

            # Sets peer to a member, other than $1, that is part of a quorum.
            find_peer() {
              local IFS=,
              for peer in $MEMBERS; do
                if [ "$peer" != "$1" ] && ctl --command-timeout 2s endpoint health >/dev/null 2>&1; then return; fi
              done
              return 1
            }

            # Sets what peer knows of the member $1, and cluster to all members.
            look_up() {
              list=$(ctl member list)
              id= status= served= learner= cluster=
              while IFS=', ' read -r i s name url client l; do
                if [ "${url#*://}" = "$1:2380" ]; then id=$i status=$s served=$client learner=$l name=${1%%.*}; fi
                cluster=${cluster:+$cluster,}${name:-$i}=$url
              done <<END
            $list
            END
            }

            # Runs etcd with the peer scheme $1, and the flags that follow. A pod's address need not resolve back to its name.
            serve() {
              scheme=$1
              shift
              exec etcd --name "$POD_NAME" --data-dir $data \
                --listen-client-urls "https://$ip:2379,https://localhost:2379" --advertise-client-urls "https://$self:2379" \
                --listen-peer-urls "$scheme://$ip:2380" --initial-advertise-peer-urls "$scheme://$self:2380" \
                --cert-file /tls/tls.crt --key-file /tls/tls.key --trusted-ca-file /tls/tls.crt --client-cert-auth \
                --peer-cert-file /tls/tls.crt --peer-key-file /tls/tls.key --peer-trusted-ca-file /tls/tls.crt --peer-client-cert-auth \
                --experimental-peer-skip-client-san-verification "$@"
            }

            # Data that was made without TLS lists an http address for this member. Changing it takes a quorum, at the old addresses.
            secure_address() {
              serve http &
              server=$! peer=localhost
              until ctl member list >/dev/null 2>&1 && look_up "$self" && ctl member update "$id" --peer-urls "https://$self:2380"; do
                kill -0 $server
                sleep 1
              done
              kill $server
              wait $server || :
            }

            start() {
              trap 'exit 0' TERM
              # Some volumes ignore fsGroup. Data that cannot be read must not be taken for lost.
              folder=$data
              [ -e $data ] || folder=${data%/*}
              [ -w $folder ] || fail "$folder: permission denied, as it belongs to another user: give the volume's files to this pod's runAsUser"
              case $POD_IP in *:*) ip="[$POD_IP]" ;; *) ip=$POD_IP ;; esac
              while :; do
                if find_peer "$self"; then
                  look_up "$self"
                  state=existing
                  [ -z "$id" ] || break
                elif [ -d $wal ] || [ -n "$FOUNDER" ]; then
                  state=new status= served= cluster=
                  for m in $(IFS=,; echo $MEMBERS); do cluster=${cluster:+$cluster,}${m%%.*}=https://$m:2380; done
                  break
                fi
                echo "this member waits to be added to the cluster"
                sleep 1
              done
              # A retained volume holds the data of a member that was removed.
              if [ "$status" = unstarted ] && [ -d $data ]; then rm -rf $data.removed; mv $data $data.removed; fi
              [ -d $wal ] || [ -z "$served" ] || fail "this member has lost its data: take it offline, and then online"
              if [ -d $wal ] && [ ! -e $data.tls ]; then secure_address; fi
              : >$data.tls
              serve https --listen-metrics-urls "http://$ip:2381" \
                --initial-cluster "$cluster" --initial-cluster-state $state --initial-cluster-token "$CLUSTER_UID"
            }

            role() {
              peer=localhost
              # One short call needs no garbage collector, and no thread for each of the node's cores.
              export GOGC=off GOMAXPROCS=1
              fields=$(ctl endpoint status -w fields)
              while read -r key _ value; do
                case $key in '"MemberID"') me=$value ;; '"Leader"') leader=$value ;; '"IsLearner"') learner=$value ;; esac
              done <<END
            $fields
            END
              if [ "$learner" = true ]; then echo learner; elif [ "$me" = "$leader" ]; then echo leader; else echo follower; fi
            }

            switchover() {
              now=$(role)
              [ "$now" = leader ] || return 0
              peer=${KB_SWITCHOVER_CANDIDATE_FQDN:-}
              [ -n "$peer" ] || find_peer "$self" || fail "no member can take over"
              heir=$peer peer=localhost
              look_up "$heir"
              ctl move-leader "$id"
            }

            # A learner has no vote, so a newcomer that never starts costs no quorum.
            join() {
              find_peer "$KB_JOIN_MEMBER_POD_FQDN" || fail "the other members have no quorum"
              for _ in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15; do
                look_up "$KB_JOIN_MEMBER_POD_FQDN"
                case $status,$learner in
                  ,) ctl member add "$KB_JOIN_MEMBER_POD_NAME" --learner --peer-urls "https://$KB_JOIN_MEMBER_POD_FQDN:2380" || : ;;
                  started,true) if ctl member promote "$id"; then return; fi ;;
                  *,false) return ;;
                esac
                sleep 1
              done
              fail "$KB_JOIN_MEMBER_POD_NAME has not caught up yet"
            }

            leave() {
              find_peer "$KB_LEAVE_MEMBER_POD_FQDN" || fail "the other members have no quorum"
              look_up "$KB_LEAVE_MEMBER_POD_FQDN"
              [ -z "$id" ] || ctl member remove "$id"
            }

            "$1"
        volumeMounts:
          - {name: tools, mountPath: /tools}
    containers:
      - name: etcd
        image: gcr.io/etcd-development/etcd:v3.6.4
        securityContext: *restricted
        command: [/tools/sh, /tools/member, start]
        env:
          - &name {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          - {name: FOUNDER, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['opslog.io/founder']"}}}
        ports:
          - {name: client, containerPort: 2379}
          - {name: peer, containerPort: 2380}
          - {name: metrics, containerPort: 2381}
        readinessProbe:
          httpGet: {path: /health, port: metrics}
          periodSeconds: 2
          timeoutSeconds: 5
        volumeMounts:
          - {name: data, mountPath: /var/lib/etcd}
          - {name: tls, mountPath: /tls}
          - {name: tools, mountPath: /tools}
  lifecycleActions:
    roleProbe:
      periodSeconds: 2
      exec:
        image: gcr.io/etcd-development/etcd:v3.6.4
        container: etcd
        command: [/tools/sh, /tools/member, role]
        # The actions share one sidecar, and so this.
        env: [*name]
    switchover:
      exec:
        command: [/tools/sh, /tools/member, switchover]
    memberJoin:
      timeoutSeconds: 60
      exec:
        targetPodSelector: Any
        command: [/tools/sh, /tools/member, join]
    memberLeave:
      exec:
        targetPodSelector: Any
        command: [/tools/sh, /tools/member, leave]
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
        tools: busybox:1.37.0-musl
    - name: 3.6.4
      serviceVersion: 3.6.4
      images:
        etcd: gcr.io/etcd-development/etcd:v3.6.4
        roleProbe: gcr.io/etcd-development/etcd:v3.6.4
        tools: busybox:1.37.0-musl
