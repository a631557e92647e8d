package realnode

import (
	"fmt"
	"strings"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/dbtest"
)

// putDefinition writes a parameter into etcd, from a Job that borrows a member's certificate.
// Its first action fails on purpose, and is passed over.
const putDefinition = `
apiVersion: operations.kubeblocks.io/v1alpha1
kind: OpsDefinition
metadata: {name: put}
spec:
  preConditions: [{rule: {expression: '{{ eq .component.status.phase "Running" }}', message: It is not Running.}}]
  parametersSchema: {openAPIV3Schema: {required: [note], properties: {note: {type: string}}}}
  podInfoExtractors:
    - name: any
      podSelector: {}
      env: [{name: NAMESPACE, valueFrom: {fieldPath: {fieldPath: .metadata.namespace}}}]
      volumeMounts: [{name: tls, mountPath: /tls}]
  actions:
    - name: stumble
      failurePolicy: Ignore
      workload:
        type: Pod
        podSpec:
          securityContext: &pod {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: main
              image: busybox:1.37.0-musl
              securityContext: &container {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              command: [sh, -c, exit 3]
    - name: put
      workload:
        type: Job
        podInfoExtractorName: any
        podSpec:
          securityContext: *pod
          containers:
            - name: main
              image: gcr.io/etcd-development/etcd:v3.5.21
              securityContext: *container
              command: [etcdctl, --cacert, /tls/tls.crt, --cert, /tls/tls.crt, --key, /tls/tls.key, --dial-timeout, 1m, --command-timeout, 1m]
              args: [--endpoints, "https://meta-etcd-0.meta-etcd-headless.$(NAMESPACE).svc.cluster.local:2379", put, $(KB_OPS_NAME), $(note)]`

// customOp has the real Job controller and kubelet run a Custom op, and reads from etcd what its Job has written.
func customOp(n *node) {
	client := n.create("etcd", 3, etcdEdits("")...).DB.(dbtest.Etcd)
	n.Put(putDefinition)
	// The kubelet would expand the first two, and a shell would run the rest.
	const note = `$(KB_OPS_NAME) costs $$5"; reboot`
	op := n.Request("note", etcd.Cluster, fmt.Sprintf(
		"type: Custom, custom: {opsDefinitionName: put, components: [{componentName: %s, parameters: [{name: note, value: '%s'}]}]}",
		etcd.Component, note))
	actions := n.AwaitSucceed(op, "2/2").Status.Components[etcd.Component].ProgressDetails
	if actions[0].Status != opsv1.ProgressFailed || !strings.Contains(actions[0].Message, "exited with code 3") {
		n.T.Errorf("the first action is %s: %s", actions[0].Status, actions[0].Message)
	}
	n.Eventually("etcd to have the note, written once", func() error {
		value, writes, err := client.Get(n.T.Context(), op)
		if err == nil && (value != note || writes != 1) {
			err = fmt.Errorf("it has %q after %d writes", value, writes)
		}
		return err
	})
	n.Eventually("the Job and its pod to go", func() error {
		if left := n.Kubectl("get", "jobs,pods", "-o", "name"); strings.Contains(left, "-put-") {
			return fmt.Errorf("there is still %s", left)
		}
		return nil
	})
}
