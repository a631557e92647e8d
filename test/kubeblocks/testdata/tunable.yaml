# A database with one file of parameters, which take effect at a restart.
apiVersion: v1
kind: ConfigMap
metadata: {name: tunable-template, namespace: default}
data:
  db.ini: |
    [server]
    connections=100
---
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata:
  name: tunable
  annotations: {kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1}
spec:
  serviceVersion: 1.0.0
  configs:
    - {name: config, template: tunable-template, namespace: default, volumeName: config, externalManaged: true}
  runtime:
    containers:
      - name: db
        image: tunable:1.0.0
        volumeMounts: [{name: data, mountPath: /data}, {name: config, mountPath: /etc/db}]
---
apiVersion: parameters.kubeblocks.io/v1alpha1
kind: ParametersDefinition
metadata: {name: tunable}
spec:
  fileName: db.ini
  staticParameters: [connections]
  parametersSchema:
    topLevelKey: Server
    cue: |
      #Server: {
        connections?: int & >=1 & <=1000
      }
      server: #Server
---
apiVersion: parameters.kubeblocks.io/v1alpha1
kind: ParamConfigRenderer
metadata: {name: tunable}
spec:
  componentDef: tunable
  parametersDefs: [tunable]
  configs:
    - name: db.ini
      templateName: config
      fileFormatConfig: {format: ini, iniConfig: {sectionName: server}}
