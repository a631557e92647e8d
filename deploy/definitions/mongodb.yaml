# A MongoDB replica set on the official image. Clients and members authenticate.
# Traffic is not encrypted.
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata:
  name: mongodb
  annotations:
    kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1
    opslog.io/template.config.mongod.conf: |
      systemLog:
        quiet: true
      setParameter:
        # How long a member that is told to stop lets running reads finish.
        shutdownTimeoutMillisForSignaledShutdown: 3000
      {{- with index . "CACHE_GB" }}
      storage:
        wiredTiger: {engineConfig: {cacheSizeGB: {{ . }} } }
      {{- end }}
    opslog.io/template.scripts.member.sh: |
      # A pod of an earlier version of this definition runs this with sh, which has no /dev/tcp.
      [ -n "${BASH_VERSION:-}" ] || exec bash "$0" "$@"
      set -eu
      fail() { echo "$*" >&2; exit 1; }

      # The shell is costly to start, so nothing that repeats uses it.
      # Images before 5.0 have only the older one. Both print errors to standard output.
      js() {
        said=$(HOME=/tmp TASK=$1 "$(command -v mongosh || echo mongo)" --nodb --norc --quiet /scripts/member.js) || { echo "$said" >&2; return 1; }
        echo "$said"
      }

      # Sets role to what the member $1 says of itself, and formed if it is in a set. It starts no process.
      hello() {
        local LC_ALL=C chunk before=
        role=none formed=
        {
          # An OP_MSG of 52 bytes: the header, no flags, and {hello: 1, $db: "admin"}.
          printf '\x34\0\0\0\x01\0\0\0\0\0\0\0\xdd\x07\0\0\0\0\0\0\0\x1f\0\0\0\x10hello\0\x01\0\0\0\x02$db\0\x06\0\0\0admin\0\0' >&3
          # In BSON a field is its type, its name, a NUL and its value, and false is a NUL. Of these fields, secondary comes last.
          while IFS= read -r -d '' -t 20 chunk; do
            case $before in
              *$'\x02'setName) formed=yes ;;
              *$'\x08'isWritablePrimary) [ -z "$chunk" ] || role=primary ;;
              *$'\x08'secondary) [ -z "$chunk" ] || role=secondary; return 0 ;;
              *$'\x02'errmsg) break ;;
            esac
            before=$chunk
          done <&3
        } 3<>"/dev/tcp/$1/27017"
        return 1
      }

      # Forms the set once every member answers, unless one of them is in a set already.
      found() {
        local member
        while sleep 1; do
          for member in localhost ${MEMBERS//,/ }; do
            hello "$member" 2>/dev/null || continue 2
            [ -z "$formed" ] || return 0
          done
          if js found; then return; fi
          sleep 2
        done
      }

      start() {
        if [ "${MEMBERS%%.*}" = "$POD_NAME" ] && [ -n "${FOUNDER:-}" ]; then
          found &
        elif [ ! -e /data/db/WiredTiger ]; then
          echo "this member has no data, and waits to be added to the set"
        fi
        (umask 077; printf %s "$MEMBER_KEY" >/tmp/keyfile)
        case $POD_IP in *:*) ipv6=--ipv6 ;; *) ipv6= ;; esac
        exec mongod --config /config/mongod.conf --dbpath /data/db --replSet "$REPLICA_SET" --keyFile /tmp/keyfile \
          --bind_ip "localhost,$POD_IP" $ipv6
      }

      case $1 in
        start) start ;;
        role) hello localhost || fail "mongod does not say what its role is"; echo $role ;;
        *) js "$1" ;;
      esac
    opslog.io/template.scripts.member.js: |
      const env = name => typeof process == "undefined" ? _getEnv(name) : process.env[name];
      const address = host => host + ":27017";

      function open(host) {
        const connection = new Mongo(host);
        connection.getDB("local").auth("__system", env("MEMBER_KEY"));
        return connection.getDB("admin");
      }

      function run(db, command) {
        const reply = db.runCommand(command);
        if (!reply.ok) throw Object.assign(new Error(reply.errmsg), {code: reply.code});
        return reply;
      }

      const hello = () => run(new Mongo(address("localhost")).getDB("admin"), {hello: 1});

      function reconfigure(change) {
        const here = open(address("localhost"));
        const config = run(here, {replSetGetConfig: 1}).config;
        const members = change(config.members);
        if (members.length == config.members.length) return;
        delete config.term;
        run(here, {replSetReconfig: Object.assign(config, {members, version: config.version + 1})});
      }

      const tasks = {
        // MongoDB refuses to form a set while any of its members is away or has data.
        found() {
          const here = open(address("localhost")), notYetInitialized = 94;
          try {
            run(here, {replSetGetConfig: 1});
          } catch (error) {
            if (error.code != notYetInitialized) throw error;
            const members = env("MEMBERS").split(",").map((host, _id) => ({_id, host: address(host)}));
            run(here, {replSetInitiate: {_id: env("REPLICA_SET"), members}});
          }
        },

        switchover() {
          if (!hello().isWritablePrimary) return;
          const here = open(address("localhost")), wanted = env("KB_SWITCHOVER_CANDIDATE_FQDN");
          const secondaries = run(here, {replSetGetStatus: 1}).members.filter(m => m.stateStr == "SECONDARY").map(m => m.name);
          const name = wanted ? address(wanted) : secondaries[0];
          if (!secondaries.includes(name)) throw new Error("no such secondary can take over");
          // A frozen member does not stand for election, which leaves the heir.
          const heir = open(name), frozen = [here];
          try {
            for (const other of secondaries) {
              if (other == name) continue;
              frozen.push(open(other));
              run(frozen[frozen.length - 1], {replSetFreeze: 30});
            }
            run(here, {replSetStepDown: 30, secondaryCatchUpPeriodSecs: 10});
            for (const deadline = Date.now() + 15000; !run(heir, {hello: 1}).isWritablePrimary; sleep(100)) {
              if (Date.now() > deadline) throw new Error(name + " was not elected");
              try { run(heir, {replSetStepUp: 1}); } catch (notCaughtUp) {}
            }
          } finally {
            for (const member of frozen) {
              try { run(member, {replSetFreeze: 0}); } catch (thawsByItself) {}
            }
          }
        },

        join() {
          const host = address(env("KB_JOIN_MEMBER_POD_FQDN"));
          reconfigure(all => all.some(m => m.host == host) ? all : all.concat({_id: Math.max(...all.map(m => m._id)) + 1, host}));
        },

        leave() {
          const host = address(env("KB_LEAVE_MEMBER_POD_FQDN"));
          reconfigure(all => all.filter(m => m.host != host));
        },

        account() {
          const here = open(address("localhost")), name = env("KB_ACCOUNT_NAME");
          const verb = run(here, {usersInfo: name}).users.length ? "updateUser" : "createUser";
          run(here, Object.assign({[verb]: name, pwd: env("KB_ACCOUNT_PASSWORD")}, JSON.parse(env("KB_ACCOUNT_STATEMENT"))));
        },
      };
      tasks[env("TASK")]();
