package explain

import (
	"cmp"
	"maps"
	"slices"
	"time"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/view"
)

// Course is what a Cluster went through in a stretch of its records. It takes no account of when nobody watched.
type Course struct {
	// Begin is the time from which it knows the Cluster, and End that up to which it does.
	Begin, End time.Time
	// Intervals and Roots are in the order in which they began.
	Intervals []Interval
	Roots     []Root
	// Edits are the times at which the Cluster's spec was seen to change, or an op to arrive.
	Edits []time.Time
	// Definitions are those that the Cluster's views held, as Kind/name.
	Definitions []string
	// KnowsPods is false if the source has none.
	KnowsPods bool
}

// Availability says how well a component serves.
type Availability string

// A member serves if it is Ready, is not being deleted, and has a role if its component has any.
const (
	Serving  Availability = "serving"
	Degraded Availability = "degraded"
	Down     Availability = "down"
	// Starting is a component that is new or was stopped, until its first member serves.
	Starting Availability = "starting"
	// Stopped is one that is asked to have no pods, or whose Cluster is being deleted.
	Stopped Availability = "stopped"
)

// Standing is how a component or shard stands.
type Standing struct {
	State           Availability
	Serving, Wanted int
	// LeaderRole is empty in a component that has no leader by design.
	LeaderRole, Leader string
}

// Leaderless reports whether the component should have a leader that serves, and has none.
func (s Standing) Leaderless() bool {
	return s.LeaderRole != "" && s.Leader == "" && s.State != Starting && s.State != Stopped
}

// Interval is a time during which a component stood one way.
type Interval struct {
	Component string
	Standing
	From, Until time.Time
	// Seq is the record that began it. Object and News say what that showed, and are empty if it was so already.
	Seq          uint64
	Object, News string
}

// Root is a time during which one wait was the first of an op's, or of the Cluster's own.
type Root struct {
	// Wait is its latest version, in words.
	Wait        record.Wait
	From, Until time.Time
	Ongoing     bool
	// Seq is the decision that began it.
	Seq uint64
}

// A courseBuilder follows objects as a timelineBuilder does.
type courseBuilder struct {
	timelineBuilder
	Course
	basis record.Basis
	now   time.Time
	// found is the latest of a run of objects that were there before the engine saw them. Halfway through, pods would seem to be missing.
	found *record.Object
	// foundAt is when the Cluster was last looked at afresh. A wait that is known only then began when it says.
	foundAt time.Time
	// intervals holds the index of each component's open Interval, and roots that of each op's latest Root, by UID.
	intervals, roots map[string]int
	// roles outlast the labels that show them, where there is no definition.
	roles map[string][]string
	// begun says that the Cluster has been judged before.
	begun bool
}

// Follow reads a Cluster's records from one through another, and takes what it finds at the last to hold until end.
func Follow(tx *store.Tx, cluster record.Key, from, through uint64, end time.Time) (Course, error) {
	c := courseBuilder{timelineBuilder: timelineBuilder{tx: tx, page: &Timeline{Cluster: cluster}},
		intervals: map[string]int{}, roots: map[string]int{}, roles: map[string][]string{}}
	if err := c.begin(from); err != nil {
		return Course{}, err
	}
	for r := range tx.Walk(cluster, from) {
		if r.Seq > through {
			break
		}
		if err := c.take(r); err != nil {
			return Course{}, err
		}
	}
	err := c.settle()
	c.Begin, c.End = cmp.Or(c.Begin, end), Later(c.now, end)
	for _, i := range c.intervals {
		c.Intervals[i].Until = c.End
	}
	for i, root := range c.Roots {
		if root.Ongoing {
			c.Roots[i].Until = c.End
		}
		w := wait.Worded(root.Wait)
		w.Evidence, w.Detail, w.Next = orEmpty(w.Evidence), Readable(w.Detail), Readable(w.Next)
		c.Roots[i].Wait = w
	}
	return c.Course, err
}

