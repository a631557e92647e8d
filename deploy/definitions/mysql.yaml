# MySQL on the official image: one primary, and replicas that follow it
# asynchronously. Nothing fails over: a primary that dies is waited for.
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata:
  name: mysql
  annotations:
    kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1
spec:
  serviceKind: mysql
  serviceVersion: 8.4.6
  updateStrategy: Serial
  # The first primary is chosen once every member is known to be empty.
  podManagementPolicy: Parallel
  replicasLimit: {minReplicas: 1, maxReplicas: 9}
  roles:
    - {name: primary, updatePriority: 2}
    - {name: secondary, updatePriority: 1}
  services:
    - name: primary
      roleSelector: primary
      spec:
        ports:
          - {name: mysql, port: 3306, targetPort: mysql}
  systemAccounts:
    - name: root
      initAccount: true
      passwordGenerationPolicy: {length: 24}
    # For replication and the scripts.
    - name: member
      initAccount: true
      passwordGenerationPolicy: {length: 24}
    - name: app
      statement:
        create: >-
          CREATE DATABASE IF NOT EXISTS app;
          CREATE USER IF NOT EXISTS app IDENTIFIED BY '${KB_ACCOUNT_PASSWORD}';
          GRANT ALL ON app.* TO app
      passwordGenerationPolicy: {length: 24}
  vars:
    - name: MEMBERS
      valueFrom: {componentVarRef: {podFQDNs: Required}}
    - name: ROOT_PASSWORD
      valueFrom: {credentialVarRef: {name: root, password: Required}}
    - name: MEMBER_PASSWORD
      valueFrom: {credentialVarRef: {name: member, password: Required}}
  scripts:
    - {name: scripts, template: opslog-mysql-scripts, namespace: default, volumeName: scripts}
  configs:
    - {name: config, template: opslog-mysql-config, namespace: default, volumeName: config, restartOnFileChange: true}
  runtime:
    securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999}
    terminationGracePeriodSeconds: 120
    volumes:
      - {name: socket, emptyDir: {}}
    containers:
      - name: mysql
        image: mysql:8.4.6
        command: [bash, /scripts/member.sh, start]
        env:
          - &name {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
        ports:
          - {name: mysql, containerPort: 3306}
        readinessProbe:
          tcpSocket: {port: mysql}
          periodSeconds: 2
        volumeMounts:
          - {name: data, mountPath: /var/lib/mysql}
          - {name: socket, mountPath: /var/run/mysqld}
          - {name: scripts, mountPath: /scripts}
          - {name: config, mountPath: /config}
  lifecycleActions:
    roleProbe:
      periodSeconds: 1
      exec:
        image: mysql:8.4.6
        container: mysql
        command: [bash, /scripts/member.sh, role]
        # The actions share one sidecar, and so this.
        env: [*name]
    switchover:
      timeoutSeconds: 60
      exec:
        command: [bash, /scripts/member.sh, switchover]
    accountProvision:
      exec:
        targetPodSelector: Role
        matchingKey: primary
        command: [bash, /scripts/member.sh, account]
---
apiVersion: apps.kubeblocks.io/v1
kind: ComponentVersion
metadata:
  name: mysql
  annotations:
    kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1
spec:
  compatibilityRules:
    - compDefs: [mysql]
      releases: [8.0.43, 8.4.6]
  releases:
    - name: 8.0.43
      serviceVersion: 8.0.43
      images:
        mysql: mysql:8.0.43
        roleProbe: mysql:8.0.43
    - name: 8.4.6
      serviceVersion: 8.4.6
      images:
        mysql: mysql:8.4.6
        roleProbe: mysql:8.4.6
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: opslog-mysql-config
  namespace: default
data:
  my.cnf: |
    [mysqld]
    innodb_buffer_pool_size = {{ index . "BUFFER_POOL" | default "128M" }}
    max_connections = {{ index . "MAX_CONNECTIONS" | default "151" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: opslog-mysql-scripts
  namespace: default
data:
  # Unlike a pod's environment, this follows the spec.
  members: '{{ .MEMBERS | replace "," " " }}'
  member.sh: |
    # The primary is the one member that has no replication source. Every server starts
    # read-only, and a primary gives up writing before its heir begins, so at most one
    # is writable. Only a member's own loop (tend) changes whom it follows, but for the
    # promotion of an heir. Files on the volume say what a crash interrupted:
    #   copied  it holds a copy, and has yet to follow anyone
    #   offer   it should hand over to the member named, and can still back out
    #   heir    that member has every transaction, and there is no way back
    set -eu
    cd /var/lib/mysql
    members=$(</scripts/members) first=${members%% *}
    self=$POD_NAME.${first#*.} socket=/var/run/mysqld/mysqld.sock seed_port=3307
    source_query="SELECT host FROM performance_schema.replication_connection_configuration"

    fail() { echo "$*" >&2; exit 1; }
    client() { MYSQL_PWD=$MEMBER_PASSWORD mysql --no-defaults -umember --connect-timeout 3 -Ns "$@"; }
    here() { client -S $socket <<<"$1"; }
    there() { client -h "$1" -P "${3:-3306}" <<<"$2"; }
    writable() { [ "$(there "$1" "SELECT @@read_only" 2>/dev/null)" = 0 ]; }

    find_primary() {
      for primary in $members; do
        if [ "$primary" != "$self" ] && writable "$primary"; then return; fi
      done
      return 1
    }

    # Reports whether $1 follows this member and, within $2 seconds, has all that this member has now.
    catches_up() {
      [ "$(there "$1" "$source_query")" = "$self" ] && mine=$(here "SELECT @@gtid_executed") &&
        [ "$(there "$1" "SELECT WAIT_FOR_EXECUTED_GTID_SET('$mine', $2)")" = 0 ]
    }

    follow() {
      mine=$(here "SELECT @@gtid_executed")
      subset=$(there "$1" "SELECT GTID_SUBSET('$mine', @@gtid_executed)")
      [ "$subset" = 1 ] || fail "this member has transactions that $1 lacks, and does not follow it"
      here "SET GLOBAL super_read_only = ON; STOP REPLICA;
        CHANGE REPLICATION SOURCE TO SOURCE_HOST = '$1', SOURCE_USER = 'member', SOURCE_PASSWORD = '$MEMBER_PASSWORD',
          SOURCE_SSL = 1, SOURCE_AUTO_POSITION = 1, SOURCE_CONNECT_RETRY = 1, SOURCE_RETRY_COUNT = 0;
        START REPLICA"
      rm -f copied
    }

    tend() {
      source=$(here "$source_query" 2>/dev/null)
      if [ -e offer ]; then
        if here "SET lock_wait_timeout = 5; SET GLOBAL super_read_only = ON" && catches_up "$(<offer)" 5; then
          mv offer heir
          sync .
        else
          rm offer
        fi
      fi
      if [ -e heir ]; then
        theirs=$(there "$(<heir)" "$source_query")
        [ "$theirs" != "$self" ] || there "$(<heir)" "STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = OFF"
        follow "$(<heir)"
        rm heir
        sync .
      elif [ -n "$source" ] || [ -e copied ]; then
        if { [ -z "$source" ] || ! writable "$source"; } && find_primary && [ "$primary" != "$source" ]; then follow "$primary"; fi
      elif [ "$(here "SELECT @@read_only")" = 1 ]; then
        if find_primary; then follow "$primary"; else here "SET GLOBAL read_only = OFF"; fi
      fi
    }

    # Only members without data listen on the seed port.
    all_empty() {
      for member in $members; do there "$member" "DO 1" $seed_port 2>/dev/null || return 1; done
    }

    # Makes the data folder: a copy of the primary's, or the first one.
    create() {
      trap 'exit 0' TERM
      rm -rf seed copy copied
      cat >/tmp/accounts.sql <<END
    ALTER USER root@localhost IDENTIFIED BY '$ROOT_PASSWORD';
    CREATE USER root IDENTIFIED BY '$ROOT_PASSWORD', member IDENTIFIED BY '$MEMBER_PASSWORD';
    GRANT ALL ON *.* TO root, member WITH GRANT OPTION;
    END
      "${server[@]}" --datadir "$PWD/seed" --initialize-insecure --init-file /tmp/accounts.sql
      rm /tmp/accounts.sql
      "${server[@]}" "${serving[@]}" --datadir "$PWD/seed" --port $seed_port &
      seed=$! made=
      until [ -n "$made" ]; do
        sleep 1
        kill -0 $seed
        members=$(</scripts/members)
        if ! here "DO 1" 2>/dev/null; then
          continue
        elif find_primary; then
          here "SET GLOBAL clone_valid_donor_list = '$primary:3306';
            CLONE INSTANCE FROM member@'$primary':3306 IDENTIFIED BY '$MEMBER_PASSWORD' DATA DIRECTORY = '$PWD/copy' REQUIRE SSL"
          touch copied
          made=copy
        elif [ "${members%% *}" = "$self" ] && all_empty; then
          made=seed
        else
          echo "waiting for a primary to copy"
        fi
      done
      kill $seed
      wait $seed
      sync .
      mv $made data
      rm -rf seed
    }

    start() {
      read -r id _ < <(cksum <<<"$POD_NAME")
      server=(mysqld --defaults-file=/config/my.cnf --secure-file-priv=NULL)
      serving=(--server-id "$id" --report-host "$self" --bind-address "$POD_IP,localhost" --skip-name-resolve --mysqlx=OFF
        --socket $socket --pid-file /tmp/mysqld.pid --plugin-load-add mysql_clone.so
        --gtid-mode=ON --enforce-gtid-consistency=ON --relay-log relay --relay-log-recovery)
      rm -f $socket.lock
      [ -d data ] || create
      while :; do
        for _ in 1 2 3 4; do [ -e offer ] || sleep 0.25; done
        bash "$0" tend || sleep 0.25
      done &
      exec "${server[@]}" "${serving[@]}" --datadir "$PWD/data" --super-read-only
    }

    role() {
      here "SELECT CASE WHEN @@port = $seed_port THEN 'none' WHEN NOT @@read_only THEN 'primary'
        WHEN EXISTS (SELECT 1 FROM performance_schema.replication_connection_status c, performance_schema.replication_applier_status a
          WHERE c.service_state != 'OFF' AND a.service_state = 'ON') THEN 'secondary' ELSE 'none' END"
    }

    switchover() {
      if [ ! -e offer ] && [ ! -e heir ]; then
        source=$(here "$source_query")
        [ -z "$source" ] || return 0
        # Writes go on while the heir makes up most of its lag.
        for _ in 1 2 3 4 5; do
          for member in ${KB_SWITCHOVER_CANDIDATE_FQDN:-$members}; do
            if catches_up "$member" 5; then echo "$member" >offer.new; mv offer.new offer; break 2; fi
          done
          sleep 1
        done
      fi
      while [ -e offer ] || [ -e heir ]; do sleep 0.1; done
      [ -n "$(here "$source_query")" ] || fail "no replica caught up in time, so this member stays the primary"
    }

    account() { here "${KB_ACCOUNT_STATEMENT//'${KB_ACCOUNT_PASSWORD}'/$KB_ACCOUNT_PASSWORD}"; }

    "$1"
