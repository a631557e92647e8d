package intake_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/projector/intake"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/test/rig"
)

var pod, op, gone, unversioned = rig.Pod, rig.Op, rig.Gone, rig.GoneUnversioned

type step func(*testing.T, *rig.Rig)

func see(objects ...*record.Object) step {
	return func(_ *testing.T, r *rig.Rig) { r.Observe(objects...) }
}

func outcomeOf(o *record.Object) *record.Record {
	return &record.Record{Outcome: &record.Outcome{Cluster: rig.Cluster, Decision: 1, Object: o}}
}

// answer records objects as the API server's answers to the executor.
func answer(objects ...*record.Object) step {
	return func(t *testing.T, r *rig.Rig) {
		var records []*record.Record
		for _, o := range objects {
			records = append(records, outcomeOf(o))
		}
		stored, err := r.Gate.Append(t.Context(), records...)
		r.Must(err)
		if got, want := describe(stored), describe(records); got != want {
			t.Errorf("Append returned %q, not its own %q", got, want)
		}
	}
}

func answerTooLate(o *record.Object) step {
	return func(t *testing.T, r *rig.Rig) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := r.Gate.Append(ctx, outcomeOf(o)); !errors.Is(err, context.Canceled) {
			t.Fatalf("Append: %v", err)
		}
	}
}

func restart(_ *testing.T, r *rig.Rig) { r.Restart() }

func cancelled(request *opsv1.OpsRequest) { request.Spec.Cancel = true }

func warning(about string, version, second int, message string) *record.Object {
	return &record.Object{
		Ref: record.Ref{Kind: record.KindEvent, Namespace: "demo", Name: message}, UID: message, ResourceVersion: strconv.Itoa(version),
		Event: &record.Event{
			About: pod(about, 0, "").Ref, AboutUID: about, Reason: "BackOff", Message: message, Last: rig.Start.Add(time.Duration(second) * time.Second),
		},
	}
}

func normal(second int, message string) *record.Object {
	o := warning("a", second, second, message)
	o.Event.Normal = true
	return o
}

func probe(second int, role string) *record.Object {
	o := warning("a", 100+second, second, role)
	o.Event.Reason, o.Event.Message, o.Event.Role = "roleProbe", "", &role
	return o
}

func name(o *record.Object) string {
	if o.Gone {
		return "gone " + o.UID
	}
	return o.UID + "@" + o.ResourceVersion
}

func describe(records []*record.Record) string {
	var words []string
	for _, r := range records {
		switch {
		case r.Command != nil:
			words = append(words, string(r.Command.Verb)+" "+name(r.Object()))
		case r.Outcome != nil:
			words = append(words, "outcome "+name(r.Object()))
		default:
			words = append(words, name(r.Object()))
		}
	}
	return strings.Join(words, ", ")
}

