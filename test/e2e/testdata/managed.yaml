# A definition with externally managed configs. Only one of the renderer's files says which template has it.
apiVersion: parameters.kubeblocks.io/v1alpha1
kind: ParamConfigRenderer
metadata: {name: NAMESPACE}
spec:
  componentDef: NAMESPACE
  parametersDefs: [NAMESPACE, NAMESPACE-tools]
  configs:
    - {name: kv.conf, reRenderResourceTypes: [vscale]}
    - {name: proxy.conf}
    - {name: members.conf, templateName: members, reRenderResourceTypes: [hscale]}
---
apiVersion: parameters.kubeblocks.io/v1alpha1
kind: ParametersDefinition
metadata: {name: NAMESPACE}
spec:
  fileName: members.conf
  reloadAction: {autoTrigger: {processName: kv}}
---
apiVersion: parameters.kubeblocks.io/v1alpha1
kind: ParametersDefinition
metadata: {name: NAMESPACE-tools}
spec:
  fileName: kv.conf
  reloadAction:
    shellTrigger:
      toolsSetup:
        mountPoint: /tools
        toolConfigs:
          - {name: reloader, image: "reloader:1", asContainerImage: true}
          - {name: copy, image: "kvctl:0", command: [cp, /kvctl, /tools], imageMappings: [{serviceVersions: [1.0.0], image: "kvctl:1"}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: sized}
data:
  kv.conf: >-
    {{- $kv := getContainerByName $.podSpec.containers "kv" -}}
    buffer={{ div (getContainerMemory $kv) 2097152 }} port={{ (getPortByName $kv "kv").containerPort }}
    cluster={{ $.cluster.metadata.name }} members={{ splitList "," .MEMBERS | len }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: fixed}
data:
  proxy.conf: connections={{ div (getContainerMemory (index $.podSpec.containers 0)) 1048576 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: members}
data:
  members.conf: "{{ .MEMBERS }}"
---
apiVersion: v1
kind: ConfigMap
metadata: {name: plain}
data:
  token: "{{ randAlphaNum 24 }}"
---
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata: {name: NAMESPACE}
spec:
  serviceVersion: 1.0.0
  vars:
    - {name: MEMBERS, valueFrom: {componentVarRef: {podNames: Required}}}
  configs:
    - {name: sized, template: sized, namespace: NAMESPACE, volumeName: sized, externalManaged: true}
    - {name: fixed, template: fixed, namespace: NAMESPACE, volumeName: fixed, externalManaged: true}
    - {name: members, template: members, namespace: NAMESPACE, volumeName: members, externalManaged: true}
    - {name: plain, template: plain, namespace: NAMESPACE, volumeName: plain, defaultMode: 0555, restartOnFileChange: true}
  runtime:
    containers:
      - name: kv
        image: kv:1.0.0
        ports: [{name: kv, containerPort: 7000}]
        volumeMounts:
          - {name: sized, mountPath: /sized}
          - {name: fixed, mountPath: /fixed}
          - {name: members, mountPath: /members}
          - {name: plain, mountPath: /plain}
      - {name: metrics, image: "metrics:1", volumeMounts: [{name: kb-tools, mountPath: /opt/tools}]}
---
apiVersion: apps.kubeblocks.io/v1
kind: Cluster
metadata: {name: shop}
spec:
  terminationPolicy: Delete
  componentSpecs:
    - name: kv
      componentDef: NAMESPACE
      replicas: 2
      podUpdatePolicy: PreferInPlace
      resources: {limits: {cpu: "1", memory: 1Gi}, requests: {cpu: "1", memory: 1Gi}}
      # FIELDS
