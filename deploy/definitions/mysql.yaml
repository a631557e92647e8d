# MySQL on the official image: one primary, and replicas that follow it
# asynchronously. Nothing fails over: a primary that dies is waited for.
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata:
  name: mysql
  annotations:
    kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1
    opslog.io/template.config.my.cnf: |
      [mysqld]
      innodb_buffer_pool_size = {{ index . "BUFFER_POOL" | default "128M" }}
      max_connections = {{ index . "MAX_CONNECTIONS" | default "151" }}
    # Unlike a pod's environment, this follows the spec.
    opslog.io/template.scripts.members.sh: |
      members='{{ .MEMBERS | replace "," " " }}'
      unjoined='{{ .OPSLOG_UNJOINED | replace "," " " }}'
    opslog.io/template.scripts.member.sh: |
      # The primary is the one member that has no replication source. Every server starts
      # read-only, and a primary gives up writing before its heir begins. Only a member's own
      # loop (tend) changes whom it follows, but for the promotion of an heir.
      #
      # Each promotion begins a term, which is an empty transaction and so reaches every copy.
      # A primary that restarts may have been replaced meanwhile. It writes again only once
      # every other member has answered, and none knows a later term or a transaction it lacks.
      #
      # A member with transactions that the primary lacks has a source too, under the user
      # "diverged", who cannot log in. So it neither replicates nor promotes itself.
      #
      # A member is settled if it is a replica of a writable source, or a primary with every
      # member attached. Then tend has nothing to do, and runs only on a change or every ten
      # seconds. Any other member is tended every second.
      #
      # Files on the volume say what a crash interrupted:
      #   copied   it holds a copy of the member named, and has yet to follow it
      #   offer    it should hand over to the member named, and can still back out
      #   heir     that member has every transaction, and there is no way back
      set -eu
      cd /var/lib/mysql
      . /scripts/members.sh
      first=${members%% *}
      self=$POD_NAME.${first#*.} socket=/var/run/mysqld/mysqld.sock trouble=/var/run/mysqld/trouble seed_port=3307
      # This member has had a source since it started, so if it has none, it has been promoted.
      follows=/var/run/mysqld/follows
      terms=00000000-0000-0000-0000-00006f70736c
      connection=performance_schema.replication_connection_configuration
      source_query="SELECT host FROM $connection"
      # The exit status of a round of tend that found the member settled.
      settled=10

      fail() { echo "$*" >&2; exit 1; }
      mysql=(mysql --no-defaults -umember --connect-timeout 3 -Ns)
      client() { MYSQL_PWD=$MEMBER_PASSWORD "${mysql[@]}" "$@"; }
      here() { client -S $socket <<<"$1"; }
      there() { client -h "$1" -P "${3:-3306}" <<<"$2"; }
      writable() { [ "$(there "$1" "SELECT @@read_only" 2>/dev/null)" = 0 ]; }
      joined() { [[ " $unjoined " != *" ${1%%.*} "* ]]; }
      # Only members without data listen on the seed port.
      empty() { there "$1" "DO 1" $seed_port 2>/dev/null; }

      # Unlike sleep, this starts no process: it reads from a pipe that nobody writes to.
      nap() {
        [ -n "${silence:-}" ] || exec {silence}<> <(:)
        read -rt "$1" -u "$silence" || :
      }

      # Ends a round of tend, and leaves the reason for the role probe to report.
      stay() {
        [ "$(cat $trouble 2>/dev/null)" = "$*" ] || echo "$*" | tee $trouble >&2
        exit 1
      }

      # Sets what the member $1 says of itself. A source or user that it lacks is "-".
      ask() {
        local query="SELECT @@read_only, IFNULL(MAX(host), '-'), IFNULL(MAX(user), '-'), REPLACE(@@gtid_executed, '\n', '') FROM $connection" said
        if [ "$1" = "$self" ]; then said=$(here "$query" 2>/dev/null); else said=$(there "$1" "$query" 2>/dev/null); fi || return 1
        read -r its_read_only its_source its_user its_gtids <<<"$said"
        its_term=0
        if [[ $its_gtids =~ $terms([-:0-9]*) ]]; then its_term=${BASH_REMATCH[1]##*[-:]}; fi
      }

      look_at_self() {
        ask "$self" || return 1
        read_only=$its_read_only source=$its_source user=$its_user gtids=$its_gtids term=$its_term
      }

      # A writable member of an earlier term has yet to learn that it was replaced.
      find_primary() {
        for primary in $members; do
          if [ "$primary" != "$self" ] && ask "$primary" && [ "$its_read_only" = 0 ] && ((its_term >= ${term:-0})); then return; fi
        done
        return 1
      }

      # Finds a member which shows that this primary was replaced while it was cut off. Sets detached if any is not its replica.
      find_rival() {
        local replicas
        replicas=$(here "SHOW REPLICAS") detached=
        for rival in $members; do
          if [ "$rival" = "$self" ] || [[ $replicas == *$'\t'"$rival"$'\t'* ]]; then continue; fi
          detached=yes
          ask "$rival" || continue
          if ((its_term > term || its_term == term && its_read_only == 0)); then return; fi
        done
        return 1
      }

      # Returns only if nobody but this member, or its heir $1, can have been the last primary.
      confirm_last_primary() {
        joined "$self" || stay "it has not joined, and waits for a primary"
        for member in $members; do
          if [ "$member" = "$self" ] || ! joined "$member"; then continue; fi
          if ! ask "$member"; then
            empty "$member" || stay "it waits for ${member%%.*}, which may have been promoted; take that member offline if it is gone for good"
          elif ((its_term > term)); then
            follow "$member"
            exit
          elif ((its_term == term)) && [ "$its_user" != diverged ] && [ "$member" != "${1:-}" ]; then
            [ "$its_source" != - ] || stay "${member%%.*} has no source either; run SET GLOBAL read_only = OFF on the one that should be the primary"
            extra=$(here "SELECT GTID_SUBTRACT('$its_gtids', @@gtid_executed)")
            [ -z "$extra" ] || stay "it lacks transactions that ${member%%.*} has: $extra"
          fi
        done
      }

      # Reports whether $1 follows this member and, within $2 seconds, has all that this member has now.
      catches_up() {
        [ "$(there "$1" "$source_query WHERE user = 'member'")" = "$self" ] && mine=$(here "SELECT @@gtid_executed") &&
          [ "$(there "$1" "SELECT WAIT_FOR_EXECUTED_GTID_SET('$mine', $2)")" = 0 ]
      }

      # Makes $1 the source, as the user $2, with $3 seconds between tries to connect.
      point_at() {
        here "SET GLOBAL super_read_only = ON; STOP REPLICA;
          CHANGE REPLICATION SOURCE TO SOURCE_HOST = '$1', SOURCE_USER = '$2', SOURCE_PASSWORD = '$MEMBER_PASSWORD',
            SOURCE_SSL = 1, SOURCE_AUTO_POSITION = 1, SOURCE_CONNECT_RETRY = $3, SOURCE_RETRY_COUNT = 0, SOURCE_HEARTBEAT_PERIOD = 1"
        source=$1 user=$2
        touch $follows
      }

      follow() {
        mine=$(here "SELECT @@gtid_executed")
        extra=$(there "$1" "SELECT GTID_SUBTRACT('$mine', @@gtid_executed)")
        if [ -n "$extra" ]; then
          [ "$source $user" = "$1 diverged" ] || point_at "$1" diverged 3600
          stay "it has diverged, and holds transactions that ${1%%.*} lacks: $extra"
        fi
        point_at "$1" member 1
        here "START REPLICA"
        rm -f copied heir
        sync .
      }

      begin_term() {
        here "SET GLOBAL super_read_only = OFF; SET gtid_next = '$terms:$((term + 1))'; BEGIN; COMMIT; SET gtid_next = AUTOMATIC;
          SET GLOBAL read_only = OFF"
        rm -f $follows copied heir
        sync .
      }

      promote_heir() {
        theirs=$(there "$(<heir)" "$source_query")
        [ "$theirs" != "$self" ] || there "$(<heir)" "STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = OFF"
        follow "$(<heir)"
      }

      hand_over() {
        if [ "$read_only" = 0 ] && here "SET lock_wait_timeout = 5; SET GLOBAL super_read_only = ON"; then
          if catches_up "$(<offer)" 5; then
            mv offer heir
            sync .
            point_at "$(<heir)" member 1
            promote_heir
            return
          fi
          here "SET GLOBAL read_only = OFF"
        fi
        rm offer
      }

      tend_replica() {
        [ -e $follows ] || touch $follows
        if [ "$user" = member ] && [ ! -e heir ] && [ ! -e copied ] && writable "$source"; then
          verdict=$settled
        elif find_primary; then
          follow "$primary"
        elif [ -e heir ]; then
          confirm_last_primary "$(<heir)"
          promote_heir
        elif [ "$user" = diverged ]; then
          stay "it has diverged from ${source%%.*}, and does not promote itself"
        fi
      }

      tend() {
        verdict=0
        look_at_self
        if [ -e offer ]; then
          hand_over
        elif [ "$source" != - ]; then
          tend_replica
        elif [ "$read_only" = 0 ]; then
          if [ -e $follows ]; then
            begin_term
          elif find_rival; then
            here "SET GLOBAL super_read_only = ON"
          elif [ -z "$detached" ]; then
            verdict=$settled
          fi
        elif find_primary; then
          follow "$primary"
        elif [ -e $follows ]; then
          begin_term
        elif [ -e heir ]; then
          point_at "$(<heir)" member 1
        elif [ -e copied ]; then
          point_at "$(<copied)" member 1
        else
          confirm_last_primary
          here "SET GLOBAL read_only = OFF"
        fi
        [ ! -e $trouble ] || rm $trouble
        return $verdict
      }

      # A round is a process of its own, so that its first error ends it.
      tend_finds_settled() {
        bash "$0" tend && return 1
        (($? == settled))
      }

      # Prints what tend's verdict rests on, four times a second for ten seconds. A replica cannot see its source step down,
      # but it receives the next term through it, or hears nothing more.
      print_samples() {
        local recently="NOW(6) - INTERVAL 3 SECOND" query script=
        query="SHOW REPLICAS; SELECT 'end', @@read_only, MAX(s.host), MAX(s.user), MAX(c.service_state),
            MAX(c.last_heartbeat_timestamp > $recently OR c.last_queued_transaction_end_queue_timestamp > $recently),
            GTID_SUBTRACT('$terms:1-1000000000', IFNULL(MAX(c.received_transaction_set), ''))
          FROM $connection s, performance_schema.replication_connection_status c; DO SLEEP(0.25);"
        for _ in {1..40}; do script+=$query; done
        MYSQL_PWD=$MEMBER_PASSWORD exec "${mysql[@]}" -S $socket --unbuffered -e "$script" 2>/dev/null
      }

      read_sample() {
        local line
        . /scripts/members.sh
        sample=$members
        while read -r -u 3 line; do
          sample+=$line
          [[ $line != end$'\t'* ]] || return 0
        done
        return 1
      }

      # Tends, and waits until that is due again. Fails if the member is not settled. The first sample comes before the round,
      # so that no change slips between the two.
      tend_and_watch() {
        local sampler baseline status=1
        exec 3< <(print_samples)
        sampler=$!
        if read_sample && baseline=$sample && tend_finds_settled; then
          while [ ! -e offer ] && read_sample && [ "$sample" = "$baseline" ]; do :; done
          status=0
        fi
        kill $sampler 2>/dev/null
        exec 3<&-
        return $status
      }

      keep_tending() {
        while :; do
          for _ in 1 2 3; do [ -e offer ] || nap 0.25; done
          if tend_finds_settled; then
            while tend_and_watch; do :; done
          fi
          nap 0.25
        done
      }

      # The first of the founders founds, once every member is known to be empty.
      may_found() {
        local founder= says
        [ -n "${FOUNDER:-}" ] || return 1
        for member in $members; do
          says=$(there "$member" "SELECT @@report_user" $seed_port 2>/dev/null) || return 1
          [ "$says" != founder ] || founder=${founder:-$member}
        done
        [ "$founder" = "$self" ]
      }

      # Makes the data folder: a copy of the primary's, or the first one.
      create() {
        trap 'exit 0' TERM
        rm -rf seed copy copied offer heir
        cat >/tmp/accounts.sql <<END
      ALTER USER root@localhost IDENTIFIED BY '$ROOT_PASSWORD';
      CREATE USER root IDENTIFIED BY '$ROOT_PASSWORD', member IDENTIFIED BY '$MEMBER_PASSWORD';
      GRANT ALL ON *.* TO root, member WITH GRANT OPTION;
      END
        "${server[@]}" --datadir "$PWD/seed" --initialize-insecure --init-file /tmp/accounts.sql
        rm /tmp/accounts.sql
        "${server[@]}" "${serving[@]}" --datadir "$PWD/seed" --port $seed_port --report-user "${FOUNDER:+founder}" &
        seed=$! made=
        until [ -n "$made" ]; do
          sleep 1
          kill -0 $seed
          . /scripts/members.sh
          if ! here "DO 1" 2>/dev/null; then
            continue
          elif find_primary; then
            rm -f $trouble
            here "SET GLOBAL clone_valid_donor_list = '$primary:3306';
              CLONE INSTANCE FROM member@'$primary':3306 IDENTIFIED BY '$MEMBER_PASSWORD' DATA DIRECTORY = '$PWD/copy' REQUIRE SSL"
            echo "$primary" >copied
            made=copy
          elif may_found; then
            made=seed
          else
            (stay "it has no data, and waits for a primary to copy") || :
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
        rm -f $socket.lock $follows $trouble
        [ -d data ] || create
        keep_tending &
        exec "${server[@]}" "${serving[@]}" --datadir "$PWD/data" --super-read-only
      }

      own_role() {
        here "SELECT CASE WHEN @@port = $seed_port THEN 'none' WHEN NOT @@read_only THEN 'primary'
          WHEN EXISTS (SELECT 1 FROM $connection s, performance_schema.replication_connection_status c,
              performance_schema.replication_applier_status a
            WHERE s.user = 'member' AND c.service_state != 'OFF' AND a.service_state = 'ON') THEN 'secondary' ELSE 'none' END"
      }

      role() {
        now=$(own_role)
        # The label goes to whoever claimed it last, so a primary that was cut off must not take it back.
        if [ "$now" = primary ] && [ "$(</pod/role)" != primary ] && [ ! -e $follows ]; then
          look_at_self
          if find_rival; then now=none; fi
        fi
        # A probe that fails gives its reason, but leaves the label.
        if [ "$now" = none ] && [ ! -s /pod/role ] && [ -s $trouble ]; then fail "$(<$trouble)"; fi
        echo "$now"
      }

      # Succeeds once this member has all that the primary had when it was asked.
      join() {
        while ((SECONDS < 15)); do
          now=$(own_role 2>/dev/null) || now=none
          [ "$now" != primary ] || return 0
          if [ "$now" = secondary ] && look_at_self && ask "$source" && [ "$its_read_only" = 0 ] &&
            [ "$(here "SELECT WAIT_FOR_EXECUTED_GTID_SET('$its_gtids', 5)")" = 0 ]; then
            return
          fi
          sleep 1
        done
        fail "$POD_NAME has not joined: $(cat $trouble 2>/dev/null || echo "it is still copying the primary")"
      }

      switchover() {
        if [ ! -e offer ] && [ ! -e heir ]; then
          source=$(here "$source_query")
          [ -z "$source" ] || return 0
          # Writes go on while the heir makes up most of its lag. After another switchover, it may take ten seconds to follow this member.
          for ((try = 0; try < 5 || SECONDS < 15; try++)); do
            for member in ${KB_SWITCHOVER_CANDIDATE_FQDN:-$members}; do
              if catches_up "$member" 5; then echo "$member" >offer.new; mv offer.new offer; break 2; fi
            done
            sleep 1
          done
        fi
        while [ -e offer ] || [ -e heir ]; do nap 0.1; done
        [ -n "$(here "$source_query")" ] || fail "no replica caught up in time, so this member stays the primary"
      }

      account() { here "${KB_ACCOUNT_STATEMENT//'${KB_ACCOUNT_PASSWORD}'/$KB_ACCOUNT_PASSWORD}"; }

      "$1"
spec:
  serviceKind: mysql
  serviceVersion: 8.4.6
  updateStrategy: Serial
  # A member that has too little memory is killed seconds after it is Ready.
  minReadySeconds: 20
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
    - {name: scripts, volumeName: scripts}
  configs:
    - {name: config, volumeName: config, restartOnFileChange: true}
  runtime:
    securityContext:
      # Any ids will do. The image's own user is root.
      runAsUser: 999
      runAsGroup: 999
      fsGroup: 999
      fsGroupChangePolicy: OnRootMismatch
      runAsNonRoot: true
      seccompProfile: {type: RuntimeDefault}
    terminationGracePeriodSeconds: 120
    volumes:
      - {name: socket, emptyDir: {}}
      - {name: tmp, emptyDir: {}}
      - name: pod
        projected:
          sources:
            - downwardAPI: {items: [{path: role, fieldRef: {fieldPath: "metadata.labels['kubeblocks.io/role']"}}]}
    containers:
      - name: mysql
        image: mysql:8.4.6
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
        command: [bash, /scripts/member.sh, start]
        env:
          - &name {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          - {name: FOUNDER, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['opslog.io/founder']"}}}
        ports:
          - {name: mysql, containerPort: 3306}
        readinessProbe:
          tcpSocket: {port: mysql}
          periodSeconds: 2
          timeoutSeconds: 5
        volumeMounts:
          - {name: data, mountPath: /var/lib/mysql}
          - {name: socket, mountPath: /var/run/mysqld}
          - {name: scripts, mountPath: /scripts}
          - {name: config, mountPath: /config}
          - {name: pod, mountPath: /pod}
          - {name: tmp, mountPath: /tmp}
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
    memberJoin:
      exec:
        command: [bash, /scripts/member.sh, join]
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