func TestGate(t *testing.T) {
	for _, c := range []struct {
		name  string
		steps []step
		// view lists the pod with its role, the Events about it, and the ops.
		log, view string
	}{
		{
			"an unchanged summary appends nothing, before or after a restart",
			[]step{see(pod("a", 1, "leader"), pod("a", 2, "leader")), restart, see(pod("a", 3, "leader"), pod("a", 4, "follower"))},
			"a@1, a@4", "a=follower",
		},
		{
			"the informer's echo of a write, and what it saw before, append nothing",
			[]step{see(pod("a", 1, "")), answer(pod("a", 3, "leader")), see(pod("a", 2, "follower"), pod("a", 3, "leader"))},
			"a@1, outcome a@3", "a=leader",
		},
		{
			"an outcome that the informer has overtaken is recorded and ignored",
			[]step{see(pod("a", 3, "leader")), answer(pod("a", 2, "follower"))},
			"a@3, outcome a@2", "a=leader",
		},
		{
			"a deleted pod stays dead whatever its observations say",
			[]step{see(pod("a", 1, "")), answer(unversioned(pod("a", 1, ""))), see(pod("a", 2, "leader")), restart, see(pod("a", 3, "leader"), gone(pod("a", 4, "")))},
			"a@1, outcome gone a", "",
		},
		{
			"a deleted pod does not displace its successor",
			[]step{see(pod("a", 1, "")), answer(unversioned(pod("a", 1, "")), pod("b", 5, "follower")), see(pod("a", 2, "leader"), gone(pod("a", 3, "")))},
			"a@1, outcome gone a, outcome b@5, gone a", "b=follower",
		},
		{
			"an informer two pods behind appends nothing",
			[]step{answer(pod("b", 5, ""), unversioned(pod("b", 5, ""))), see(pod("a", 2, "leader"), pod("b", 5, ""))},
			"outcome b@5, outcome gone b", "",
		},
		{
			"a pod that lost its label comes back",
			[]step{see(pod("a", 1, "leader"), gone(pod("a", 2, "leader")), pod("a", 3, "leader"))},
			"a@1, gone a, a@3", "a=leader",
		},
		{
			"a skipped observation undoes an outcome that it had overtaken",
			[]step{see(pod("a", 1, "leader"), pod("a", 3, "leader")), answer(pod("a", 2, "follower"))},
			"a@1, outcome a@2, a@3", "a=leader",
		},
		{
			"a skipped observation outlasts an outcome that changed nothing",
			[]step{see(pod("a", 1, "leader"), pod("a", 4, "leader")), answer(pod("a", 2, "leader")), answer(pod("a", 3, "follower"))},
			"a@1, outcome a@2, outcome a@3, a@4", "a=leader",
		},
		{
			"a skipped observation makes earlier ones stale",
			[]step{see(pod("a", 1, "leader"), pod("a", 3, "leader"), pod("a", 2, "follower"))},
			"a@1", "a=leader",
		},
		{
			"a skipped observation yields to a later outcome",
			[]step{see(pod("a", 1, "leader"), pod("a", 2, "leader")), answer(pod("a", 3, "follower"))},
			"a@1, outcome a@3", "a=follower",
		},
		{
			"a skipped observation does not undo a deletion",
			[]step{see(pod("a", 1, "leader"), pod("a", 3, "leader")), answer(unversioned(pod("a", 1, "")))},
			"a@1, outcome gone a", "",
		},
		{
			"an outcome that never got in line hides no observation",
			[]step{see(pod("a", 1, "")), answerTooLate(pod("a", 2, "leader")), see(pod("a", 2, "leader"))},
			"a@1, a@2", "a=leader",
		},
		{
			"submit and cancel are recorded once across restarts",
			[]step{see(op("x", 1), op("x", 1)), restart, see(op("x", 1), op("x", 2, cancelled)), restart, see(op("x", 2, cancelled), op("x", 3, cancelled))},
			"submit x@1, cancel x@2, x@3", "x@3",
		},
		{
			"an op first seen cancelled gets both commands",
			[]step{see(op("x", 2, cancelled))},
			"submit x@2, cancel x@2", "x@2",
		},
		{
			"commands are not lost when an outcome showed them just before a restart",
			[]step{answer(op("x", 1)), restart, see(op("x", 1)), answer(op("x", 2, cancelled)), restart, see(op("x", 2, cancelled))},
			"outcome x@1, submit x@1, outcome x@2, cancel x@2", "x@2",
		},
		{
			"an op whose name was taken is gone, and is not submitted again",
			[]step{see(op("x", 1)), answer(op("y", 4)), see(op("x", 2), op("y", 4))},
			"submit x@1, gone x, outcome y@4, submit y@4", "gone x, y@4",
		},
		{
			"an Event is news when it happens again, and not when it is listed again",
			[]step{see(pod("a", 1, ""), warning("a", 2, 1, "old"), warning("a", 3, 5, "new")), restart, see(warning("a", 2, 1, "old"), warning("a", 3, 5, "new"), warning("a", 4, 9, "new"))},
			"a@1, old@2, new@3, new@4", "a=, new@4",
		},
		{
			"Events of one second are not recorded again at each start",
			[]step{see(pod("a", 1, ""), warning("a", 2, 1, "one"), warning("a", 3, 1, "two")), restart, see(warning("a", 2, 1, "one"), warning("a", 3, 1, "two"))},
			"a@1, one@2, two@3", "a=, two@3",
		},
		{
			"a Normal Event is news only if it says something else, and is no Warning",
			[]step{see(pod("a", 1, ""), normal(2, "waiting"), normal(3, "waiting")), restart, see(normal(4, "waiting"), normal(5, "other"))},
			"a@1, waiting@2, other@5", "a=",
		},
		{
			"an Event may come before its pod",
			[]step{see(warning("a", 2, 1, "early"), pod("a", 1, ""))},
			"early@2, a@1", "a=, early@2",
		},
		{
			"Events that outlive their pod append nothing",
			[]step{see(pod("a", 1, ""), gone(pod("a", 2, "")), warning("a", 3, 1, "late"), pod("b", 4, ""), warning("a", 3, -1, "late"))},
			"a@1, gone a, b@4", "b=",
		},
		{
			"a repeated role is news only while the label disagrees",
			[]step{see(pod("a", 1, ""), probe(1, "leader"), probe(2, "leader"), pod("a", 2, "leader"), probe(3, "leader"), probe(4, "follower"))},
			"a@1, leader@101, leader@102, a@2, follower@104", "a=leader, follower@104",
		},
		{
			"a role report is stale after a later one that was left out",
			[]step{see(pod("a", 1, "leader"), probe(1, "leader"), probe(3, "leader"), probe(2, "follower"))},
			"a@1, leader@101", "a=leader, leader@101",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			for _, step := range c.steps {
				step(t, r)
			}
			if got := describe(r.Appended()); got != c.log {
				t.Errorf("log:\n got %s\nwant %s", got, c.log)
			}
			v := r.View()
			var inView []string
			for _, o := range v.All(record.KindPod) {
				inView = append(inView, fmt.Sprintf("%s=%s", o.UID, o.Labels[apis.LabelRole]))
				for _, event := range v.Events(o) {
					inView = append(inView, name(event))
				}
			}
			for _, op := range v.Ops {
				inView = append(inView, name(op.Object))
			}
			if got := strings.Join(inView, ", "); got != c.view {
				t.Errorf("view:\n got %s\nwant %s", got, cmp.Or(c.view, "nothing"))
			}
		})
	}
}

