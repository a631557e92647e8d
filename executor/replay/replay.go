// Package replay runs a planner again on what the log holds. It reads the
// views and writes nothing.
// It is not a supported API.
package replay

import (
	"bytes"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pmezard/go-difflib/difflib"
	"sigs.k8s.io/yaml"

	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/view"
)

var errPanicked = errors.New("the planner panicked")

// Planner is the code that a replay runs.
type Planner struct {
	Version int
	Plan    func(v *view.View, now time.Time) record.Plan
	// Edits returns what the planner would still change in the Cluster's spec for an op.
	Edits func(v *view.View, opUID string) []draft.Change
}

// Current returns the planner of this release.
func Current() Planner {
	return Planner{
		Version: plan.Version,
		Plan:    func(v *view.View, now time.Time) record.Plan { return plan.Plan(v, now).Plan },
		Edits:   plan.Edits,
	}
}

// Verdict is how a recorded decision compares with its replay.
type Verdict struct {
	// Site is set only by a hub.
	Site    string     `json:"site,omitempty"`
	Seq     uint64     `json:"seq"`
	Time    time.Time  `json:"time"`
	Cluster record.Key `json:"cluster"`
	// Planner is the version that made the recorded decision.
	Planner int `json:"planner"`
	// OtherPlanner says that it is not the version that replayed it, so a difference is no fault.
	OtherPlanner bool `json:"otherPlanner"`
	// Diff is a unified diff from the recorded plan to the replayed one, and empty if they agree.
	Diff string `json:"diff,omitempty"`
}

// Diverged reports whether the same planner decided otherwise from the same inputs.
func (v Verdict) Diverged() bool { return v.Diff != "" && !v.OtherPlanner }

// Check replays one decision. It reads only the records that the decision names.
func (p Planner) Check(tx *store.Tx, r *record.Record) (Verdict, error) {
	d := r.Decision
	verdict := Verdict{Seq: r.Seq, Time: d.Now, Cluster: d.Cluster, Planner: d.Planner, OtherPlanner: d.Planner != p.Version}
	v, err := view.Build(d.Cluster, d.Basis, tx.Record)
	if err != nil {
		return verdict, fmt.Errorf("replay decision %d: %w", r.Seq, err)
	}
	replayed, err := p.Run(v, d.Now)
	if err != nil {
		verdict.Diff = err.Error() + "\n"
		return verdict, nil
	}
	verdict.Diff, err = Diff("recorded", d.Plan, "replayed", replayed)
	return verdict, err
}

// Run plans. A replay shows a planner views that no engine ever gave it, so a panic is an error.
func (p Planner) Run(v *view.View, now time.Time) (_ record.Plan, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errPanicked, cause)
		}
	}()
	return p.Plan(v, now), nil
}

// Diff returns a unified diff of two plans as YAML, or "" if they would be recorded alike.
func Diff(fromName string, from record.Plan, toName string, to record.Plan) (string, error) {
	var sides [2][]byte
	for i, plan := range []record.Plan{from, to} {
		var err error
		if sides[i], err = asRecorded(plan); err != nil {
			return "", err
		}
	}
	if bytes.Equal(sides[0], sides[1]) {
		return "", nil
	}
	var lines [2][]string
	for i, side := range sides {
		text, err := yaml.JSONToYAML(side)
		if err != nil {
			// JSON allows some characters that YAML does not.
			var indented bytes.Buffer
			if err := stdjson.Indent(&indented, side, "", "  "); err != nil {
				return "", err
			}
			text = indented.Bytes()
		}
		lines[i] = difflib.SplitLines(strings.TrimSuffix(string(text), "\n"))
	}
	return difflib.GetUnifiedDiffString(difflib.UnifiedDiff{FromFile: fromName, A: lines[0], ToFile: toName, B: lines[1], Context: 3})
}

// asRecorded encodes a plan as it would be read back from the log, where an empty map is none.
func asRecorded(plan record.Plan) ([]byte, error) {
	raw, err := json.Marshal(plan)
	if err != nil {
		return nil, err
	}
	var read record.Plan
	if err := json.Unmarshal(raw, &read); err != nil {
		return nil, err
	}
	return json.Marshal(read)
}

// StateIn returns what a record decided about an op, or nil.
func StateIn(r *record.Record, uid string) *record.OpState {
	if r.Decision == nil {
		return nil
	}
	for i := range r.Decision.Ops {
		if r.Decision.Ops[i].UID == uid {
			return &r.Decision.Ops[i]
		}
	}
	return nil
}
