# MySQL on the official image. This has run only on the simulated node: its
# commands have not been run on the real database.
#
# It does not set up replication. Members after the first start read-only, and
# switchover works once you have joined them by Group Replication. The root
# account has no password and is open only from inside the pod.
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
  podManagementPolicy: OrderedReady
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
  vars:
    - name: MEMBERS
      valueFrom: {componentVarRef: {podFQDNs: Required}}
    - {name: MYSQL_ALLOW_EMPTY_PASSWORD, value: "yes"}
    - {name: MYSQL_ROOT_HOST, value: localhost}
  runtime:
    volumes:
      - {name: socket, emptyDir: {}}
    containers:
      - name: mysql
        image: mysql:8.4.6
        command:
          - sh
          - -ec
          - |
            first=${MEMBERS%%,*} read_only=ON
            [ "${first%%.*}" != "$POD_NAME" ] || read_only=OFF
            exec docker-entrypoint.sh mysqld --datadir /var/lib/mysql/data --read-only=$read_only \
              --server-id $((${POD_NAME##*-} + 1)) --report-host "$POD_NAME.${first#*.}" \
              --gtid-mode=ON --enforce-gtid-consistency=ON
        env:
          - name: POD_NAME
            valueFrom: {fieldRef: {fieldPath: metadata.name}}
        ports:
          - {name: mysql, containerPort: 3306}
        readinessProbe:
          tcpSocket: {port: mysql}
        volumeMounts:
          - {name: data, mountPath: /var/lib/mysql}
          - {name: socket, mountPath: /var/run/mysqld}
  lifecycleActions:
    roleProbe:
      periodSeconds: 2
      exec:
        image: mysql:8.4.6
        container: mysql
        command:
          - sh
          - -ec
          - |
            mysql -uroot -Nse "SELECT IF(@@read_only, 'secondary', 'primary')"
    switchover:
      exec:
        image: mysql:8.4.6
        container: mysql
        command:
          - sh
          - -ec
          - |
            [ "$KB_SWITCHOVER_ROLE" = primary ] || exit 0
            id=$(mysql -uroot -Nse "SELECT member_id FROM performance_schema.replication_group_members
              WHERE member_role = 'SECONDARY' AND member_state = 'ONLINE'
              AND member_host LIKE '${KB_SWITCHOVER_CANDIDATE_FQDN:-%}' LIMIT 1")
            [ -n "$id" ] || { echo "no member can take over" >&2; exit 1; }
            mysql -uroot -e "SELECT group_replication_set_as_primary('$id')"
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
        switchover: mysql:8.0.43
    - name: 8.4.6
      serviceVersion: 8.4.6
      images:
        mysql: mysql:8.4.6
        roleProbe: mysql:8.4.6
        switchover: mysql:8.4.6
