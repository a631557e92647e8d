# For standalone mode: refuses to delete a DoNotTerminate Cluster, or a namespace that has one.
# It runs in the API server, so it holds while the engine is down. It lets a request pass that it cannot judge.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: opslog-deletion.clusters
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [apps.kubeblocks.io]
        apiVersions: [v1]
        resources: [clusters]
        operations: [DELETE]
  validations:
    - expression: oldObject.spec.terminationPolicy != 'DoNotTerminate'
      reason: Forbidden
      message: its terminationPolicy is DoNotTerminate; to delete it, first set that to Delete or WipeOut
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: opslog-deletion.clusters
spec:
  policyName: opslog-deletion.clusters
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: opslog-deletion.namespaces
spec:
  # With Fail, no namespace could be deleted while the CRD is missing.
  failurePolicy: Ignore
  paramKind: {apiVersion: apps.kubeblocks.io/v1, kind: Cluster}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces]
        operations: [DELETE]
  validations:
    - expression: params.spec.terminationPolicy != 'DoNotTerminate'
      reason: Forbidden
      message: it has a Cluster whose terminationPolicy is DoNotTerminate
      messageExpression: "'its Cluster ' + string(params.metadata.name) + ' has terminationPolicy DoNotTerminate; first set that to Delete or WipeOut'"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: opslog-deletion.namespaces
spec:
  policyName: opslog-deletion.namespaces
  # These are all the Clusters of the namespace that the request is about.
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
