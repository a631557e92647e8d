package explain

import (
	"cmp"
	"slices"
	"time"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store"
)

// Lanes is one page of a subject's records, and of the states that its objects passed through.
type Lanes struct {
	Records []Tick `json:"records"`
	// States is in the order of the log for each object. It begins with those that held before the page.
	States []State `json:"states"`
	// Earlier, More and Through are as in a Timeline.
	Earlier bool   `json:"earlier"`
	More    bool   `json:"more"`
	Through uint64 `json:"through"`
}

// Tick is a record's place in time.
type Tick struct {
	Seq  uint64      `json:"seq"`
	Time time.Time   `json:"time"`
	Type record.Type `json:"type"`
	// Steps counts those of a decision.
	Steps int `json:"steps,omitempty"`
}

// State holds for an object from a record until the object's next State.
type State struct {
	// Object is Kind/name. Under one name, a new UID is a replacement.
	Object string    `json:"object"`
	UID    string    `json:"uid"`
	Seq    uint64    `json:"seq"`
	Time   time.Time `json:"time"`
	Text   string    `json:"text"`
	Health Health    `json:"health"`
	Role   string    `json:"role,omitempty"`
	Leader bool      `json:"leader,omitempty"`
}

// Health sorts states by how they should be drawn.
type Health string

// The healths. An op that has ended is HealthIdle or HealthFault.
const (
	HealthOK    Health = "ok"
	HealthBusy  Health = "busy"
	HealthFault Health = "fault"
	HealthIdle  Health = "idle"
	HealthGone  Health = "gone"
)

// Chart returns one page of the lanes of an op or a Cluster.
func Chart(views *store.Store, subject Subject, window Window) (Lanes, error) {
	page := Lanes{Records: []Tick{}, States: []State{}}
	err := views.Read(func(tx *store.Tx) error {
		if !subject.Named() {
			return Invalid("name an op or a Cluster")
		}
		op, cluster, err := subject.Resolve(tx)
		if err != nil {
			return err
		}
		s := window.stretch(tx, cluster, op)
		page.Earlier, page.Through, page.More = s.earlier, s.through, s.more
		story := timelineBuilder{tx: tx, page: &Timeline{Cluster: cluster}, op: op}
		c := laneBuilder{timelineBuilder: story, lanes: &page, latest: map[string]State{}}
		return c.chart(s.seqs)
	})
	return page, err
}

// A laneBuilder follows objects as a timelineBuilder does, and notes their states.
type laneBuilder struct {
	timelineBuilder
	lanes       *Lanes
	latest      map[string]State
	leaderRoles []string
}

func (c *laneBuilder) chart(seqs []uint64) error {
	if len(seqs) == 0 {
		return nil
	}
	if err := c.begin(seqs[0]); err != nil {
		return err
	}
	for r := range c.tx.Records(seqs) {
		tick := Tick{Seq: r.Seq, Time: r.Time, Type: r.Type}
		if r.Decision != nil {
			tick.Steps = len(r.Decision.Steps)
			for i := range r.Decision.Ops {
				c.noteOp(r, &r.Decision.Ops[i])
			}
		} else if o := r.Object(); o != nil {
			if _, later := c.advance(o); later {
				c.noteObject(o)
			}
		}
		c.lanes.Records = append(c.lanes.Records, tick)
	}
	return nil
}

// begin notes the states that held before a record.
func (c *laneBuilder) begin(seq uint64) error {
	v, err := c.tx.View(c.page.Cluster)
	if err != nil {
		return err
	}
	if l := layout.Resolve(v); l != nil {
		for _, component := range l.InstanceSets() {
			if len(component.Roles) > 1 {
				c.leaderRoles = append(c.leaderRoles, component.Roles[0])
			}
		}
	}
	if _, err := c.recall(seq - 1); err != nil {
		return err
	}
	for _, o := range c.known {
		c.noteObject(o)
	}
	slices.SortFunc(c.lanes.States, func(a, b State) int { return cmp.Compare(a.Seq, b.Seq) })
	return nil
}

func (c *laneBuilder) note(s State) {
	was := c.latest[s.Object]
	if was.Seq, was.Time = s.Seq, s.Time; was != s {
		c.latest[s.Object], c.lanes.States = s, append(c.lanes.States, s)
	}
}

func (c *laneBuilder) noteOp(r *record.Record, state *record.OpState) {
	phase := cmp.Or(state.Status.Phase, opsv1.OpsPending)
	s := State{Object: "OpsRequest/" + state.Name, UID: state.UID, Seq: r.Seq, Time: r.Time,
		Text: Join(" ", string(phase), progress(state.Status)), Health: HealthBusy}
	switch {
	case phase == opsv1.OpsFailed, phase == opsv1.OpsAborted:
		s.Health = HealthFault
	case phase.Final():
		s.Health = HealthIdle
	}
	c.note(s)
}

func (c *laneBuilder) noteObject(o *record.Object) {
	s := State{Object: o.String(), UID: o.UID, Seq: o.Seq, Time: o.Seen, Text: state(o), Health: HealthBusy}
	drawn := []record.Kind{record.KindCluster, record.KindComponent, record.KindInstanceSet, record.KindPod, record.KindClaim}
	switch cluster := record.As[appsv1.Cluster](o); {
	case !slices.Contains(drawn, o.Kind):
		return
	case o.Gone:
		s.Text, s.Health = "deleted", HealthGone
	case o.Terminating():
		s.Text = "being deleted"
	case o.Pod != nil:
		s.Text, s.Role = podCondition(o.Pod), layout.Role(o)
		s.Leader = slices.Contains(c.leaderRoles, s.Role)
		if o.Pod.Ready {
			s.Health = HealthOK
		} else if s.Text != notReady {
			s.Health = HealthFault
		}
	case o.Claim != nil:
		if capacity := o.Claim.Capacity; o.Claim.Phase == "Bound" && capacity.Cmp(o.Claim.Request) >= 0 {
			s.Health = HealthOK
		}
	case o.Workload != nil:
		s.Health = phaseHealth(cmp.Or(o.Workload.Phase, "Running"), o.Generation, o.Workload.ObservedGeneration)
	case cluster != nil:
		s.Health = phaseHealth(string(cluster.Status.Phase), o.Generation, cluster.Status.ObservedGeneration)
	}
	c.note(s)
}

func phaseHealth(phase string, generation, observed int64) Health {
	switch {
	case phase == "Failed", phase == "Abnormal":
		return HealthFault
	case observed < generation:
		return HealthBusy
	case phase == "Running":
		return HealthOK
	case phase == "Stopped":
		return HealthIdle
	}
	return HealthBusy
}
