package replay

import (
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan"
	"github.com/opslog/opslog/store/view"
)

// Current returns the planner of this release.
func Current() Planner {
	return Planner{
		Version: plan.Version,
		Plan:    func(v *view.View, now time.Time) record.Plan { return plan.Plan(v, now).Plan },
		Edits:   plan.Edits,
	}
}
