# A definition with a var of each sort that needs the executor or the API server, and one that refers to it. No image here exists.
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata: {name: vars-store}
spec:
  roles:
    - {name: leader, updatePriority: 2}
    - {name: follower, updatePriority: 1}
  systemAccounts: [{name: root, initAccount: true}]
  services:
    - {name: client, serviceName: client, spec: {ports: [{name: client, port: 7000}]}}
    - {name: peer, serviceName: peer, podService: true, spec: {type: LoadBalancer, ports: [{name: peer, port: 7001}]}}
  configs: [{name: conf, template: conf, namespace: NAMESPACE, volumeName: conf, restartOnFileChange: true}]
  vars:
    - {name: FOLDER, value: /var/lib/hidden-store}
    - {name: FILE, expression: '{{ .FOLDER | base }}/$(PORT).db'}
    - name: PORT
      valueFrom: {hostNetworkVarRef: {optional: true, container: {name: db, port: {name: client, option: Optional}}}}
      expression: '{{ index . "PORT" | default 7000 }}'
    - {name: SIZE, valueFrom: {configMapKeyRef: {name: sizes, key: cache}}, expression: '{{ .SIZE }}M'}
    - {name: EXTRA, valueFrom: {configMapKeyRef: {name: sizes, key: cache}}}
    - {name: PODS, valueFrom: {componentVarRef: {podNames: Required}}}
    - {name: LEADER, valueFrom: {componentVarRef: {podNamesForRole: {role: leader, option: Required}}}}
    - {name: PEERS, valueFrom: {serviceVarRef: {name: peer, host: Required, loadBalancer: Required}}}
    - {name: PEER_PORTS, valueFrom: {serviceVarRef: {name: peer, port: {name: peer, option: Required}}}}
    - {name: TLS, valueFrom: {tlsVarRef: {enabled: Optional}}}
    - {name: PASSWORD, valueFrom: {credentialVarRef: {name: root, password: Required}}}
    - {name: LOGIN, expression: 'root/$(PASSWORD)/{{ .PORT }}'}
  runtime:
    containers: [{name: db, image: "db:1", volumeMounts: [{name: conf, mountPath: /conf}]}]
  lifecycleActions:
    roleProbe: {exec: {command: [role]}, periodSeconds: 1}
    switchover: {exec: {command: [switchover]}}
    memberJoin: {exec: {command: [join]}}
    memberLeave: {exec: {command: [leave]}}
---
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata: {name: vars-client}
spec:
  serviceRefDeclarations: [{name: store, serviceRefDeclarationSpecs: [{serviceKind: store, serviceVersion: ".*"}]}]
  vars:
    - {name: ENDPOINT, valueFrom: {serviceRefVarRef: {name: store, endpoint: Required}}}
    - {name: LEADER, valueFrom: {serviceRefVarRef: {name: store, podFQDNs: Required}}}
    - {name: PASSWORD, valueFrom: {serviceRefVarRef: {name: store, password: Required}}}
  runtime:
    containers: [{name: app, image: "app:1"}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: conf}
data: {db.conf: "file={{ .FILE }} leader={{ .LEADER }} extra={{ .EXTRA }}"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: sizes}
data: {cache: "64"}
