package tails

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
	"github.com/opslog/opslog/executor/explain"
)

var noon = time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)

func object(kind record.Kind, name string) *record.Object {
	return &record.Object{Ref: record.Ref{Kind: kind, Namespace: "prod", Name: name}, UID: "uid", Created: noon.Add(-time.Hour)}
}

func TestATailIsScrubbedBeforeItIsCut(t *testing.T) {
	redactor := redact.New([]byte("key"))
	redactor.Secret(object(record.KindSecret, "s"), map[string][]byte{"a": []byte("plum-tree-41"), "b": []byte("two\nlines of it")})
	keyLines := strings.Repeat("S0VZS0VZ"+strings.Repeat("Ab1/", 14)+"\n", 2*maxLines)
	for name, c := range map[string]struct{ log, secret string }{
		"known":                   {"login with plum-tree-41 failed\n", "plum"},
		"in colour":               {"plum-\x1b[31mtree-41\x1b[0m\n", "plum"},
		"at the end of a line":    {strings.Repeat("x ", maxLineBytes/2-6) + "plum-tree-41 and more\n", "plum"},
		"of two lines, with CRLF": {"it is two\r\nlines of it\r\n", "lines of"},
		"a long key":              {"-----BEGIN PRIVATE KEY-----\n" + keyLines + "-----END PRIVATE KEY-----\n", "S0VZ"},
		"the end of a key":        {keyLines + "-----END RSA PRIVATE KEY-----\n", "S0VZ"},
		"by its form":             {"dial postgres://app:hunter22@db/x\n", "hunter22"},
	} {
		got := strings.Join(lastLines(c.log+"the end\n", redactor.Scrub), "\n")
		if strings.Contains(got, c.secret) || !strings.Contains(got, "[red") || !strings.HasSuffix(got, "the end") {
			t.Errorf("%s: %q", name, got)
		}
	}
}

func TestATailIsBounded(t *testing.T) {
	for line, want := range map[string]int{"short": maxLines, strings.Repeat("é", maxLineBytes): maxBytes / maxLineBytes, " \t": 0} {
		lines := lastLines(strings.Repeat(line+"\n", readLines), redact.ScrubForms)
		if len(lines) != want || len(strings.Join(lines, "")) > maxBytes {
			t.Errorf("of %.9q: %d lines, and want %d", line, len(lines), want)
		}
	}
}

func fields(kind, namespace, name, more string) string {
	return fmt.Sprintf(`"controller": "x", "controllerGroup": "apps.kubeblocks.io", "controllerKind": %[1]q, `+
		`%[1]q: {"name":%[3]q,"namespace":%[2]q}, "namespace": %[2]q, "name": %[3]q, "reconcileID": "1"%[4]s}`, kind, namespace, name, more)
}

func stamped(at time.Time, entries ...string) string {
	stamp := at.Format(time.RFC3339Nano) + " "
	return stamp + strings.ReplaceAll(strings.Join(entries, "\n"), "\n", "\n"+stamp) + "\n"
}

func console(message, fields string) string {
	return "2026-01-31T12:00:00.000Z\tINFO\t" + message + "\t{" + fields
}