spec:
  serviceKind: mongodb
  serviceVersion: 8.0.12
  updateStrategy: Serial
  # A member that has too little memory is killed seconds after it is Ready.
  minReadySeconds: 20
  # No member has a role until the set is formed.
  podManagementPolicy: Parallel
  replicasLimit: {minReplicas: 1, maxReplicas: 7}
  roles:
    - {name: primary, updatePriority: 2, participatesInQuorum: true}
    - {name: secondary, updatePriority: 1, participatesInQuorum: true}
  services:
    - name: primary
      roleSelector: primary
      spec:
        ports:
          - {name: mongodb, port: 27017, targetPort: mongodb}
  systemAccounts:
    # The key that members share. The scripts log in with it too.
    - name: keyfile
      initAccount: true
      passwordGenerationPolicy: {length: 48}
    - name: root
      statement: {create: '{"roles": ["root"]}'}
      passwordGenerationPolicy: {length: 24}
  vars:
    - name: REPLICA_SET
      valueFrom: {componentVarRef: {componentName: Required}}
    - name: MEMBERS
      valueFrom: {componentVarRef: {podFQDNs: Required}}
    - name: MEMBER_KEY
      valueFrom: {credentialVarRef: {name: keyfile, password: Required}}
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
    volumes:
      - {name: tmp, emptyDir: {}}
    containers:
      - name: mongodb
        image: mongo:8.0.12
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
        command: [bash, /scripts/member.sh, start]
        env:
          - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          - {name: FOUNDER, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['opslog.io/founder']"}}}
        ports:
          - {name: mongodb, containerPort: 27017}
        readinessProbe:
          tcpSocket: {port: mongodb}
          periodSeconds: 2
          timeoutSeconds: 5
        volumeMounts:
          - {name: data, mountPath: /data/db}
          - {name: scripts, mountPath: /scripts}
          - {name: config, mountPath: /config}
          - {name: tmp, mountPath: /tmp}
  lifecycleActions:
    roleProbe:
      periodSeconds: 3
      exec:
        image: mongo:8.0.12
        container: mongodb
        command: [bash, /scripts/member.sh, role]
    switchover:
      timeoutSeconds: 60
      exec:
        command: [bash, /scripts/member.sh, switchover]
    memberJoin:
      exec:
        targetPodSelector: Role
        matchingKey: primary
        command: [bash, /scripts/member.sh, join]
    memberLeave:
      exec:
        targetPodSelector: Role
        matchingKey: primary
        command: [bash, /scripts/member.sh, leave]
    accountProvision:
      exec:
        targetPodSelector: Role
        matchingKey: primary
        command: [bash, /scripts/member.sh, account]
---
apiVersion: apps.kubeblocks.io/v1
kind: ComponentVersion
metadata:
  name: mongodb
  annotations:
    kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1
spec:
  compatibilityRules:
    - compDefs: [mongodb]
      releases: [7.0.22, 8.0.12]
  releases:
    - name: 7.0.22
      serviceVersion: 7.0.22
      images:
        mongodb: mongo:7.0.22
        roleProbe: mongo:7.0.22
    - name: 8.0.12
      serviceVersion: 8.0.12
      images:
        mongodb: mongo:8.0.12
        roleProbe: mongo:8.0.12
