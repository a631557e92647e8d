# etcd on the project's own image. Traffic is neither encrypted nor authenticated.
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
      # The etcd image has no shell. The script is here, and not in a template, so
      # that the definition needs nothing in any namespace.
      - name: tools
        image: busybox:1.37.0-musl
        command:
          - sh
          - -ec
          - |
            for tool in sh sleep mv rm; do cp -f "$(command -v $tool)" /tools/; done
            printf %s "$0" >/tools/member
          - |
            set -eu
            PATH=$PATH:/tools data=/var/lib/etcd/data first=${MEMBERS%%,*}
            self=$POD_NAME.${first#*.}
            fail() { echo "$*" >&2; exit 1; }
            ctl() { etcdctl --endpoints "$peer:2379" "$@"; }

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
                if [ "$url" = "http://$1:2380" ]; then id=$i status=$s served=$client learner=$l name=${1%%.*}; fi
                cluster=${cluster:+$cluster,}${name:-$i}=$url
              done <<END
            $list
            END
            }

            start() {
              trap 'exit 0' TERM
              while :; do
                if find_peer "$self"; then
                  look_up "$self"
                  state=existing
                  [ -z "$id" ] || break
                elif [ -d $data ] || [ -z "$JOINING" ]; then
                  state=new status= served= cluster=
                  for m in $(IFS=,; echo $MEMBERS); do cluster=${cluster:+$cluster,}${m%%.*}=http://$m:2380; done
                  break
                fi
                echo "waiting to be added to the cluster"
                sleep 1
              done
              # A retained volume holds the data of a member that was removed.
              if [ "$status" = unstarted ] && [ -d $data ]; then rm -rf $data.removed; mv $data $data.removed; fi
              [ -d $data ] || [ -z "$served" ] || fail "this member has lost its data: take it offline, and then online"
              case $POD_IP in *:*) ip="[$POD_IP]" ;; *) ip=$POD_IP ;; esac
              exec etcd --name "$POD_NAME" --data-dir $data \
                --listen-client-urls "http://$ip:2379,http://localhost:2379" --advertise-client-urls "http://$self:2379" \
                --listen-peer-urls "http://$ip:2380" --initial-advertise-peer-urls "http://$self:2380" \
                --initial-cluster "$cluster" --initial-cluster-state $state --initial-cluster-token "$CLUSTER_UID"
            }

            role() {
              peer=localhost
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
                  ,) ctl member add "$KB_JOIN_MEMBER_POD_NAME" --learner --peer-urls "http://$KB_JOIN_MEMBER_POD_FQDN:2380" || : ;;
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
        command: [/tools/sh, /tools/member, start]
        env:
          - &name {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          - {name: JOINING, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['opslog.io/joining']"}}}
        ports:
          - {name: client, containerPort: 2379}
          - {name: peer, containerPort: 2380}
        readinessProbe:
          httpGet: {path: /health, port: client}
          periodSeconds: 2
          timeoutSeconds: 5
        volumeMounts:
          - {name: data, mountPath: /var/lib/etcd}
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