func TestOnlyTheManagersLinesAboutTheObjectAreTaken(t *testing.T) {
	mine := fields("Component", "prod", "db-pg", "")
	want := []string{
		console("mine", mine),
		console("mine: the script said\nline two\n\tline three", mine),
		`{"level":"error","ts":1.7e9,"msg":"mine, in JSON",` + mine,
		"1.7698e+09\tERROR\tlogger.name\tmine, of a pod\t{" + fields("Component", "prod", "db-pg", `, "name": "db-pg-0"`),
	}
	log := managerLog{entries: map[key][]entry{}}
	log.add(nil, stamped(noon,
		"the rest of an entry that began before\t{"+mine,
		console("same name, other namespace", fields("Component", "other", "db-pg", "")),
		want[0],
		"sigs.k8s.io/controller-runtime/pkg/internal/controller.(*Controller).reconcileHandler\n\t/go/controller.go:329",
		console("a longer name", fields("Component", "prod", "db-pg2", "")),
		console("another kind", fields("InstanceSet", "prod", "db-pg", "")),
		console("another group", strings.Replace(mine, "apps.kubeblocks.io", "example.com", 1)),
		"2026-01-31T12:00:00.000Z\tINFO\tabout no object\nwith a second line",
		want[1],
		console("it quotes mine: {"+mine, fields("Component", "other", "x", "")),
		console("it names mine later", fields("Component", "other", "x", `, "namespace": "prod", "name": "db-pg"`)),
		`{"level":"info","msg":"prod db-pg",`+fields("Component", "other", "x", ""),
		strings.TrimSuffix(want[2], "}")+`,"stacktrace":"a\n\t\"b\""}`, "E0131 12:00:00.1 1 reflector.go:1] prod/db-pg", want[3],
	))
	var got []string
	for _, e := range log.entries[key{"Component", "prod", "db-pg"}] {
		got = append(got, e.text)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func FuzzManagerLog(f *testing.F) {
	f.Add(stamped(noon, console("a\nb", fields("Cluster", "prod", "db", "")), `{"level":"info",`+fields("Cluster", "prod", "db", "")))
	f.Fuzz(func(t *testing.T, text string) {
		log := managerLog{entries: map[key][]entry{}}
		log.add(nil, text)
		for about, entries := range log.entries {
			if len(entries) > maxEntries || len(entries[0].text) > maxEntryBytes {
				t.Errorf("%v has %d entries", about, len(entries))
			}
		}
	})
}

func crashed(name string, ended time.Time, code int32) *record.Object {
	pod := object(record.KindPod, name)
	pod.Pod = &record.Pod{Containers: []record.Container{{Name: "db", LastRun: &record.Run{Ended: ended, ExitCode: code}}}}
	return pod
}

func TestWhatIsWanted(t *testing.T) {
	deleted, worker, job := crashed("deleted", noon, 137), crashed("dump-x", noon, 1), object(record.KindJob, "dump")
	deleted.Deleting = noon.Add(-time.Second)
	worker.WorksFor, job.WorksFor = []record.Ref{job.Ref}, []record.Ref{object(record.KindBackup, "nightly").Ref}
	objects := []*record.Object{crashed("crashed", noon, 1), crashed("clean", noon, 0), deleted, worker, job,
		object(record.KindInstanceSet, "db-a-b"), object(record.KindInstanceSet, "db-a"), object(record.KindComponent, "db-a")}
	var got []string
	for _, w := range wanted(objects, []record.Wait{
		{Reason: record.ReasonPodMissing, Object: "Pod/db-a-b-0"}, {Reason: record.ReasonPodMissing, Object: "Pod/db-a-b-1"},
		{Reason: record.ReasonActionDue, Object: "Component/db-a"}, {Reason: record.ReasonUnschedulable, Object: "Pod/db-a-0"},
	}) {
		got = append(got, fmt.Sprint(w.object, w.waits))
	}
	want := []string{"Pod/crashed []", "Pod/dump-x [" + job.String() + " Backup/nightly]",
		"InstanceSet/db-a-b [Pod/db-a-b-0 Pod/db-a-b-1]", "Component/db-a [Component/db-a]"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

// A stage stands in for the API server, where time must be made up. test/e2e has the real one.
type stage struct {
	*Keeper
	pod   atomic.Pointer[corev1.Pod]
	log   func(r *http.Request) (int, string)
	reads atomic.Int64
}

var cluster = record.Key{Namespace: "prod", Name: "db"}

func newStage(t *testing.T, log func(r *http.Request) (int, string)) *stage {
	s := &stage{log: log}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case strings.HasSuffix(r.URL.Path, "/log"):
			s.reads.Add(1)
			status, text := s.log(r)
			w.WriteHeader(status)
			fmt.Fprint(w, text)
		case strings.HasSuffix(r.URL.Path, "/pods"):
			_ = json.NewEncoder(w).Encode(corev1.PodList{Items: []corev1.Pod{*s.pod.Load()}})
		default:
			_ = json.NewEncoder(w).Encode(s.pod.Load())
		}
	}))
	t.Cleanup(server.Close)
	reader, err := NewReader(&rest.Config{Host: server.URL}, "kb-system", redact.ScrubForms)
	if err != nil {
		t.Fatal(err)
	}
	reader.pods = corev1client.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1})
	s.Keeper = NewKeeper(reader, 2*time.Hour, slog.New(slog.DiscardHandler))
	return s
}

