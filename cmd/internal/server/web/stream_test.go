package web_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/opslog/opslog/cmd/internal/cli/ui"
	"github.com/opslog/opslog/events/dump"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/store"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve runs opslog ui until the test ends, and returns the address that it prints.
func serve(t testing.TB, stdin []byte, args ...string) string {
	t.Helper()
	printed, stdout := io.Pipe()
	cmd := ui.Command()
	cmd.SetArgs(append(args, "-o", "json"))
	cmd.SetIn(bytes.NewReader(stdin))
	cmd.SetOut(stdout)
	cmd.SetErr(io.Discard)
	cmd.SilenceUsage = true
	go func() { stdout.CloseWithError(cmd.ExecuteContext(t.Context())) }()
	var answer struct{ URL string }
	must(t, json.NewDecoder(printed).Decode(&answer))
	return answer.URL
}

// A stream is a made-up watch of one-component Clusters in the namespace prod.
type stream struct {
	bytes.Buffer
	now     time.Time
	version int
}

var apiVersions = map[string]string{"Pod": "v1", "Cluster": "apps.kubeblocks.io/v1", "OpsRequest": "operations.kubeblocks.io/v1alpha1"}

func newStream() *stream { return &stream{now: time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC)} }

func (s *stream) play(t testing.TB) *store.Store {
	read, err := dump.Read(s.Bytes())
	must(t, err)
	views, err := replay.Play(t.Context(), read)
	must(t, err)
	return views
}

func (s *stream) stamp() string { return s.now.Format(time.RFC3339) }

func (s *stream) see(after time.Duration, kind, cluster, name, labels, rest string) {
	s.now, s.version = s.now.Add(after), s.version+1
	fmt.Fprintf(s, `{"type":"MODIFIED","time":%q,"object":{"apiVersion":%q,"kind":%q,"metadata":{"namespace":"prod","name":%q,"uid":"uid-%[4]s","resourceVersion":"%d","generation":1,`+
		`"labels":{"app.kubernetes.io/managed-by":"kubeblocks","app.kubernetes.io/instance":%q,"apps.kubeblocks.io/component-name":"db"%s}%s}}`+"\n",
		s.now.Format(time.RFC3339Nano), apiVersions[kind], kind, name, s.version, cluster, labels, rest)
}

func (s *stream) cluster(name string) {
	s.see(time.Second, "Cluster", name, name, "", `},"spec":{"componentSpecs":[{"name":"db","componentDef":"db","replicas":3}]},"status":{"phase":"Running","observedGeneration":1}`)
}

// pod is Ready, unless there is a message: then it fits no node.
func (s *stream) pod(after time.Duration, cluster string, ordinal int, message string) {
	status := `"spec":{"nodeName":"a"},"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}`
	if message != "" {
		status = fmt.Sprintf(`"status":{"phase":"Pending","conditions":[{"type":"PodScheduled","status":"False","reason":"Unschedulable","message":%q,"lastTransitionTime":%q}]}`, message, s.stamp())
	}
	s.see(after, "Pod", cluster, fmt.Sprintf("%s-db-%d", cluster, ordinal), "", "},"+status)
}

func (s *stream) op(cluster, name, phase string) {
	status := fmt.Sprintf(`"phase":%q,"progress":"0/3","clusterGeneration":1,"startTimestamp":%q`, phase, s.stamp())
	s.see(time.Second, "OpsRequest", cluster, name, "", fmt.Sprintf(`,"creationTimestamp":%q},"spec":{"type":"Start","clusterName":%q},"status":{%s}`, s.stamp(), cluster, status))
}

// stuck adds a Cluster whose op waits for a pod with that message.
func (s *stream) stuck(cluster, op, message string) {
	s.cluster(cluster)
	s.pod(time.Second, cluster, 0, "")
	s.pod(time.Second, cluster, 1, "")
	s.op(cluster, op, "Running")
	s.pod(time.Second, cluster, 2, message)
}
