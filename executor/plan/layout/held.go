package layout

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
)

// To hold a roll that KubeBlocks would make, opslog sets the type of the component's instanceUpdateStrategy to
// OnDelete, and deletes the pods itself. The same patch writes a marker, from which anyone can put the type back.

// Held is that marker.
type Held struct {
	// Op is the latest op to roll the component, and Since is when it started.
	Op    string    `json:"op"`
	Since time.Time `json:"since"`
	// Strategy is the user's own, or nil if the spec had none. It lacks rollingUpdate, which stays in the spec.
	Strategy *appsv1.InstanceUpdateStrategy `json:"strategy"`
	// Blocked is what binds the roll if its op ends now.
	Blocked *record.Hold `json:"blocked,omitempty"`
}

// OnDelete reports whether the spec has KubeBlocks leave the pods as they are, whoever set that.
func (c *Component) OnDelete() bool {
	return c.Spec.InstanceUpdateStrategy != nil && c.Spec.InstanceUpdateStrategy.Type == appsv1.StrategyOnDelete
}

// Held returns the marker of a component whose roll is held, or nil. Another writer's strategy ends a hold.
func (l *Layout) Held(c *Component) *Held { return heldIn(l.Object.Annotations, c) }

func heldIn(annotations map[string]string, c *Component) (held *Held) {
	text, marked := annotations[record.HeldPrefix+c.Name]
	if !marked || !c.OnDelete() || json.Unmarshal([]byte(text), &held) != nil {
		return nil
	}
	return held
}

// LeavesRolls reports whether the Cluster asks that no roll be held.
func (l *Layout) LeavesRolls() bool {
	return strings.EqualFold(strings.TrimSpace(l.Object.Annotations[apis.AnnotationHoldRolls]), "false")
}

// OwnStrategy returns a component's instanceUpdateStrategy as its user has it. It may be nil.
func (l *Layout) OwnStrategy(c *Component) *appsv1.InstanceUpdateStrategy {
	held := l.Held(c)
	if held == nil {
		return c.Spec.InstanceUpdateStrategy
	}
	return held.own(c)
}

func (h *Held) own(c *Component) *appsv1.InstanceUpdateStrategy {
	own := &appsv1.InstanceUpdateStrategy{RollingUpdate: c.Spec.InstanceUpdateStrategy.RollingUpdate}
	switch {
	case h.Strategy != nil:
		own.Type = h.Strategy.Type
	case own.RollingUpdate == nil:
		return nil
	}
	return own
}

// Holds gathers the changes of one patch that hold rolls and let them go. None has a Field, since none is what an op asks for.
type Holds struct {
	Changes     []draft.Change
	annotations map[string]string
}

// NewHolds starts from the annotations that the Cluster has when these changes apply.
func NewHolds(annotations map[string]string) *Holds {
	h := &Holds{annotations: map[string]string{}}
	maps.Copy(h.annotations, annotations)
	return h
}

func strategyPath(c *Component) string { return c.Path + "/instanceUpdateStrategy" }

// Take holds a component's roll for an op, or passes the hold to it. The user must not have OnDelete.
func (h *Holds) Take(c *Component, op string, since time.Time) {
	held := heldIn(h.annotations, c)
	switch own := c.Spec.InstanceUpdateStrategy; {
	case held != nil:
	case own == nil:
		held = &Held{}
		h.Changes = append(h.Changes, draft.Change{Path: strategyPath(c), Value: draft.Fields{"type": appsv1.StrategyOnDelete}})
	default:
		held = &Held{Strategy: &appsv1.InstanceUpdateStrategy{Type: own.Type}}
		h.Changes = append(h.Changes, draft.Change{Path: strategyPath(c) + "/type", Value: appsv1.StrategyOnDelete})
	}
	held.Op, held.Since = op, since
	h.Mark(c, held)
}

// Mark writes a component's marker.
func (h *Holds) Mark(c *Component, held *Held) {
	key, text := record.HeldPrefix+c.Name, string(draft.JSON(held))
	if h.annotations[key] != text {
		h.Changes = append(h.Changes, draft.MapEntries("/metadata/annotations", h.annotations, key, text)...)
		h.annotations[key] = text
	}
}

// Release puts back the user's own strategy, and removes the marker.
func (h *Holds) Release(c *Component) {
	held := heldIn(h.annotations, c)
	if held == nil {
		return
	}
	switch own := held.own(c); {
	case own == nil:
		h.Changes = append(h.Changes, draft.Change{Path: strategyPath(c)})
	case own.Type == "":
		h.Changes = append(h.Changes, draft.Change{Path: strategyPath(c) + "/type"})
	default:
		h.Changes = append(h.Changes, draft.Change{Path: strategyPath(c) + "/type", Value: own.Type})
	}
	h.unmark(record.HeldPrefix + c.Name)
}

// Sweep removes the markers that hold none of a Cluster's components. Call it before Take.
func (h *Holds) Sweep(components []*Component) {
	for _, key := range slices.Sorted(maps.Keys(h.annotations)) {
		name, isMarker := strings.CutPrefix(key, record.HeldPrefix)
		holds := func(c *Component) bool { return c.Name == name && heldIn(h.annotations, c) != nil }
		if isMarker && !slices.ContainsFunc(components, holds) {
			h.unmark(key)
		}
	}
}

func (h *Holds) unmark(key string) {
	h.Changes = append(h.Changes, draft.RemoveEntry("/metadata/annotations", key))
	delete(h.annotations, key)
}

// ReleaseAll returns the changes that leave nothing of any hold in a Cluster.
func ReleaseAll(annotations map[string]string, components []*Component) []draft.Change {
	h := NewHolds(annotations)
	h.Sweep(components)
	for _, c := range components {
		h.Release(c)
	}
	return h.Changes
}