// crash makes a container end, and returns what is then wanted.
func (s *stage) crash(at time.Time, restarted bool) []want {
	status := corev1.ContainerStatus{Name: "db"}
	exit := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, FinishedAt: metav1.NewTime(at)}}
	if status.State = exit; restarted {
		status.State, status.LastTerminationState = corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}, exit
	}
	s.pod.Store(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "uid"},
		Status: corev1.PodStatus{InitContainerStatuses: []corev1.ContainerStatus{status}}})
	return failures(crashed("db-0", at, 1))
}

// settle serves until nothing is due.
func (s *stage) settle(t *testing.T, wants []want, now time.Time) {
	for s.serve(t.Context(), cluster, slices.Clone(wants), now).Equal(now) {
	}
}

func (s *stage) lines() (all []string) {
	for _, tail := range s.shelf[cluster] {
		all = append(all, tail.Lines...)
	}
	return all
}

func TestTheRunThatFailedIsRead(t *testing.T) {
	for restarted, want := range map[bool]string{false: "previous=", true: "previous=true"} {
		s := newStage(t, func(r *http.Request) (int, string) { return 200, "previous=" + r.URL.Query().Get("previous") })
		wants := s.crash(noon, restarted)
		s.settle(t, wants, noon)
		s.settle(t, wants, noon.Add(time.Hour))
		if got := s.lines(); !slices.Equal(got, []string{want}) || s.reads.Load() != 1 {
			t.Errorf("after %d reads: %q, and want %q", s.reads.Load(), got, want)
		}
		s.sweep(noon.Add(s.keep))
		if s.settle(t, wants, noon.Add(s.keep)); len(s.shelf) > 0 {
			t.Errorf("it has not expired: %v", s.shelf)
		}
	}
}

func TestAContainerThatStaysUnreadyIsReadAsItRuns(t *testing.T) {
	var s *stage
	s = newStage(t, func(r *http.Request) (int, string) {
		return 200, fmt.Sprint("read ", s.reads.Load(), r.URL.Query().Get("previous"))
	})
	s.crash(noon, true)
	pod := object(record.KindPod, "db-0")
	pod.Pod = &record.Pod{Containers: []record.Container{{Name: "db", Unready: true}, {Name: "sidecar"}}}
	objects, waits := []*record.Object{pod}, []record.Wait{{Reason: record.ReasonNotReady, Object: "Pod/db-0", Since: noon}}
	wants := wanted(objects, waits)
	if s.settle(t, wants, noon.Add(unreadyFor-time.Second)); s.reads.Load() > 0 {
		t.Error("it was read while it may only be starting")
	}
	for now := noon.Add(unreadyFor); now.Before(noon.Add(5 * time.Minute)); now = now.Add(time.Second) {
		s.settle(t, wants, now)
	}
	if got := s.lines(); !slices.Equal(got, []string{"read 1", "read 4"}) || !s.shelf[cluster][0].Running {
		t.Errorf("kept %+v, and want the first and the last of four reads", s.shelf[cluster])
	}
	logs := s.reader.Once(t.Context(), objects, waits, noon.Add(time.Hour)).Logs()
	if taken := logs.Take(explain.Wait{Wait: waits[0]}); len(taken) != 1 {
		t.Errorf("with no engine, its wait gets none of %+v", logs)
	}
}

