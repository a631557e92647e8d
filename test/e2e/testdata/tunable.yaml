# An addon with parameters. Its definitions are named after the test's namespace.
apiVersion: parameters.kubeblocks.io/v1alpha1
kind: ParametersDefinition
metadata: {name: NAMESPACE}
spec:
  fileName: db.cnf
  immutableParameters: [data_dir]
  parametersSchema:
    topLevelKey: Server
    cue: |
      #Server: {
        connections?: int & >=1 & <=1000
        buffer?:      int
        banner?:      string
        data_dir?:    string
        ...
      }
---
apiVersion: parameters.kubeblocks.io/v1alpha1
kind: ParamConfigRenderer
metadata: {name: NAMESPACE}
spec:
  componentDef: NAMESPACE
  parametersDefs: [NAMESPACE]
  configs:
    - name: db.cnf
      fileFormatConfig: {format: ini, iniConfig: {sectionName: server}}
      reRenderResourceTypes: [vscale]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: template}
data:
  db.cnf: |
    [server]
    connections=100
    buffer={{ div (getContainerMemory (index $.podSpec.containers 0)) 2097152 }}
---
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata: {name: NAMESPACE}
spec:
  serviceVersion: 1.0.0
  configs:
    - {name: config, template: template, namespace: NAMESPACE, volumeName: config, externalManaged: true}
  runtime:
    containers:
      - {name: db, image: "db:1.0.0", volumeMounts: [{name: config, mountPath: /etc/db}]}
