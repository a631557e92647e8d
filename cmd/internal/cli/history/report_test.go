package history

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/postmortem"
)

func report(t *testing.T, file []byte, args ...string) postmortem.Report {
	t.Helper()
	return ask[postmortem.Report](t, file, append([]string{"report", "--from", "-"}, args...)...)
}

// member gives a pod a role, or makes it crash if it has none.
func member(ordinal int, role string) string {
	const pod = "kind: Pod\nmetadata: {name: meta-etcd-%d, labels: {kubeblocks.io/role: %s}}\n" +
		"status: {conditions: [{type: Ready, status: %q, lastTransitionTime: NOW}], containerStatuses: [%s]}"
	if role != "" {
		return fmt.Sprintf(pod, ordinal, role, "True", "")
	}
	return fmt.Sprintf(pod, ordinal, "null", "False", "{name: etcd, restartCount: 3, state: {waiting: {reason: CrashLoopBackOff}}, "+
		"lastState: {terminated: {exitCode: 1, reason: Error, finishedAt: NOW}}}")
}

func edit(generation int, writer, policy string) string {
	return fmt.Sprintf("kind: Cluster\nmetadata: {name: meta, generation: %d, managedFields: [{manager: %s, operation: Update, time: NOW, "+
		"fieldsType: FieldsV1, fieldsV1: {'f:spec': {}}}]}\nspec: {terminationPolicy: %s}\nstatus: {observedGeneration: %[1]d}\n---\n"+
		"kind: Component\nmetadata: {name: meta-etcd, annotations: {kubeblocks.io/generation: '%[1]d'}}", generation, writer, policy)
}

// outage plays an incident of 10 minutes. The Cluster is down for 3 of them, and has no leader for 6.
func (s *scene) outage() (began time.Time) {
	s.see(time.Minute, member(1, ""))
	began = s.now
	s.see(time.Minute, member(0, ""))
	s.see(2*time.Minute, member(2, ""))
	s.see(3*time.Minute, member(2, "follower"))
	s.see(time.Minute, member(0, "leader"))
	s.see(3*time.Minute, member(1, "follower"))
	return began
}

func figures(t *testing.T, r postmortem.Report, want postmortem.Seconds) {
	t.Helper()
	if len(r.Components) != 1 || *r.Components[0].Seconds != want {
		t.Fatalf("from %s to %s: got %+v, and want %+v", r.Since, r.Until, *r.Components[0].Seconds, want)
	}
}

func TestAReportCoversTheLatestIncident(t *testing.T) {
	s := newScene(t, "healthy")
	first := s.outage()
	s.see(time.Hour, edit(2, "argocd", "WipeOut"))
	second := s.outage()
	// A member that is away for a moment is no incident, and its records must not hide one.
	for range 150 {
		s.see(time.Hour, "kind: Pod\nmetadata: {name: meta-etcd-1, labels: {kubeblocks.io/role: null}}")
		s.see(time.Second, member(1, "follower"))
	}
	whole := postmortem.Seconds{Degraded: 420, Down: 180, Leaderless: 360}

	r := report(t, s.stream, "cluster/meta")
	figures(t, r, whole)
	if !r.Since.Equal(second) || r.Ongoing || len(r.Changes) != 1 || r.Changes[0].Actor != "argocd" || r.Changes[0].Verified {
		t.Errorf("%+v", r)
	}
	if cause := r.Causes[0]; cause.Reason != record.ReasonCrashLoop || !cause.Fault || len(cause.Evidence) == 0 {
		t.Errorf("%+v", r.Causes)
	}
	r = report(t, s.stream, "cluster/meta", "--until", explain.Stamp(first.Add(30*time.Minute)))
	if figures(t, r, whole); !r.Since.Equal(first) {
		t.Errorf("the incident before began at %s", r.Since)
	}
	r = report(t, s.stream, "cluster/meta", "--since", explain.Stamp(first.Add(4*time.Minute)), "--until", explain.Stamp(first.Add(12*time.Minute)))
	figures(t, r, postmortem.Seconds{Down: 120, Degraded: 240, Serving: 120, Leaderless: 180})
}

func TestTimeAfterAStreamEndsIsNotCountedAsAnything(t *testing.T) {
	s := newScene(t, "healthy")
	s.see(time.Hour, member(1, ""))
	s.see(time.Minute, member(2, "follower"))
	r := report(t, s.stream, "cluster/meta", "--now", explain.Stamp(s.now.Add(time.Hour)))
	if figures(t, r, postmortem.Seconds{Degraded: 60, Unwatched: 3600}); !r.Ongoing || len(r.Unwatched) != 1 {
		t.Errorf("%+v", r)
	}
}

