# OpsDefinitions for the Cluster of definitions.yaml. No image or command here exists.
apiVersion: operations.kubeblocks.io/v1alpha1
kind: OpsDefinition
metadata: {name: inspect}
spec:
  preConditions:
    - rule: {expression: '{{ and (eq .component.status.phase "Running") (ne .parameters.depth "0") }}', message: It must go deeper.}
  componentInfos:
    - componentDefinitionName: dem
      serviceName: client
      imageMappings: [{serviceVersions: [1.0.0], images: {main: "inspect:for-1.0"}}]
  podInfoExtractors:
    - name: leader
      podSelector: {role: leader, multiPodSelectionPolicy: Any}
      volumeMounts: [{name: data, mountPath: /data, readOnly: true}]
      env:
        - {name: NODE, valueFrom: {fieldPath: {fieldPath: .spec.nodeName}}}
        - {name: MAYBE, optional: true, valueFrom: {envRef: {envName: ABSENT}}}
    - name: followers
      podSelector: {role: follower, multiPodSelectionPolicy: All}
  parametersSchema:
    openAPIV3Schema:
      required: [depth]
      properties:
        depth: {type: integer, maximum: 9}
        format: {type: string, enum: [text, json]}
        token: {type: string}
  actions:
    - name: scan
      failurePolicy: Ignore
      workload:
        type: Job
        podInfoExtractorName: leader
        backoffLimit: 1
        podSpec:
          containers: [{name: main, image: "inspect:1", resources: {requests: {cpu: 10m}}, env: [{name: OWN, value: first}]}]
    - name: report
      workload:
        type: Pod
        backoffLimit: 1
        podSpec: {containers: [{name: report, image: "inspect:1"}]}
    - name: flush
      exec: {podInfoExtractorName: followers, command: [flush, --depth, $(depth)]}
---
apiVersion: operations.kubeblocks.io/v1alpha1
kind: OpsDefinition
metadata: {name: relay}
spec:
  actions:
    - {name: one, workload: {type: Job, podSpec: {containers: [{name: main, image: "relay:1"}]}}}
    - {name: two, workload: {type: Job, podSpec: {containers: [{name: main, image: "relay:1"}]}}}
    - {name: three, workload: {type: Pod, podSpec: {containers: [{name: main, image: "relay:1"}]}}}
    - {name: four, workload: {type: Job, podSpec: {containers: [{name: main, image: "relay:1"}]}}}
---
apiVersion: operations.kubeblocks.io/v1alpha1
kind: OpsDefinition
metadata: {name: resize-proxy}
spec:
  parametersSchema: {openAPIV3Schema: {properties: {replicas: {type: integer}, reason: {type: string}}}}
  actions:
    - name: resize
      resourceModifier:
        resource: {apiGroup: apps, kind: Deployment, name: proxy}
        jsonPatches:
          - {op: replace, path: /spec/replicas, value: $(replicas)}
          - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--reason=$(reason)"}
        completionProbe:
          initialDelaySeconds: 1
          periodSeconds: 1
          matchExpressions: {success: "{{ eq .status.replicas $(replicas) }}"}
