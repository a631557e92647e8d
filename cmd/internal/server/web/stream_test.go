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
	// lives counts the earlier objects of each name, so that the next has a new UID.
	lives map[string]int
}

var apiVersions = map[string]string{
	"Pod": "v1", "Cluster": "apps.kubeblocks.io/v1", "OpsRequest": "operations.kubeblocks.io/v1alpha1",
	"Backup": "dataprotection.kubeblocks.io/v1alpha1", "Parameter": "parameters.kubeblocks.io/v1alpha1",
}

func newStream() *stream {
	return &stream{now: time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC), lives: map[string]int{}}
}

func (s *stream) play(t testing.TB) *store.Store {
	read, err := dump.Read(s.Bytes())
	must(t, err)
	views, err := replay.Play(t.Context(), read)
	must(t, err)
	return views
}

func (s *stream) stamp() string { return s.now.Format(time.RFC3339) }

// see adds an object. Rest holds the end of its metadata, and what follows.
func (s *stream) see(after time.Duration, kind, cluster, name, rest string) {
	s.event("MODIFIED", after, kind, cluster, name, rest)
}

func (s *stream) event(change string, after time.Duration, kind, cluster, name, rest string) {
	s.now, s.version = s.now.Add(after), s.version+1
	fmt.Fprintf(s, `{"type":%q,"time":%q,"object":{"apiVersion":%q,"kind":%q,`,
		change, s.now.Format(time.RFC3339Nano), apiVersions[kind], kind)
	fmt.Fprintf(s, `"metadata":{"namespace":"prod","name":%q,"uid":"uid-%[1]s-%d","resourceVersion":"%d",`, name, s.lives[name], s.version)
	fmt.Fprintf(s, `"labels":{"app.kubernetes.io/managed-by":"kubeblocks","app.kubernetes.io/instance":%q,`+
		`"apps.kubeblocks.io/component-name":"db"}%s}}`+"\n", cluster, rest)
}

// deleting is the metadata of an object whose deletion has just been asked for.
func (s *stream) deleting() string {
	return fmt.Sprintf(`,"deletionTimestamp":%q,"finalizers":["example.com/held"]`, s.stamp())
}

// clusterBody is a version of a Cluster. Each generation has other memory.
func (s *stream) clusterBody(generation int, writer, phase string) string {
	return fmt.Sprintf(`,"generation":%d,"managedFields":[{"manager":%q,"operation":"Update","time":%q,"fieldsV1":{"f:spec":{}}}]},`+
		`"spec":{"componentSpecs":[{"name":"db","componentDef":"db","replicas":3,"resources":{"limits":{"memory":"%[1]dGi"}}}]},`+
		`"status":{"phase":%[4]q,"components":{"db":{"phase":%[4]q}},"observedGeneration":%[1]d}`, generation, writer, s.stamp(), phase)
}

func (s *stream) cluster(name string) { s.edit(name, 1, "kubectl-create", "Running") }

func (s *stream) edit(name string, generation int, writer, phase string) {
	s.see(time.Second, "Cluster", name, name, s.clusterBody(generation, writer, phase))
}

// healthy adds a Cluster with all its pods.
func (s *stream) healthy(name string) {
	s.cluster(name)
	for ordinal := range 3 {
		s.pod(0, name, ordinal, "")
	}
}

func (s *stream) removeCluster(name string) {
	s.event("DELETED", time.Second, "Cluster", name, name, s.deleting()+s.clusterBody(1, "kubectl-create", "Deleting"))
}

// pod is Ready, unless there is a message: then it fits no node.
func (s *stream) pod(after time.Duration, cluster string, ordinal int, message string) {
	s.see(after, "Pod", cluster, fmt.Sprintf("%s-db-%d", cluster, ordinal), s.podBody(message))
}

func (s *stream) podBody(message string) string {
	status := `"spec":{"nodeName":"a"},"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}`
	if message != "" {
		status = fmt.Sprintf(`"status":{"phase":"Pending","conditions":[{"type":"PodScheduled","status":"False","reason":"Unschedulable","message":%q,"lastTransitionTime":%q}]}`, message, s.stamp())
	}
	return "}," + status
}

func (s *stream) opBody(cluster, opType, phase string) string {
	return fmt.Sprintf(`,"generation":1,"creationTimestamp":%q},"spec":{"type":%q,"clusterName":%q},`+
		`"status":{"phase":%q,"progress":"0/3","clusterGeneration":1,"startTimestamp":%[1]q}`, s.stamp(), opType, cluster, phase)
}

func (s *stream) op(cluster, name, phase string) {
	s.see(time.Second, "OpsRequest", cluster, name, s.opBody(cluster, "Start", phase))
}

func (s *stream) removeOp(cluster, name, phase string) {
	s.event("DELETED", time.Second, "OpsRequest", cluster, name, s.opBody(cluster, "Start", phase))
	s.lives[name]++
}

// stuck adds a Cluster whose op waits for a pod with that message.
func (s *stream) stuck(cluster, op, message string) {
	s.cluster(cluster)
	s.pod(time.Second, cluster, 0, "")
	s.pod(time.Second, cluster, 1, "")
	s.op(cluster, op, "Running")
	s.pod(time.Second, cluster, 2, message)
}

// down adds a Cluster that a direct edit has left with no pod that runs.
func (s *stream) down(cluster, message string) {
	s.healthy(cluster)
	s.edit(cluster, 2, "argocd-controller", "Updating")
	for ordinal := range 3 {
		name := fmt.Sprintf("%s-db-%d", cluster, ordinal)
		s.lives[name]++
		s.see(time.Second, "Pod", cluster, name, fmt.Sprintf(`,"creationTimestamp":%q`, s.stamp())+s.podBody(message))
	}
}