func TestAnOpsReportCoversTheTroubleThatOutlastedIt(t *testing.T) {
	s := newScene(t, "healthy", "vscale")
	for ordinal := range 3 {
		s.see(0, fmt.Sprintf("kind: Pod\nmetadata: {name: meta-etcd-%d}\n"+
			"spec: {containers: [{name: etcd, image: 'etcd:3.5', resources: {limits: {cpu: 200m}}}]}", ordinal))
	}
	s.see(0, "kind: Component\nmetadata: {name: meta-etcd}\nstatus: {phase: Running}")
	s.see(time.Minute, "kind: OpsRequest\nmetadata: {name: grow}\nstatus: {phase: Succeed, progress: 3/3, completionTimestamp: NOW}\n---\n"+
		"kind: Cluster\nmetadata: {name: meta}\nstatus: {phase: Running, components: {etcd: {phase: Running}}}")
	s.outage()
	ended := s.now
	s.see(time.Hour, member(1, ""))
	r := report(t, s.stream, "grow")
	if figures(t, r, postmortem.Seconds{Serving: 120, Degraded: 420, Down: 180, Leaderless: 360}); !r.Until.Equal(ended) || r.Ongoing {
		t.Errorf("%+v", r)
	}
}

func TestAReportNamesNobodyInDoubt(t *testing.T) {
	s := newScene(t, "healthy")
	s.see(time.Minute, edit(2, "alice", "WipeOut"))
	// Of two managers that wrote in one second, Kubernetes does not say which was the later.
	s.see(0, edit(3, "alice", "Delete"))
	s.see(time.Minute, edit(7, "bob", "WipeOut"))
	s.see(time.Minute, member(1, ""))
	var actors []string
	for _, change := range report(t, s.stream, "cluster/meta").Changes[1:] {
		actors = append(actors, change.Actor)
	}
	if !slices.Equal(actors, []string{"alice", "", ""}) {
		t.Errorf("%q", actors)
	}
}

func TestAReportFromADumpHasNoTimes(t *testing.T) {
	s := newScene(t, "healthy", "vscale", "unschedulable")
	for _, subject := range []string{"grow", "cluster/meta"} {
		r := report(t, s.dump(), subject)
		c := r.Components[0]
		stands := c.AtEnd == "2 of 3 serve, leader is meta-etcd-0"
		if !r.Snapshot || c.Seconds != nil || !stands || r.Causes[0].Reason != record.ReasonUnschedulable {
			t.Errorf("%s: %+v", subject, r)
		}
		mentions(t, strings.Join(r.Notes, " "), "cannot show how long")
	}
}

func TestAReportBlamesNoOpForTheNextOnesFault(t *testing.T) {
	s := newScene(t, "healthy")
	s.see(time.Minute, "apiVersion: operations.kubeblocks.io/v1alpha1\nkind: OpsRequest\nmetadata: {name: early}\n"+
		"spec: {type: Switchover, clusterName: meta}")
	s.see(time.Second, "kind: OpsRequest\nmetadata: {name: early}\nstatus: {phase: Succeed, startTimestamp: NOW, completionTimestamp: NOW}")
	ended := s.now
	s.play("vscale", "unschedulable")
	for form, file := range map[string][]byte{"stream": s.stream, "dump": s.dump()} {
		r := report(t, file, "early")
		if !r.Until.Equal(ended) || r.Ongoing || slices.ContainsFunc(r.Causes, func(c postmortem.Cause) bool { return c.Fault }) {
			t.Errorf("%s: %+v", form, r)
		}
	}
}

