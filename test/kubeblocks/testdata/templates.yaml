# A definition whose templates call each built-in function, and read the built-in objects.
apiVersion: v1
kind: ConfigMap
metadata: {name: rendered-sized, namespace: default}
data:
  sized.conf: |
    {{- $db := getContainerByName $.podSpec.containers "db" }}
    {{- $other := getContainerByName $.podSpec.containers "other" }}
    memory={{ getContainerMemory $db }} {{ getContainerRequestMemory $db }} {{ getContainerMemory $other }}
    cpu={{ getContainerCPU $db }} {{ getContainerCPU $other }}
    buffer={{ callBufferSizeByResource $db }} {{ callBufferSizeByResource $other }}
    port={{ getPortByName $db "db" | toJson }} {{ getPortByName $db "none" }}
    path={{ getVolumePathByName $db "data" }} {{ getVolumePathByName $db "none" }}
    volume={{ getPVCByName $.podSpec.volumes "scratch" | toJson }} {{ getPVCByName $.podSpec.volumes "none" }}
    storage={{ getComponentPVCSizeByName $.component "data" }} {{ getComponentPVCSizeByName $.component "none" }}
    claim={{ getPVCSize (index $.component.volumeClaimTemplates 0) }}
    env={{ getEnvByName $db "ZONE" }} {{ getEnvByName $db "BOTH" }} {{ getEnvByName $db "MINE" }} {{ getEnvByName $db "NONE" }}
    arg={{ getArgByName $db "any" }}
    {{- with $.component }}
    component={{ .name }} {{ .fullCompName }} {{ .clusterName }} {{ .compDefName }} {{ .serviceVersion }} {{ .replicas }} {{ .tlsConfig }}
    resources={{ toJson .resources }}
    {{- end }}
    cluster={{ $.cluster.metadata.name }} {{ hasKey $.cluster.metadata.annotations "none" }} {{ $.clusterDomain }}
    specs={{ range $.cluster.spec.componentSpecs }}{{ .name }} {{ .componentDef }} {{ .serviceVersion }}{{ end }}
    vars={{ .MEMBERS }} {{ index $ "NONE" }}
    yaml={{ fromYaml "a: [1, yes]" }} {{ fromYamlArray "[{b: 2}]" }} {{ regexStringSubmatch "(a+)(b)" "caab" }}
    {{- range $cpu := list "0" "500m" "1" "1500m" "4" "64" }}
    {{- range $memory := list "0" "512Mi" "1Gi" "1100Mi" "2Gi" "3Gi" "4Gi" "7G" "16Gi" "256Gi" }}
    {{- $c := dict "resources" (dict "limits" (dict "cpu" $cpu "memory" $memory)) }}
    pool-{{ $cpu }}-{{ $memory }}={{ callBufferSizeByResource $c }} {{ callBufferSizeByResource $c true }}
    {{- end }}
    {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: rendered-members, namespace: default}
data:
  members.conf: |
    members={{ .MEMBERS }}
    memory={{ getContainerMemory (index $.podSpec.containers 0) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: rendered-plain, namespace: default}
data:
  plain.conf: |
    {{ .MEMBERS }} {{ index . "NONE" }} {{ hasKey . "MEMBERS" }} {{ eq (index . "NONE") "" }} {{ index . "NONE" | default 7 }}
    {{ mulf 3 0.7 }} {{ round 2.345 2 }} {{ semverCompare ">=8" "8.0.1" }} {{ snakecase "MaxClients" }} {{ ne 1 (add 1 1) }}
---
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata:
  name: rendered
  annotations: {kubeblocks.io/crd-api-version: apps.kubeblocks.io/v1}
spec:
  serviceVersion: 1.0.0
  vars:
    - {name: MEMBERS, valueFrom: {componentVarRef: {podNames: Required}}}
  configs:
    - {name: sized, template: rendered-sized, namespace: default, volumeName: sized, externalManaged: true}
    - {name: members, template: rendered-members, namespace: default, volumeName: members, externalManaged: true}
    - {name: plain, template: rendered-plain, namespace: default, volumeName: plain}
  runtime:
    volumes: [{name: scratch, emptyDir: {}}]
    containers:
      - name: db
        image: rendered:1.0.0
        ports: [{name: db, containerPort: 7000, protocol: TCP}]
        env: [{name: ZONE, value: UTC}, {name: BOTH, value: $(ZONE)/$(MINE)}]
        volumeMounts:
          - {name: data, mountPath: /data}
          - {name: sized, mountPath: /sized}
          - {name: members, mountPath: /members}
          - {name: plain, mountPath: /plain}
      - {name: other, image: "rendered:1.0.0"}
---
apiVersion: parameters.kubeblocks.io/v1alpha1
kind: ParamConfigRenderer
metadata: {name: rendered}
spec:
  componentDef: rendered
  configs:
    - {name: sized.conf, fileFormatConfig: {format: properties}, reRenderResourceTypes: [vscale]}
    - {name: members.conf, fileFormatConfig: {format: properties}, reRenderResourceTypes: [hscale]}
