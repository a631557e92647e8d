package history

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/events/dump"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/replay"
)

// corpus reads a trace of real KubeBlocks controllers, which is outside data.
func corpus(t *testing.T, name string) []byte {
	t.Helper()
	file, err := os.ReadFile(filepath.Join("../../../../../shared/corpus/traces", name))
	if err != nil {
		t.Skipf("outside data is absent: %v", err)
	}
	return file
}

func why(t testing.TB, file []byte, flags ...string) explain.Answer {
	t.Helper()
	return ask[explain.Answer](t, file, append([]string{"why", "--from", "-"}, flags...)...)
}

// asKubectlPrints drops the time of each event, and indents it.
func asKubectlPrints(t testing.TB, stream []byte) (printed []byte) {
	for line := range bytes.Lines(stream) {
		var event struct {
			Type   string          `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		must(t, json.Unmarshal(line, &event))
		indented, err := json.MarshalIndent(event, "", "    ")
		must(t, err)
		printed = append(append(printed, indented...), '\n')
	}
	return printed
}

// kindByKind puts the events of each kind together, as joining the files of several watches does.
func kindByKind(t testing.TB, stream []byte) []byte {
	kinds := map[string]string{}
	lines := slices.Collect(strings.Lines(string(stream)))
	for _, line := range lines {
		var event struct{ Object struct{ Kind string } }
		must(t, json.Unmarshal([]byte(line), &event))
		kinds[line] = event.Object.Kind
	}
	slices.SortStableFunc(lines, func(a, b string) int { return strings.Compare(kinds[b], kinds[a]) })
	return []byte(strings.Join(lines, ""))
}

func TestCorpusAnswers(t *testing.T) {
	for name, want := range map[string][]string{
		"healthy-vscale":         nil,
		"healthy-offline-online": nil,
		"healthy-stop-start":     nil,
		"incident-vscale":        {"ControllerError InstanceSet/etcd-xrzbpj-etcd", "has no annotation"},
		"incident-online":        {"SpecMismatch Pod/kafka2-ext-zk-descriptor-kafka-broker-2", "replicas: 3"},
		"incident-start":         {"ControllerError Component/mysql3c2-mysql", "no available pod to dump data"},
		"stuck-unschedulable":    {"Unschedulable Pod/meta-etcd-2", "Insufficient cpu"},
		"stuck-no-role":          {"NoRole Pod/meta-etcd-2"},
		"stuck-quota":            {"PodMissing Pod/meta-etcd-2", "does not show why", "resourcequota"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stream := corpus(t, name+".jsonl")
			for form, file := range map[string][]byte{"stream": stream, "dump": corpus(t, name+".dump.yaml"),
				"without times, kind by kind": asKubectlPrints(t, kindByKind(t, stream))} {
				items := why(t, file, "--now", "2030-01-01").Items
				if len(items) != min(len(want), 1) {
					t.Fatalf("%s: %+v", form, items)
				}
				for _, item := range items {
					w := item.Waits[0]
					mentions(t, fmt.Sprintln(form, w.Reason, w.Object, w.Detail, w.Next), want...)
					deleted := name == "incident-online" && form != "dump"
					if !item.NeedsPerson || (len(item.Risk.DeletedClaims) == 1) != deleted {
						t.Errorf("%s: %+v", form, item)
					}
				}
			}
		})
	}
}

func TestCorpusShowsTheWrongEdit(t *testing.T) {
	r := ask[explain.Report](t, corpus(t, "incident-online.jsonl"), "replay", "--from", "-")
	want := []replay.Field{{Component: "kafka-broker", Field: "replicas", Recorded: "2", Opslog: "3"}}
	if r.Diverged != 0 || r.Compared != 2 || len(r.Differences) != 1 || !slices.Equal(r.Differences[0].Fields, want) {
		t.Errorf("%+v", r)
	}
}

// checkPrefixes asks of every stride-th prefix of a healthy stream, and returns how many ops and Clusters they had that wait.
func checkPrefixes(t *testing.T, stream []byte, stride int, form func([]byte) []byte) (unfinished int) {
	lines := slices.Collect(bytes.Lines(stream))
	for n := len(lines); n > 0; n -= stride {
		file := form(bytes.Join(lines[:n], nil))
		for _, item := range why(t, file).Items {
			if unfinished++; item.NeedsPerson || len(item.Waits) == 0 || diagnose.RuleOf(item.Waits[0].Reason).Fault() {
				t.Errorf("after line %d: %+v", n, item)
			}
		}
	}
	return unfinished
}

func unchanged(file []byte) []byte { return file }

// Reading each prefix anew is slow, so every one is tried only with OPSLOG_ALL_PREFIXES=1.
// Otherwise a sample is, and all the decisions of the whole, which are the same states.
func TestCorpusHealthyPrefixes(t *testing.T) {
	stride := 25
	if os.Getenv("OPSLOG_ALL_PREFIXES") != "" {
		stride = 1
	}
	for _, name := range []string{"healthy-vscale", "healthy-offline-online", "healthy-stop-start"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stream := corpus(t, name+".jsonl")
			timed := checkPrefixes(t, stream, stride, unchanged)
			untimed := checkPrefixes(t, stream, stride, func(file []byte) []byte { return asKubectlPrints(t, file) })
			if t.Logf("the prefixes have %d items with times, and %d without", timed, untimed); timed == 0 {
				t.Error("no prefix has an item")
			}
			for _, span := range ask[explain.Timeline](t, stream, "timeline", "--from", "-").Waits {
				if diagnose.RuleOf(span.Reason).Fault() || diagnose.NeedsPerson(record.Wait{Reason: span.Reason, Since: span.From}, span.Until) {
					t.Errorf("%+v", span)
				}
			}
		})
	}
}

// slowRoll takes longer over each pod than any silence may last, and longer in all than any wait.
func slowRoll(t testing.TB) *scene {
	s := newScene(t, "healthy")
	s.now = s.now.Add(24 * time.Hour)
	s.play("vscale")
	s.see(time.Second, "{kind: Component, metadata: {name: meta-etcd}, status: {observedGeneration: 1}}")
	for _, name := range []string{"meta-etcd-2", "meta-etcd-1", "meta-etcd-0"} {
		pod := func(after time.Duration, metadata, rest string) {
			s.see(after, fmt.Sprintf("{kind: Pod, metadata: {name: %s, %s}, %s}", name, metadata, rest))
		}
		pod(time.Second, "labels: {kubeblocks.io/role: null}", "")
		pod(time.Second, "deletionTimestamp: NOW", "")
		pod(3*time.Minute, "", "gone: true")
		pod(time.Second, "", "spec: {nodeName: node-a, containers: [{name: etcd, resources: {limits: {cpu: 200m}}}]}")
		pod(4*time.Minute, "", "status: {phase: Running}")
		pod(time.Minute, "", `status: {conditions: [{type: Ready, status: "True", lastTransitionTime: NOW}]}`)
		pod(150*time.Second, "labels: {kubeblocks.io/role: follower}", "")
	}
	s.see(time.Second, "{kind: Component, metadata: {name: meta-etcd}, status: {observedGeneration: 2}}")
	s.see(time.Second, "{kind: OpsRequest, metadata: {name: grow}, status: {phase: Succeed, progress: 3/3, completionTimestamp: NOW}}")
	return s
}

func TestASlowRollNeedsNobody(t *testing.T) {
	if n := checkPrefixes(t, slowRoll(t).stream, 1, unchanged); n < 25 {
		t.Errorf("the prefixes have only %d items", n)
	}
}

// A watch that begins long after the op stuck only lists what exists, in any order.
func TestAWatchBegunLate(t *testing.T) {
	s := newScene(t, "healthy", "vscale")
	s.see(time.Second, "{kind: InstanceSet, metadata: {name: meta-etcd}, status: {observedGeneration: 1}}")
	s.see(time.Second, "{kind: Event, metadata: {name: e}, involvedObject: {kind: InstanceSet, name: meta-etcd}, reason: FailedReconcile, message: broken}")
	failed := s.now
	var stream []byte
	for _, kind := range []string{"OpsRequest", "Cluster", "InstanceSet", "Pod", "Event"} {
		for _, u := range s.objects {
			if u.GetKind() == kind {
				line, err := json.Marshal(map[string]any{"type": "ADDED", "time": failed.Add(time.Hour), "object": u.Object})
				must(t, err)
				stream = append(append(stream, line...), '\n')
			}
		}
	}
	for _, file := range [][]byte{stream, asKubectlPrints(t, stream)} {
		if w := why(t, file).Items[0].Waits[0]; w.Reason != record.ReasonControllerError || !w.Since.Equal(failed) {
			t.Errorf("it has failed since %s, but got %+v", failed, w)
		}
	}
}

func FuzzCommands(f *testing.F) {
	s := newScene(f, "healthy", "vscale", "unschedulable")
	f.Add(s.stream)
	f.Add(s.dump())
	saved, err := os.ReadFile(savedDump)
	must(f, err)
	f.Add(saved)
	f.Fuzz(func(t *testing.T, file []byte) {
		if _, err := dump.Read(file); err != nil {
			return
		}
		for _, command := range []string{"why", "replay", "timeline -v", "replay --at 2030-01-01"} {
			r := opslog(t.Context(), file, append(strings.Fields(command), "--from", "-")...)
			if r.status == 1 || strings.ContainsAny(r.stdout, "\x1b\r\u009b\u202e") || strings.Contains(r.stderr, "runtime error") {
				t.Errorf("%s: %q", command, r)
			}
		}
	})
}
