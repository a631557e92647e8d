package kube

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/record"
)

// echoingServer has a Custom op, and a webhook that refuses every write and quotes it.
func echoingServer(t *testing.T, rule string) *Actor {
	t.Helper()
	objects := map[string]string{
		"op": `{metadata: {uid: u}, spec: {clusterName: c, custom: {components: [{componentName: db, parameters: [
  {name: account, value: sword}, {name: statement, value: 'swordfish "marlin" $(A)'}]}]}}}`,
		"def": `{metadata: {name: def}, spec: {preConditions: [{rule: {expression: '` + rule + `'}}],
  podInfoExtractors: [{name: any, env: [{name: LENT, valueFrom: {envRef: {envName: OWN}}}]}],
  actions: [{name: job, workload: {type: Job, podInfoExtractorName: any}},
    {name: patch, parameters: [statement], resourceModifier: {resource: {kind: ConfigMap, name: notes},
      jsonPatches: [{op: add, path: /data/a, value: "run $(statement)"}]}}]}}`,
		"c":      `{spec: {componentSpecs: [{name: db, env: [{name: OWN, value: barracuda}]}]}}`,
		"c-db-0": `{metadata: {name: c-db-0}, spec: {containers: [{name: db, env: [{name: OWN, value: barracuda}]}]}}`,
		"notes":  `{metadata: {name: notes}, data: {}}`,
		"events": `{apiVersion: v1, kind: EventList}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		refuse := func(code int, message string) {
			w.WriteHeader(code)
			quoted, _ := json.Marshal(message)
			fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": %d, "message": %s}`, code, quoted)
		}
		sent, _ := io.ReadAll(r.Body)
		switch object, found := objects[path.Base(r.URL.Path)]; {
		case r.Method != http.MethodGet:
			refuse(http.StatusForbidden, `admission webhook "policy" denied the request: `+string(sent))
		case !found:
			refuse(http.StatusNotFound, "there is none")
		default:
			raw, _ := yaml.YAMLToJSON([]byte(object))
			fmt.Fprint(w, string(raw))
		}
	}))
	t.Cleanup(server.Close)
	actor, err := New(&rest.Config{Host: server.URL}, convert.New(nil))
	if err != nil {
		t.Fatal(err)
	}
	return actor
}

func customStep(verb record.Verb, target record.Ref, custom record.CustomStep) record.Step {
	custom.Op, custom.Definition, custom.Component = record.Ref{Kind: record.KindOpsRequest, Namespace: "ns", Name: "op"}, "def", "db"
	return record.Step{Verb: verb, Target: target, Op: "u", Content: &record.Content{Custom: &custom}}
}

func checkFailure(t *testing.T, actor *Actor, step record.Step, class record.FailureClass, says string) {
	t.Helper()
	_, failure := actor.Do(t.Context(), step)
	if failure == nil || failure.Class != class || !strings.Contains(failure.Message, says) {
		t.Fatalf("got %+v, want %s with %q", failure, class, says)
	}
	for _, secret := range []string{"fish", "marlin", "barracuda"} {
		if strings.Contains(failure.Message, secret) {
			t.Errorf("%s is in: %s", secret, failure.Message)
		}
	}
}

func TestARefusalQuotesNoValueOfACustomOp(t *testing.T) {
	actor := echoingServer(t, "true")
	create := customStep(record.VerbCreate, record.Ref{Kind: record.KindJob, Namespace: "ns", Name: "task"},
		record.CustomStep{Action: "job", Pod: "c-db-0"})
	create.Body = []byte(`{"spec": {"template": {"spec": {"containers": [{"env": [{"name": "KB_COMP_NAME", "value": "broker"}]}]}}}}`)
	checkFailure(t, actor, create, record.FailureRefused, `"broker"`)

	notes := record.Ref{Kind: record.KindConfigMap, Namespace: "ns", Name: "notes"}
	checkFailure(t, actor, customStep(record.VerbModify, notes, record.CustomStep{Action: "patch"}), record.FailureRefused, "/data/a")
}

func TestABrokenPreconditionQuotesNoValue(t *testing.T) {
	for rule, says := range map[string]string{
		`{{ range .parameters.statement }}{{ end }}`:               ".parameters.statement",
		`{{ range slice .parameters.statement 1 }}{{ end }}`:       "precondition 1",
		`{{ eq .cluster.spec .component.spec }}`:                   "error calling eq",
		`{{ eq (index .component.spec.env 0).value 1 }}`:           "incompatible types for comparison",
		`{{ range (index .component.spec.env 0).value }}{{ end }}`: "precondition 1",
		`{{ upper .parameters.account }}`:                          `"upper" not defined`,
		`{{ range 100000 }}{{ end }}`:                              "turns",
	} {
		step := customStep(record.VerbCheck, record.Ref{}, record.CustomStep{Check: record.CheckPreconditions})
		checkFailure(t, echoingServer(t, rule), step, record.FailureInvalid, says)
	}
}
