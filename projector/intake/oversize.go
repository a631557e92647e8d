package intake

import (
	"context"
	"errors"
	"slices"

	"github.com/opslog/opslog/events/record"
)

// largeManifest is far below what any bus accepts.
const largeManifest = 64 << 10

// enqueueWithin is enqueue that records an object which is too large for the bus without its manifest.
// The planner then says that it cannot read the object, where it would otherwise act on an older version, or on none.
func (g *Gate) enqueueWithin(ctx context.Context, records []*record.Record) (Stored, error) {
	stored, err := g.enqueue(ctx, records...)
	if err != nil || !slices.ContainsFunc(records, large) {
		return stored, err
	}
	if _, err := stored(ctx); !errors.Is(err, record.ErrTooLarge) {
		return stored, nil
	}
	// The largest goes first, so that an object which fits is not lost with one that does not.
	records = slices.Clone(records)
	largest := slices.MaxFunc(records, func(a, b *record.Record) int { return size(a) - size(b) })
	records[slices.Index(records, largest)] = withoutManifest(largest)
	return g.enqueueWithin(ctx, records)
}

func large(r *record.Record) bool { return size(r) > largeManifest }

func size(r *record.Record) int {
	if o := r.Object(); o != nil {
		return len(o.Manifest)
	}
	return 0
}

func withoutManifest(full *record.Record) *record.Record {
	r, o := *full, full.Object().Omit()
	switch {
	case r.Command != nil:
		r.Command = new(*r.Command)
		r.Command.Object = o
	case r.Outcome != nil:
		r.Outcome = new(*r.Outcome)
		r.Outcome.Object = o
	default:
		r.Observation = o
	}
	return &r
}
