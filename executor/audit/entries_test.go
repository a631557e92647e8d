package audit

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

// A story is a log about the Cluster db, which is record 2 and has three replicas.
type story struct {
	*testLog
	converter *convert.Converter
}

const ofDB = "labels: {app.kubernetes.io/managed-by: kubeblocks, app.kubernetes.io/instance: db}"

var storyCluster = record.Key{Namespace: "shop", Name: "db"}

func (s story) object(apiVersion, kind, name, metadata, rest string) *record.Object {
	u := &unstructured.Unstructured{}
	text := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, uid: %[3]s, namespace: shop, resourceVersion: '%d', %s}, %s}",
		apiVersion, kind, name, s.last.Seq, metadata, rest)
	must(0, yaml.Unmarshal([]byte(text), u))
	o := must(s.converter.Object(u))
	o.Created, o.Generation = start, 1
	return o
}

func (s story) cluster(generation int64, replicas int) *record.Object {
	o := s.object("apps.kubeblocks.io/v1", "Cluster", "db", "", fmt.Sprintf("spec: {componentSpecs: [{name: a, replicas: %d}]}", replicas))
	o.Generation = generation
	return o
}

func (s story) pod() *record.Object { return s.object("v1", "Pod", "db-a-0", ofDB, "") }

func (s story) claim() *record.Object {
	return s.object("v1", "PersistentVolumeClaim", "data", ofDB+", finalizers: [hold]", "")
}

func (s story) see(o *record.Object) { s.add(&record.Record{Observation: o}) }

func (s story) seeDeleted(o *record.Object, by *record.Deletion) {
	o.Deleting, o.Gone, o.Deletion = s.now, true, by
	s.see(o)
}

func (s story) decide(plan record.Plan) {
	s.add(&record.Record{Decision: &record.Decision{Cluster: storyCluster, Plan: plan}})
}

func (s story) replacePod() {
	s.decide(record.Plan{Steps: []record.Step{{Verb: record.VerbDelete, UID: "db-a-0"}}})
	s.seeDeleted(s.pod(), nil)
}

func (s story) command(verb record.CommandVerb, user string) {
	o := s.object(opsv1.GroupVersion.String(), "OpsRequest", "tune", "annotations: {opslog.io/approve: tune}",
		"spec: {clusterName: db, type: Reconfiguring, reconfigures: [{componentName: a, parameters: [{key: size, value: '5'}]}]}")
	s.add(&record.Record{Command: &record.Command{Verb: verb, Object: o, Actor: record.Actor{Name: user, Verified: true}}})
}

func (s story) end(phase opsv1.OpsPhase) {
	s.decide(record.Plan{Ops: []record.OpState{{UID: "tune", Status: opsv1.OpsRequestStatus{Phase: phase}}}})
}

// parameter submits the op tune, and then sees a Parameter that claims to be made for it.
func (s story) parameter(user, more string, between func()) {
	s.command(record.CommandSubmit, "")
	between()
	o := s.object("parameters.kubeblocks.io/v1alpha1", "Parameter", "mine", "labels: {operations.kubeblocks.io/ops-name: tune}",
		"spec: {clusterName: db, componentParameters: [{componentName: a, parameters: {size: '5'}, "+more+"}]}")
	o.Stamps = map[string]string{record.StampEdited: user}
	s.see(o)
}

