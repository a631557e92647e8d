package ops

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// undo says how opslog undo reverses an op of one type.
type undo struct {
	// inverse fills in the op that reverses it. Where there is none, impossible says why.
	inverse    func(*Past, *Inverse) error
	impossible string
	// fields matches the fields of the Cluster's spec that it edits. KubeBlocks may fill in others with the same write.
	fields *regexp.Regexp
	// whileRunning says that the inverse overrides an op that has not ended.
	whileRunning bool
}

// Past is what the log holds of an op that is to be undone.
type Past struct {
	Spec  *opsv1.OpsRequestSpec
	State record.OpState
	// Before and After are the Cluster around the op's edit, and nil if it made none. Now is the Cluster as it is.
	Before, After *record.Object
	Now           *layout.Layout
}

// Inverse is the request that reverses an op.
type Inverse struct {
	Spec opsv1.OpsRequestSpec
	// Filled is what the request holds only because the API needs it.
	Filled apis.FilledIn
	// Stays holds parts of the paths of fields that the op added, and that no op can remove.
	Stays []string
	// Caveat says what opslog cannot tell of the effect on the data.
	Caveat string
}

// Check says why the op cannot be undone, whatever has happened to the Cluster since.
func (p *Past) Check() error {
	t, known := opTypes[p.Spec.Type]
	switch phase := p.State.Status.Phase; {
	case known && t.undo.impossible != "":
		return errors.New(t.undo.impossible)
	case !known || t.undo.inverse == nil:
		return fmt.Errorf("opslog knows no inverse of a %s op", p.Spec.Type)
	case stage(phase) < stage(opsv1.OpsRunning):
		return errors.New("it has not changed anything yet; abort it instead")
	case phase == opsv1.OpsCancelled || phase == opsv1.OpsCancelling:
		return fmt.Errorf("it is %s, which rolls it back", phase)
	case phase == opsv1.OpsRunning && !t.undo.whileRunning:
		return errors.New("it is still running; wait for its end or, if it is a scaling, cancel it")
	case t.edit != nil && p.After == nil:
		return errors.New("the log holds no edit of the Cluster by it: it changed nothing, or no engine watched when it ran")
	}
	return nil
}

// Edits reports whether a field of the Cluster's spec is one that the op's type edits. Check must have passed.
func (p *Past) Edits(field string) bool {
	fields := opTypes[p.Spec.Type].undo.fields
	return fields != nil && fields.MatchString(field)
}

// Inverse returns the request that reverses the op, or why none does. Check must have passed.
func (p *Past) Inverse() (Inverse, error) {
	inverse := Inverse{Spec: opsv1.OpsRequestSpec{ClusterName: p.Spec.ClusterName, Type: p.Spec.Type}}
	err := opTypes[p.Spec.Type].undo.inverse(p, &inverse)
	return inverse, err
}

// componentIn returns a component or a sharding as one version of the Cluster has it, with nothing resolved.
func componentIn(cluster *record.Object, name string) *layout.Component {
	c := find(layout.ComponentsOf(record.As[appsv1.Cluster](cluster)), func(c *layout.Component) bool { return c.Name == name })
	return cmp.Or(c, &layout.Component{Name: name, Spec: &appsv1.ClusterComponentSpec{}})
}
