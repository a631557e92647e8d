package diagnose

import (
	"time"

	"github.com/opslog/opslog/events/record"
)

// Booked returns the reason that timelines and metrics count a wait's time under, if it lasts until a time.
// Every healthy op waits for its controller's next move, so that is silence only once it is overdue.
func Booked(w record.Wait, until time.Time) record.Reason {
	overdue := NeedsPerson(w, until) || until.Sub(w.Since) >= RuleOf(w.Reason).Timeout
	if w.Reason == record.ReasonControllerSilent && !overdue {
		return record.ReasonInProgress
	}
	return w.Reason
}