func TestAnEntryIsHiddenOrLinkedOnlyOnEvidence(t *testing.T) {
	const (
		manager = "system:serviceaccount:kb-system:kubeblocks"
		paired  = "Reconfiguring (unknown): followed by 1 ParameterCreated"
		alone   = "Reconfiguring (unknown) | ParameterCreated "
	)
	nothing := func() {}
	observe := func(s story) { s.add(&record.Record{Epoch: &record.Epoch{Mode: record.ModeObserve}}) }
	operate := func(s story) { s.add(&record.Record{Epoch: &record.Epoch{Mode: record.ModeOperate}}) }
	for name, c := range map[string]struct {
		play func(story)
		want string
	}{
		"KubeBlocks' Parameter for an op": {func(s story) { observe(s); s.parameter(manager, "", nothing) }, paired},
		"a person's copy of it":           {func(s story) { observe(s); s.parameter("alice", "", nothing) }, alone + "alice"},
		"one that does more": {
			func(s story) { observe(s); s.parameter(manager, "userConfigTemplates: {c: {templateRef: x}}", nothing) }, alone + manager,
		},
		"one for an op that has ended": {
			func(s story) { observe(s); s.parameter(manager, "", func() { s.end(opsv1.OpsCancelled) }) }, alone + manager,
		},
		"one that opslog did not make": {func(s story) { operate(s); s.parameter(manager, "", nothing) }, alone + manager},
		"one that opslog made": {func(s story) {
			operate(s)
			s.parameter("engine", "", func() {
				s.decide(record.Plan{Steps: []record.Step{{Verb: record.VerbCreate, Op: "tune", Target: record.Ref{Name: "mine"}}}})
			})
		}, paired},
		"an approval after the end": {func(s story) {
			s.command(record.CommandSubmit, "")
			s.end(opsv1.OpsSucceed)
			s.command(record.CommandApprove, "carol")
		}, "Reconfiguring (unknown): approve by carol"},
		"a revocation after the end": {func(s story) {
			s.command(record.CommandSubmit, "")
			s.command(record.CommandApprove, "carol")
			s.end(opsv1.OpsSucceed)
			s.command(record.CommandRevoke, "bob")
		}, "Reconfiguring (unknown), approved by carol: approve by carol: revoke by bob"},
		"a Cluster that went with its owner": {
			func(s story) {
				s.seeDeleted(s.cluster(2, 3), &record.Deletion{Users: []string{"collector"}, Controller: true})
			},
			"ClusterDeleted collector",
		},
		"a claim that went with its Cluster": {func(s story) {
			s.seeDeleted(s.cluster(2, 3), nil)
			s.now = s.now.Add(time.Minute)
			s.seeDeleted(s.claim(), nil)
		}, "ClusterDeleted (unknown): followed by 1 ClaimDeleted | ClaimDeleted (unknown): after ClusterDeleted #5"},
		"a claim that went months later": {func(s story) {
			s.seeDeleted(s.cluster(2, 3), nil)
			s.now = s.now.AddDate(0, 6, 0)
			s.seeDeleted(s.claim(), nil)
		}, "ClusterDeleted (unknown) | ClaimDeleted (unknown)"},
		"a claim that opslog had decided to delete": {func(s story) {
			s.decide(record.Plan{Steps: []record.Step{{Verb: record.VerbDelete, UID: "data"}}})
			s.seeDeleted(s.claim(), nil)
		}, "ClaimDeleted (unknown), automatic: opslog had decided to delete it"},
		"a pod after a scale-in":  {func(s story) { s.see(s.cluster(2, 2)); s.replacePod() }, "ClusterEdited (unknown): followed by 1 PodReplaced"},
		"a pod after a scale-out": {func(s story) { s.see(s.cluster(2, 5)); s.replacePod() }, "ClusterEdited (unknown)"},
	} {
		s := story{newLog("site", store.Memory()), convert.New([]byte("key"))}
		s.see(s.cluster(1, 3))
		s.see(s.pod())
		s.see(s.claim())
		s.now = s.now.Add(time.Minute)
		c.play(s)
		page, _ := listAll(t, []Site{s.fold()}, Query{})
		var got []string
		for _, i := range slices.Backward(page.Entries()) {
			line := i.Type + " " + i.Who()
			if i.Approval != nil {
				line += ", approved by " + i.Approver()
			}
			if i.Automatic {
				line += ", automatic"
			}
			got = append(got, strings.Join(append([]string{line}, i.Notes()...), ": "))
		}
		if got := strings.Join(got[1:], " | "); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestABoundReachesBackToWhenTheObjectWasLastWatched(t *testing.T) {
	hour := func(n int) time.Time { return start.Add(time.Duration(n) * time.Hour) }
	for name, c := range map[string]struct {
		second record.Epoch
		want   time.Time
	}{
		"it was watched":        {record.Epoch{Namespaces: []string{"shop"}}, hour(3)},
		"its namespace was not": {record.Epoch{Namespaces: []string{"other"}}, hour(1)},
		"its kind was not read": {record.Epoch{Mode: record.ModeObserve, Kinds: []record.Kind{record.KindPod}}, hour(1)},
	} {
		s := story{newLog("site", store.Memory()), convert.New([]byte("key"))}
		s.see(s.cluster(1, 3))
		for i, epoch := range []record.Epoch{c.second, {}} {
			s.add(&record.Record{Checkpoint: &record.Checkpoint{CaughtUp: true}})
			s.now, epoch.UnwatchedSince = hour(2*i+2), hour(2*i+1)
			s.add(&record.Record{Epoch: &epoch})
		}
		s.see(s.cluster(2, 1))
		if got := must(List(t.Context(), []Site{s.fold()}, Query{})).Changes[0].NotBefore; !got.Equal(c.want) {
			t.Errorf("%s: the edit was not before %s, want %s", name, got, c.want)
		}
	}
}

func TestAnApprovalFromBeforeTheLogHasOnlyABound(t *testing.T) {
	s := story{&testLog{Site: Site{Name: "site", Views: store.Memory()}, now: start.Add(time.Hour)}, convert.New([]byte("key"))}
	s.add(&record.Record{Epoch: &record.Epoch{}})
	s.command(record.CommandSubmit, "")
	s.command(record.CommandApprove, "carol")
	if got := must(List(t.Context(), []Site{s.fold()}, Query{})).Items[0].Approval; !got.NotBefore.Equal(start) {
		t.Errorf("the approval is %+v", got)
	}
}

func TestAUserIsFoundAmongPossibleActors(t *testing.T) {
	s := story{newLog("site", store.Memory()), convert.New([]byte("key"))}
	s.see(s.cluster(1, 3))
	s.seeDeleted(s.cluster(2, 3), &record.Deletion{Users: []string{"alice", "bob"}})
	found := must(List(t.Context(), []Site{s.fold()}, Query{Actors: []string{"bob"}})).Changes
	if len(found) != 1 || found[0].Actor != "" || !slices.Equal(found[0].PossibleActors, []string{"alice", "bob"}) {
		t.Errorf("found %+v", found)
	}
}

func TestARowLeadsWithWhatSomeoneChose(t *testing.T) {
	op := Item{Request: map[string]string{"preConditionDeadlineSeconds": "0", "force": "false", "restart[db].componentName": "db"}}
	if got := op.What(); !slices.Equal(got, []string{"restart[db].componentName: db"}) {
		t.Errorf("it shows %q", got)
	}
}

func TestAnEditThatIsSeenWithTheDeletionHasItsOwnGeneration(t *testing.T) {
	s := story{newLog("site", store.Memory()), convert.New([]byte("key"))}
	s.see(s.cluster(1, 3))
	s.seeDeleted(s.cluster(3, 1), nil)
	edits := must(List(t.Context(), []Site{s.fold()}, Query{Types: []string{"ClusterEdited"}, Writes: true})).Changes
	if len(edits) != 1 || edits[0].Writes[0].Generation != 2 {
		t.Errorf("the edits are %+v", edits)
	}
}