func (c *courseBuilder) begin(from uint64) error {
	v, err := c.recall(from - 1)
	if err != nil {
		return err
	}
	c.basis = record.Basis{Epoch: cmp.Or(v.Basis.Epoch, c.tx.LastEpoch()), Previous: v.Basis.Previous}
	before := c.tx.Latest(c.page.Cluster, from-1)
	if before == 0 {
		return nil
	}
	r, err := c.tx.Record(before)
	if err != nil {
		return err
	}
	c.Begin, c.now, c.foundAt = r.Time, r.Time, r.Time
	c.noteRoot("", v.Memory.Waits, v.Basis.Previous)
	for _, op := range v.Ops {
		if op.State != nil {
			c.noteRoot(op.State.UID, op.State.Waits, op.Decision)
		}
	}
	return c.judge(before, "", "")
}

func (c *courseBuilder) take(r *record.Record) error {
	o := r.Object()
	if o != nil && o.Event != nil {
		return nil
	}
	var before *record.Object
	if o != nil {
		foundLate := c.known[o.Ref] == nil && !o.Created.IsZero() && o.Seen.Sub(o.Created) > foundLate
		if !foundLate {
			if err := c.settle(); err != nil {
				return err
			}
		}
		var isLater bool
		if before, isLater = c.advance(o); !isLater {
			return nil
		}
		if foundLate {
			c.found, c.foundAt = o, r.Time
		}
	}
	// A clock may have been set back.
	c.Begin, c.now = cmp.Or(c.Begin, r.Time), Later(c.now, r.Time)
	if o != nil && asksForChange(before, o) {
		c.Edits = append(c.Edits, c.now)
	}
	switch {
	case r.Decision != nil:
		return c.decided(r)
	case o == nil || c.found != nil || !bearsOnMembers(before, o):
		return nil
	}
	text, _ := news(before, o)
	if o.Kind == record.KindCluster {
		text = "" // Who changed it is for the audit to say.
	}
	return c.judge(r.Seq, o.String(), cmp.Or(text, summary(o)))
}

// settle judges the Cluster once all that was found of it is in.
func (c *courseBuilder) settle() error {
	found := c.found
	if c.found = nil; found == nil {
		return nil
	}
	return c.judge(found.Seq, "", "")
}

func asksForChange(before, o *record.Object) bool {
	if before == nil {
		return o.Kind == record.KindOpsRequest && !o.Gone
	}
	return o.Kind == record.KindCluster && before.Generation != o.Generation
}

func bearsOnMembers(before, o *record.Object) bool {
	comesOrGoes := before == nil || o.Gone || before.Terminating() != o.Terminating()
	switch o.Kind {
	case record.KindCluster:
		return comesOrGoes || before.Generation != o.Generation || o.Generation == 0
	case record.KindComponent, record.KindInstanceSet:
		return comesOrGoes
	case record.KindPod:
		return comesOrGoes || before.Pod.Ready != o.Pod.Ready || before.Pod.Phase != o.Pod.Phase || layout.Role(before) != layout.Role(o)
	}
	return false
}

func (c *courseBuilder) decided(r *record.Record) error {
	d := r.Decision
	if epoch, err := c.tx.Record(d.Basis.Epoch); err == nil {
		c.foundAt = Later(c.foundAt, epoch.Time)
	}
	c.basis.Previous, c.basis.Epoch = r.Seq, cmp.Or(d.Basis.Epoch, c.basis.Epoch)
	// No Cluster's history lists its definitions.
	for r := range c.tx.Records(d.Basis.Objects) {
		if o := r.Object(); o.Kind.Definition() {
			c.known[o.Ref] = o
		}
	}
	c.noteRoot("", d.Memory.Waits, r.Seq)
	for _, op := range d.Ops {
		c.noteRoot(op.UID, op.Waits, r.Seq)
	}
	return nil
}