func TestKnownListsOnlyLiveObjects(t *testing.T) {
	r := rig.New(t)
	other := pod("b", 2, "")
	other.Name = "db-1"
	r.Observe(pod("a", 1, ""), other, unversioned(other))
	known, err := r.Gate.Known(record.KindPod)
	if err != nil || len(known) != 1 || known[0].UID != "a" || known[0].Key() != rig.Cluster {
		t.Fatalf("got %v, %v; want only pod a", known, err)
	}
}

func TestAContinuousBackupCostsRecordsOnlyWhereRestoresAreChecked(t *testing.T) {
	for mode, want := range map[record.Mode]string{record.ModeObserve: "b@1, b@3", record.ModeOperate: "b@1, b@2, b@3"} {
		views, log := store.Memory(), []*record.Record{}
		fold := func(_ context.Context, records ...*record.Record) (intake.Stored, error) {
			for _, r := range records {
				log = append(log, r)
				if r.Seq = uint64(len(log)); r.Observation != nil {
					r.Observation.Seq = r.Seq
				}
			}
			_, err := projector.ApplyExcerpt(views, records)
			return nil, err
		}
		if _, err := fold(t.Context(), &record.Record{Epoch: &record.Epoch{Mode: mode}}); err != nil {
			t.Fatal(err)
		}
		gate := intake.New(fold, views)
		for i, phase := range []string{"Running", "Running", "Failed"} {
			if err := gate.Observe(t.Context(), &record.Object{
				Ref: record.Ref{Kind: record.KindBackup, Namespace: "demo", Name: "b"}, UID: "b", ResourceVersion: strconv.Itoa(i + 1),
				Task: &record.Task{Phase: phase}, Backup: &record.Backup{Until: rig.Start.Add(time.Duration(i) * time.Minute)},
			}); err != nil {
				t.Fatal(err)
			}
		}
		if got := describe(log[1:]); got != want {
			t.Errorf("%s: got %s, want %s", mode, got, want)
		}
	}
}

func TestAnEvictionOutlastsTheEndOfTheEarlierPod(t *testing.T) {
	r := rig.New(t)
	evicted := func(o *record.Object) *record.Object {
		o.Deleting, o.Pod.Disruption = rig.Start, &record.Notice{Reason: "EvictionByEvictionAPI"}
		return o
	}
	first, next := evicted(pod("a", 2, "")), evicted(pod("b", 5, ""))
	r.Observe(pod("a", 1, ""))
	r.Gate.Admitted(intake.DeleteRequest{Ref: first.Ref, Eviction: true, User: "alice"})
	r.Observe(first)
	// The watch is behind: the next pod exists already.
	r.Gate.Admitted(intake.DeleteRequest{Ref: next.Ref, Eviction: true, User: "bob"})
	r.Observe(gone(evicted(pod("a", 3, ""))), pod("b", 4, ""), next)
	if got := fmt.Sprint(first.Deletion, next.Deletion); got != "&{[alice] false} &{[bob] false}" {
		t.Errorf("they were evicted by %s", got)
	}
}
