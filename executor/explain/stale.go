package explain

import (
	"fmt"
	"time"

	"github.com/opslog/opslog/events/record"
)

// MarkStale says that the engine behind an answer is not ready. That is then the one wait of
// each unfinished op: what it last waited for may be long over, and is not to be blamed.
func (a *Answer) MarkStale(cause string, since time.Time) {
	a.NotReady, a.Clusters = cause, nil
	stale := record.Wait{Reason: record.ReasonEngineNotReady, Object: "Engine/opslog", Since: since, Detail: cause,
		Next: "the engine catches up by itself once that is over; opslog timeline shows what it last saw"}
	for i := range a.Items {
		if item := &a.Items[i]; item.Ending == nil {
			item.Waits = (&asker{now: a.Now}).judge([]record.Wait{stale}, item.Name)
			item.NeedsPerson = item.Waits[0].NeedsPerson
			item.Summary = fmt.Sprintf("%s: %s: %s", stale.Object, stale.Reason, cause)
			item.Verdict = item.verdict(a.Now)
		}
	}
	SortItems(a.Items)
}
