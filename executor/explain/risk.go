package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/view"
)

// Risk is what is at stake while an op is unfinished.
type Risk struct {
	// Components is empty if the Cluster or its pods are unknown.
	Components    []Members      `json:"components"`
	DeletedClaims []DeletedClaim `json:"deletedClaims"`
}

// Members counts the pods of one component or shard.
type Members struct {
	Name string `json:"name"`
	// Cluster is set if it is not the op's own, but that of an op which it waits for.
	Cluster string `json:"cluster,omitempty"`
	// Up counts the wanted pods that are Ready and not being deleted, and Surplus the others that are so.
	Up      int  `json:"up"`
	Surplus int  `json:"surplus,omitempty"`
	Wanted  int  `json:"wanted"`
	Stopped bool `json:"stopped"`
	// LeaderRole is empty in a component that has no leader by design.
	LeaderRole string   `json:"leaderRole,omitempty"`
	Leaders    []string `json:"leaders"`
	Text       string   `json:"text"`
}

// DeletedClaim is a claim whose data may be lost.
type DeletedClaim struct {
	Name string    `json:"name"`
	Time time.Time `json:"time"`
	Seq  uint64    `json:"seq"`
	// BeforeOp marks the claim of a pod that the op waits for, deleted before the op began.
	BeforeOp bool `json:"beforeOp"`
	// Terminating says that the claim still exists.
	Terminating bool   `json:"terminating"`
	Text        string `json:"text"`
}

// risk is that of the Cluster in which the root cause lies. An op that waits for another Cluster's has not touched its own.
func risk(tx *store.Tx, v *view.View, op store.OpRow, waits []Wait) (Risk, error) {
	var other string
	if ahead, found := rootOp(tx, op, waits); found && ahead.Cluster != op.Cluster {
		var err error
		if v, err = tx.View(ahead.Cluster); err != nil {
			return Risk{}, err
		}
		op, other = ahead, ahead.Cluster.Name
	}
	claims, err := deletedClaims(tx, v, op, waits)
	for i, claim := range claims {
		claims[i].Text = claim.text()
	}
	components := members(v)
	for i := range components {
		components[i].Cluster = other
		components[i].Text = components[i].text()
	}
	return Risk{Components: components, DeletedClaims: claims}, err
}

// rootOp returns the op at the far end of the chain that op is queued in.
func rootOp(tx *store.Tx, op store.OpRow, waits []Wait) (store.OpRow, bool) {
	i := slices.IndexFunc(waits, func(w Wait) bool { return w.Op != "" })
	if i < 0 || waits[i].Op == op.Name {
		return op, false
	}
	return tx.OpNamed(op.Cluster.Namespace, waits[i].Op)
}

func members(v *view.View) []Members {
	all := []Members{}
	l := layout.Resolve(v)
	if l == nil || !v.Knows(record.KindPod) {
		return all
	}
	for _, its := range l.InstanceSets() {
		m := Members{Name: its.Name, Wanted: len(its.Instances), Stopped: its.Component.Spec.Stop, Leaders: []string{}}
		if len(its.Roles) > 1 {
			m.LeaderRole = its.Roles[0]
		}
		for _, pod := range its.Pods {
			if !pod.Pod.Ready || pod.Terminating() {
				continue
			}
			if its.Wants(pod.Name) {
				m.Up++
			} else {
				m.Surplus++
			}
			if its.Leads(pod) {
				m.Leaders = append(m.Leaders, pod.Name)
			}
		}
		m.Text = m.text()
		all = append(all, m)
	}
	return all
}

func deletedClaims(tx *store.Tx, v *view.View, op store.OpRow, waits []Wait) ([]DeletedClaim, error) {
	objects, err := replay.Objects(v, tx.Record)
	if err != nil {
		return nil, err
	}
	claims := []DeletedClaim{}
	// remade holds the claims that are younger than the op: the view forgets a deletion once the name is taken.
	remade := map[string]*record.Object{}
	var lastRemade uint64
	for _, o := range objects {
		if o.Kind != record.KindClaim {
			continue
		}
		awaited := slices.ContainsFunc(waits, func(w Wait) bool {
			pod, isPod := strings.CutPrefix(w.Object, "Pod/")
			return isPod && strings.HasSuffix(o.Name, "-"+pod)
		})
		switch {
		case o.Gone && (o.Seq > op.First || awaited):
			claims = append(claims, DeletedClaim{Name: o.Name, Time: o.Seen, Seq: o.Seq, BeforeOp: o.Seq < op.First})
		case o.Gone:
		case o.Terminating():
			claims = append(claims, DeletedClaim{Name: o.Name, Time: o.Deleting, Seq: o.Seq,
				BeforeOp: o.Deleting.Before(op.Created), Terminating: true})
		case !o.Created.Before(op.Created):
			remade[o.Name], lastRemade = o, max(lastRemade, o.Seq)
		}
	}
	for r := range tx.Walk(op.Cluster, op.First) {
		if o := r.Object(); o != nil && o.Kind == record.KindClaim && o.Gone && remade[o.Name] != nil && o.UID != remade[o.Name].UID {
			claims = append(claims, DeletedClaim{Name: o.Name, Time: o.Seen, Seq: o.Seq})
			delete(remade, o.Name)
		}
		if r.Seq >= lastRemade {
			break
		}
	}
	return claims, nil
}

func (m Members) text() string {
	text := fmt.Sprintf("%s: %d of %d up", m.Name, m.Up, m.Wanted)
	if m.Cluster != "" {
		text = "Cluster " + m.Cluster + ", " + text
	}
	if m.Surplus > 0 {
		text += fmt.Sprintf(", and %d more that the spec no longer has", m.Surplus)
	}
	switch {
	case m.Stopped:
		text += ", and the spec says stop"
	case len(m.Leaders) > 0:
		text += fmt.Sprintf(", %s is %s", m.LeaderRole, strings.Join(m.Leaders, " and "))
	case m.LeaderRole != "":
		text += ", no " + m.LeaderRole
	}
	return text
}

func (c DeletedClaim) text() string {
	what, when := "was deleted at", ""
	if c.Terminating {
		what = "is being deleted since"
	}
	if c.BeforeOp {
		when = ", before this op"
	}
	return fmt.Sprintf("claim %s %s %s%s", c.Name, what, Stamp(c.Time), when)
}
