# A MongoDB replica set on the official image. This has run only on the simulated
# node: its commands have not been run on the real database. Traffic is neither
# encrypted nor authenticated.
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata:
  name: mongodb
  annotations:
    kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1
spec:
  serviceKind: mongodb
  serviceVersion: 8.0.12
  updateStrategy: Serial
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
  vars:
    - name: REPLICA_SET
      valueFrom: {componentVarRef: {componentName: Required}}
    - name: MEMBERS
      valueFrom: {componentVarRef: {podFQDNs: Required}}
  runtime:
    containers:
      - name: mongodb
        image: mongo:8.0.12
        command:
          - sh
          - -ec
          - |
            # The first member forms the set. This is refused, harmlessly, if a set exists.
            if [ "${MEMBERS%%.*}" = "$POD_NAME" ]; then
              until mongosh --quiet --eval '
                if (!db.hello().setName) rs.initiate({
                  _id: process.env.REPLICA_SET,
                  members: process.env.MEMBERS.split(",").map((host, _id) => ({_id, host: host + ":27017"})),
                })'; do sleep 2; done &
            fi
            exec docker-entrypoint.sh mongod --replSet "$REPLICA_SET" --bind_ip_all
        env:
          - name: POD_NAME
            valueFrom: {fieldRef: {fieldPath: metadata.name}}
        ports:
          - {name: mongodb, containerPort: 27017}
        readinessProbe:
          tcpSocket: {port: mongodb}
        volumeMounts:
          - {name: data, mountPath: /data/db}
  lifecycleActions:
    roleProbe:
      periodSeconds: 2
      exec:
        image: mongo:8.0.12
        container: mongodb
        command:
          - mongosh
          - --quiet
          - --eval
          - |
            const hello = db.hello();
            print(hello.isWritablePrimary ? "primary" : hello.secondary ? "secondary" : "none");
    switchover:
      exec:
        image: mongo:8.0.12
        container: mongodb
        command:
          - mongosh
          - --quiet
          - --eval
          - |
            if (db.hello().isWritablePrimary) {
              const candidate = process.env.KB_SWITCHOVER_CANDIDATE_FQDN;
              // A frozen member does not stand for election, which leaves the candidate.
              for (const m of candidate ? rs.status().members : []) {
                if (m.stateStr == "SECONDARY" && m.name != candidate + ":27017") connect(m.name + "/admin").runCommand({replSetFreeze: 30});
              }
              rs.stepDown(30);
            }
    memberJoin:
      exec:
        image: mongo:8.0.12
        container: mongodb
        command:
          - mongosh
          - --quiet
          - --eval
          - |
            db = connect("mongodb://" + process.env.MEMBERS + "/admin?replicaSet=" + process.env.REPLICA_SET);
            const host = process.env.KB_JOIN_MEMBER_POD_FQDN + ":27017";
            if (!rs.conf().members.some(m => m.host == host)) rs.add(host);
    memberLeave:
      exec:
        image: mongo:8.0.12
        container: mongodb
        command:
          - mongosh
          - --quiet
          - --eval
          - |
            db = connect("mongodb://" + process.env.MEMBERS + "/admin?replicaSet=" + process.env.REPLICA_SET);
            const host = process.env.KB_LEAVE_MEMBER_POD_FQDN + ":27017";
            if (rs.conf().members.some(m => m.host == host)) rs.remove(host);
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
        switchover: mongo:7.0.22
        memberJoin: mongo:7.0.22
        memberLeave: mongo:7.0.22
    - name: 8.0.12
      serviceVersion: 8.0.12
      images:
        mongodb: mongo:8.0.12
        roleProbe: mongo:8.0.12
        switchover: mongo:8.0.12
        memberJoin: mongo:8.0.12
        memberLeave: mongo:8.0.12
