package dryrun

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/store"
)

// Estimate is how long the op would take from its start.
type Estimate struct {
	// Seconds is the median pace of earlier ops times this one's objects. Least and Most go by the fastest and the slowest.
	Seconds float64 `json:"seconds"`
	Least   float64 `json:"least"`
	Most    float64 `json:"most"`
	// Held is the time in soaks and closed windows, which comes on top.
	Held float64 `json:"held"`
	// Ops counts the earlier ops.
	Ops int `json:"ops"`
}

// sampled is how many of the latest ops an estimate goes by.
const sampled = 10

func (in *input) loadHistory(tx *store.Tx) error {
	earlier := slices.DeleteFunc(tx.ClusterOps(in.key), func(op store.OpRow) bool {
		return op.Type != in.spec.Type || op.Phase != opsv1.OpsSucceed
	})
	slices.SortFunc(earlier, func(a, b store.OpRow) int { return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(b.First, a.First)) })
	for _, op := range earlier[:min(len(earlier), sampled)] {
		r, err := tx.Record(op.State)
		if err != nil {
			return err
		}
		state := replay.StateIn(r, op.UID)
		end, count := state.Status.CompletionTimestamp, targets(state.Status.Progress)
		if end == nil || count == 0 || state.Started.IsZero() {
			continue
		}
		// A status has whole seconds, and our own decision is more exact.
		ended := end.Time
		if !state.Observed && r.Decision.Now.Sub(ended) < time.Second {
			ended = r.Decision.Now
		}
		in.paces = append(in.paces, max(ended.Sub(state.Started)-state.Halted, 0)/time.Duration(count))
	}
	slices.Sort(in.paces)
	return nil
}

// targets returns the second number of a progress such as 2/3, or 0.
func targets(progress string) int {
	_, total, _ := strings.Cut(progress, "/")
	n, _ := strconv.Atoi(total)
	return max(n, 0)
}

// pace is zero without a history.
func (in *input) pace() time.Duration {
	if len(in.paces) == 0 {
		return 0
	}
	return in.paces[len(in.paces)/2]
}

func (in *input) estimate(p *Plan, count int, held time.Duration) {
	if len(in.paces) == 0 {
		return
	}
	// Of an op under way, only what is left counts.
	for _, state := range in.states {
		if done, _, _ := strings.Cut(state.Status.Progress, "/"); state.UID == in.op.UID {
			n, _ := strconv.Atoi(done)
			count, held = max(count-n, 0), max(held-state.Halted, 0)
			if !state.HaltedSince.IsZero() {
				held = max(held-p.Now.Sub(state.HaltedSince), 0)
			}
		}
	}
	total := func(pace time.Duration) float64 {
		return (pace * time.Duration(count)).Round(time.Millisecond).Seconds()
	}
	p.Estimate = &Estimate{
		Seconds: total(in.pace()), Least: total(in.paces[0]), Most: total(in.paces[len(in.paces)-1]),
		Held: held.Round(time.Second).Seconds(), Ops: len(in.paces),
	}
	if limit := in.spec.TimeoutSeconds; limit > 0 && p.Estimate.Seconds > float64(limit) {
		p.warnf(WarnTimeout, "timeoutSeconds is %d, and the op is likely to take %s",
			limit, explain.Duration(in.pace()*time.Duration(count)))
	}
}
