# Refuses a stamp that names anyone but its writer. It runs in the API server, so it holds while the engine is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: opslog-stamp
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [operations.kubeblocks.io]
        apiVersions: [v1alpha1]
        resources: [opsrequests]
        operations: [CREATE, UPDATE]
      - apiGroups: [apps.kubeblocks.io]
        apiVersions: [v1]
        resources: [clusters]
        operations: [CREATE, UPDATE]
      - apiGroups: [opslog.io]
        apiVersions: [v1]
        resources: [opsrollouts]
        operations: [CREATE, UPDATE]
  variables:
    - name: written
      expression: "has(object.metadata.annotations) ? object.metadata.annotations : {}"
    - name: stored
      expression: "oldObject != null && has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}"
    - name: forged
      expression: >-
        variables.written.filter(key, key.startsWith('opslog.io/') && key.endsWith('-by') &&
        variables.written[key] != request.userInfo.username &&
        !(key in variables.stored && variables.stored[key] == variables.written[key]))
  validations:
    - expression: size(variables.forged) == 0
      reason: Forbidden
      message: an opslog.io/*-by annotation is forged; leave it out, and opslog sets it
      messageExpression: "'the annotation ' + string(variables.forged[0]) + ' is forged: it names another user; leave it out, and opslog sets it'"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: opslog-stamp
spec:
  policyName: opslog-stamp
  validationActions: [Deny]
