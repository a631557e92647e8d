package realnode

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
)

// putDefinition writes a parameter into etcd, from a Job. Its first action fails on purpose, and is passed over.
const putDefinition = `
apiVersion: operations.kubeblocks.io/v1alpha1
kind: OpsDefinition
metadata: {name: put}
spec:
  preConditions: [{rule: {expression: '{{ eq .component.status.phase "Running" }}', message: It is not Running.}}]
  parametersSchema: {openAPIV3Schema: {required: [note], properties: {note: {type: string}}}}
  podInfoExtractors:
    - {name: any, podSelector: {}, env: [{name: ADDRESS, valueFrom: {fieldPath: {fieldPath: .status.podIP}}}]}
  actions:
    - name: stumble
      failurePolicy: Ignore
      workload:
        type: Pod
        podSpec:
          securityContext: &pod {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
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
              image: busybox:1.37.0-musl
              securityContext: *container
              command:
                - sh
                - -ec
                - |
                  encode() { printf %s "$1" | base64 | tr -d '\n'; }
                  key=$( encode "$KB_OPS_NAME" ); value=$( encode "$note" )
                  wget -O - --post-data "{\"key\": \"$key\", \"value\": \"$value\"}" "http://$ADDRESS:2379/v3/kv/put"`

// customOp has the real Job controller and kubelet run a Custom op, and reads from etcd what its Job has written.
func customOp(n *node) {
	n.create("etcd", 3, etcdEdits("")...)
	n.Put(putDefinition)
	// The kubelet would expand the first two, and a shell the rest.
	const note = `$(KB_OPS_NAME) costs $$5"; reboot`
	op := n.Request("note", etcd.Cluster, fmt.Sprintf(
		"type: Custom, custom: {opsDefinitionName: put, components: [{componentName: %s, parameters: [{name: note, value: '%s'}]}]}",
		etcd.Component, note))
	actions := n.AwaitSucceed(op, "2/2").Status.Components[etcd.Component].ProgressDetails
	if actions[0].Status != opsv1.ProgressFailed || !strings.Contains(actions[0].Message, "exited with code 3") {
		n.T.Errorf("the first action is %s: %s", actions[0].Status, actions[0].Message)
	}
	if value, writes := n.readKey(op); value != note || writes != "1" {
		n.T.Errorf("etcd has %q after %s writes, and not %q after 1", value, writes, note)
	}
	n.Eventually("the Job and its pod to go", func() error {
		if left := n.Kubectl("get", "jobs,pods", "-o", "name"); strings.Contains(left, "-put-") {
			return fmt.Errorf("there is still %s", left)
		}
		return nil
	})
}

// readKey returns the value of a key in etcd, and how often it has been written.
func (n *node) readKey(key string) (value, writes string) {
	n.Eventually("etcd to have the key", func() error {
		query := fmt.Sprintf(`{"key": %q}`, base64.StdEncoding.EncodeToString([]byte(key)))
		url := "http://" + n.Pods(etcd)[0].Status.PodIP + ":2379/v3/kv/range"
		request, err := http.NewRequestWithContext(n.T.Context(), http.MethodPost, url, strings.NewReader(query))
		n.Must(err)
		response, err := new(http.Transport).RoundTrip(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		var answer struct {
			Kvs []struct {
				Value   []byte
				Version string
			}
		}
		if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || len(answer.Kvs) == 0 {
			return fmt.Errorf("it answers %s, with no such key", response.Status)
		}
		value, writes = string(answer.Kvs[0].Value), answer.Kvs[0].Version
		return nil
	})
	return value, writes
}