// The figures were worked out apart, from the times of the pods' versions in each trace.
func TestReportsOfTheTraces(t *testing.T) {
	for _, c := range []struct {
		trace, op                  string
		degraded, down, leaderless float64
	}{
		{"healthy-vscale", "etcd-xrzbpj-verticalscaling-lbcc9", 8.641, 0, 0.298},
		{"healthy-offline-online", "online-instance-znk4k", 3.24, 0, 0},
		{"healthy-stop-start", "mysql3c2-stop-x8k2d", 0, 0, 0},
		{"stuck-no-role", "meta-restart", 2.633, 0, 0},
		{"stuck-quota", "meta-vscale", 1.579, 0, 0},
		{"stuck-unschedulable", "meta-vscale", 2.558, 0, 0},
	} {
		got := report(t, corpus(t, c.trace+".jsonl"), c.op).Components[0].Seconds
		if math.Abs(got.Degraded-c.degraded)+math.Abs(got.Down-c.down)+math.Abs(got.Leaderless-c.leaderless) > 0.01 {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

var hostile = []string{
	"a | b", `a \| b`, "[x](https://evil.example)", "![x](x.png)", "<img src=x onerror=alert(1)>", "<!-- x", "`", "a `` b` c",
	"```\n# x\n```",
	"x\n\n# heading\n- item\n| a | b |", "https://evil.example", "www.evil.example", "a@evil.example", "@everyone", "see #12", ":smile:",
	"*a* _b_ ~~c~~", "$x$", "&amp;", "[^1]", "[x]: https://evil.example", "1. one", "---", "> quote", "\x1b[2J\u202e", "ends in \\", "x  ",
}

// reportOf has one text wherever a cluster's can be.
func reportOf(s string) []byte {
	r := postmortem.Report{
		Site: s, Cluster: record.Key{Namespace: s, Name: s}, First: 1, Last: 2, Notes: []string{s},
		Op:         &explain.Op{Name: s, Type: "Restart", Phase: "Failed", Ending: &explain.Ending{Message: s, Failures: []string{s}}},
		Trigger:    &explain.Trigger{Text: s},
		Changes:    []postmortem.Change{{Object: s, Text: s, Actor: s, Fields: []string{s}, Notes: []string{s}}},
		Causes:     []postmortem.Cause{{Object: s, Reason: record.Reason(s), Detail: s, Next: s, Fault: true}, {Object: s, Detail: s}},
		Moments:    []postmortem.Moment{{Object: s, Text: s}},
		Components: []postmortem.Component{{Name: s, AtEnd: s, Seconds: &postmortem.Seconds{}}},
		Logs:       &explain.Logs{Note: s, Items: []explain.Tail{{Object: s, Container: s, Lines: []string{s, s}}}},
	}
	var out bytes.Buffer
	document{&out}.report(r, func(verb, args string) string { return verb + " " + args })
	return out.Bytes()
}

// render returns a document's elements other than text and code, what it says outside code, and what inside.
func render(markdown []byte) (elements []string, prose, code string) {
	root := goldmark.New(goldmark.WithExtensions(extension.GFM, extension.Footnote)).Parser().Parse(text.NewReader(markdown))
	_ = ast.Walk(root, func(n ast.Node, entering bool) (ast.WalkStatus, error) {
		switch words, isText := n.(*ast.Text); {
		case !entering, n.Kind() == ast.KindCodeSpan:
		case !isText:
			elements = append(elements, n.Kind().String())
		case n.Parent().Kind() == ast.KindCodeSpan:
			code += string(words.Value(markdown))
		default:
			prose += string(words.Value(markdown))
		}
		return ast.WalkContinue, nil
	})
	return elements, prose, code
}

func FuzzTextStaysTextInAReport(f *testing.F) {
	for _, s := range hostile {
		f.Add(s)
	}
	want, _, _ := render(reportOf("plain"))
	f.Fuzz(func(t *testing.T, s string) {
		if code(s) == "" {
			return
		}
		markdown := reportOf(s)
		elements, prose, _ := render(markdown)
		linked := strings.ContainsAny(prose, "@#$&<\\`") || strings.Contains(prose, ":smile:")
		if !slices.Equal(elements, want) || linked || bytes.ContainsRune(markdown, '\x1b') {
			t.Errorf("%q gives %v:\n%s", s, elements, markdown)
		}
	})
}

func TestCodeKeepsItsText(t *testing.T) {
	for _, s := range []string{"a | b", "`", "a `` b` c", "<b>&amp;", `ends in \`} {
		if _, _, got := render([]byte(code(s))); got != s {
			t.Errorf("%q is rendered as %q", s, got)
		}
	}
}

func TestATailCannotSteerATerminal(t *testing.T) {
	var out strings.Builder
	newPrinter(&out).tail(explain.Tail{Source: explain.TailManager, Object: "Component/x", Lines: []string{
		"too early", "\x1b]0;title\a\rverdict fine", "b",
		"T\tINFO\tit failed\t" + `{"controller": "c", "controllerGroup": "g", "name": "x", "reconcileID": "1", "error": "no"}`,
	}})
	want := `    log     KubeBlocks' manager, about Component/x:
            | \x1b]0;title\a\rverdict fine
            | b
            | T  INFO  it failed  {"error": "no"}
`
	if out.String() != want {
		t.Errorf("got:\n%s", &out)
	}
}