// noteRoot takes the waits of an op, or of the Cluster if uid is empty.
func (c *courseBuilder) noteRoot(uid string, waits []record.Wait, seq uint64) {
	var free time.Time
	if i, found := c.roots[uid]; found {
		last := &c.Roots[i]
		same := len(waits) > 0 && last.Wait.Reason == waits[0].Reason && last.Wait.Object == waits[0].Object
		if last.Ongoing && same {
			last.Wait = waits[0]
			return
		}
		if last.Ongoing {
			last.Ongoing, last.Until = false, c.now
		}
		free = last.Until
	}
	if len(waits) == 0 {
		return
	}
	root := Root{Wait: waits[0], From: Later(waits[0].Since.UTC(), free), Ongoing: true, Seq: seq}
	// A crash loop may be dated by its pod, which was seen to serve since.
	if watched := c.now.Sub(c.foundAt) > foundLate; watched || root.From.IsZero() || root.From.After(c.now) {
		root.From = c.now
	}
	c.roots[uid], c.Roots = len(c.Roots), append(c.Roots, root)
}

// judge ends the interval of each component that now stands otherwise, and begins its next.
func (c *courseBuilder) judge(seq uint64, object, news string) error {
	standings, err := c.standings()
	for name, i := range c.intervals {
		if now, exists := standings[name]; !exists || now != c.Intervals[i].Standing {
			c.Intervals[i].Until = c.now
			delete(c.intervals, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(standings)) {
		if _, open := c.intervals[name]; !open {
			c.intervals[name] = len(c.Intervals)
			c.Intervals = append(c.Intervals, Interval{Component: name, Standing: standings[name], From: c.now,
				Seq: seq, Object: object, News: news})
		}
	}
	return err
}

func (c *courseBuilder) standings() (map[string]Standing, error) {
	basis := c.basis
	for _, o := range c.known {
		if o.Kind.Definition() && !slices.Contains(c.Definitions, o.String()) {
			c.Definitions = append(c.Definitions, o.String())
		}
		if !o.Gone && o.Event == nil && o.Kind != record.KindOpsRequest {
			basis.Objects = append(basis.Objects, o.Seq)
		}
	}
	v, err := view.Build(c.page.Cluster, basis, c.tx.Record)
	if err != nil {
		return nil, err
	}
	l := layout.Resolve(v)
	if c.KnowsPods = v.Knows(record.KindPod); l == nil || !c.KnowsPods {
		return nil, nil
	}
	standings := map[string]Standing{}
	for _, its := range l.InstanceSets() {
		if !its.Surplus {
			standings[its.Name] = c.standing(l, its)
		}
	}
	c.begun = true
	return standings, nil
}

func (c *courseBuilder) standing(l *layout.Layout, its *layout.InstanceSet) Standing {
	if its.Component.Def == nil && len(its.Roles) < len(c.roles[its.Name]) {
		its.Roles = c.roles[its.Name]
	}
	c.roles[its.Name] = its.Roles
	s := Standing{State: Serving, Wanted: int(its.Component.Spec.Replicas)}
	if its.Component.Spec.Stop || s.Wanted == 0 || l.Deleting() {
		return Standing{State: Stopped}
	}
	if len(its.Roles) > 1 {
		s.LeaderRole = its.Roles[0]
	}
	for _, pod := range its.Pods {
		if !its.Serves(pod) {
			continue
		}
		if s.Serving++; its.Leads(pod) {
			s.Leader = Join(" and ", s.Leader, pod.Name)
		}
	}
	switch {
	case s.Serving == 0 && c.yetToServe(its):
		return Standing{State: Starting, Wanted: s.Wanted}
	case s.Serving == 0:
		s.State = Down
	case s.Serving < s.Wanted:
		s.State = Degraded
	}
	return s
}

// yetToServe reports whether no member has served since a component was made or started.
func (c *courseBuilder) yetToServe(its *layout.InstanceSet) bool {
	if i, open := c.intervals[its.Name]; open {
		return c.Intervals[i].State == Starting || c.Intervals[i].State == Stopped
	}
	beginning := []appsv1.ComponentPhase{"", appsv1.ComponentCreating, appsv1.ComponentStarting, appsv1.ComponentStopped}
	return c.begun || slices.Contains(beginning, its.Component.Phase)
}