func TestTheLogOfAnotherRunOrPodIsNotKept(t *testing.T) {
	for name, meanwhile := range map[string]func(*stage){
		"restarted": func(s *stage) { s.crash(noon, true) },
		"replaced":  func(s *stage) { s.pod.Store(&corev1.Pod{Status: s.pod.Load().Status}) },
	} {
		var s *stage
		s = newStage(t, func(*http.Request) (int, string) { meanwhile(s); return 200, "all is well" })
		if s.settle(t, s.crash(noon, false), noon); len(s.lines()) > 0 || s.reads.Load() != 1 {
			t.Errorf("%s: %q", name, s.lines())
		}
	}
}

func TestALineThatIsCutAtTheLimitIsDropped(t *testing.T) {
	s := newStage(t, func(*http.Request) (int, string) { return 200, "a\nb\n" + strings.Repeat("x", 2*readBytes) })
	if s.settle(t, s.crash(noon, true), noon); len(s.lines()) != 3 || !strings.Contains(s.lines()[2], "too long to read") {
		t.Errorf("%.80q", s.lines())
	}
}

func TestACrashLoopCostsABoundedNumberOfReads(t *testing.T) {
	for _, status := range []int{200, 403, 500} {
		var s *stage
		s = newStage(t, func(*http.Request) (int, string) { return status, fmt.Sprint("run ", s.reads.Load()) })
		for now := noon; now.Before(noon.Add(time.Hour)); now = now.Add(time.Second) {
			s.settle(t, s.crash(now, true), now)
		}
		reads := s.reads.Load()
		if reads < 10 || reads > int64(time.Hour/readEvery)+readBurst {
			t.Errorf("status %d: %d reads in an hour", status, reads)
		}
		if want := []string{"run 1", fmt.Sprint("run ", reads)}; status == 200 && !slices.Equal(s.lines(), want) {
			t.Errorf("kept %q, and want the first and the last", s.lines())
		}
		if note := s.Of(cluster).Logs().Note; (note == "") != (status == 200) || strings.Contains(note, "may not") != (status == 403) {
			t.Errorf("status %d: the note is %q", status, note)
		}
	}
}

func TestTheManagersLogIsReadOnceForAll(t *testing.T) {
	s := newStage(t, func(*http.Request) (int, string) {
		return 200, stamped(noon.Add(-2*time.Minute), console("of an earlier object", fields("Component", "prod", "a", ""))) +
			stamped(noon, console("password=hunter22", fields("Component", "prod", "a", "")),
				console("of b", fields("Component", "prod", "b", "")))
	})
	s.pod.Store(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "kb-system", Name: "kubeblocks-1"},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "manager"}}}, Status: corev1.PodStatus{Phase: corev1.PodRunning}})
	a, b := object(record.KindComponent, "a"), object(record.KindComponent, "b")
	a.Created = noon.Add(-time.Minute)
	wants := []want{{object: a, at: noon}, {object: b, at: noon}}
	if s.settle(t, wants, noon.Add(lagging-time.Second)); s.reads.Load() > 0 {
		t.Error("it was read for a wait that has only just begun")
	}
	s.settle(t, wants, noon.Add(lagging))
	got := s.lines()
	if len(got) != 2 || !strings.Contains(got[0], "password=[redacted]") || !strings.Contains(got[1], "of b") || s.reads.Load() != 1 {
		t.Errorf("after %d reads: %q", s.reads.Load(), got)
	}
	if pod := s.shelf[cluster][0].Pod.String(); pod != "kb-system/kubeblocks-1" {
		t.Errorf("the right to see it would be checked for %s", pod)
	}
}

func TestTheShelfIsBounded(t *testing.T) {
	s, quiet := shelf{}, record.Key{Name: "quiet"}
	s.put(quiet, Tail{})
	for i := range 2 * maxInAll {
		s.put(record.Key{Name: fmt.Sprint(i / (maxOfCluster + 5))}, Tail{series: fmt.Sprint(i), Tail: explain.Tail{Time: noon}})
	}
	count := 0
	for key, tails := range s {
		if count += len(tails); len(tails) > maxOfCluster {
			t.Errorf("%s has %d", key, len(tails))
		}
	}
	if count != maxInAll || len(s[quiet]) != 1 {
		t.Errorf("%d in all, and %d of the quiet Cluster", count, len(s[quiet]))
	}
}
