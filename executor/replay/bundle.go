package replay

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/opslog/opslog/events/bundle"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
)

// bundleBatch is how many decoded records are held at once.
const bundleBatch = 1000

// Bundle is a bundle that has been folded into views.
type Bundle struct {
	bundle.Info
	Views *store.Store
	// Epoch is the last that it holds.
	Epoch record.Epoch
	// Start is the time of the first record of its scope.
	Start time.Time
}

// FoldBundle checks a bundle against its own keys, and folds it. It returns bundle.ErrNotBundle for any other file.
func FoldBundle(ctx context.Context, from io.Reader) (*Bundle, error) {
	reader, err := bundle.NewReader(from, bundle.Trust{})
	if err != nil {
		return nil, err
	}
	b := &Bundle{Info: reader.Info(), Views: store.Memory()}
	scope := store.Scope{From: b.From, Through: b.Through, AsOf: b.AsOf}
	for done := false; !done; {
		var batch []*record.Record
		for len(batch) < bundleBatch {
			r, err := reader.Next()
			if done = errors.Is(err, io.EOF); done {
				break
			}
			if err != nil {
				return nil, err
			}
			if batch = append(batch, r); r.Epoch != nil {
				b.Epoch = *r.Epoch
			}
			if b.Start.IsZero() && r.Seq >= b.From {
				b.Start = r.Time
			}
		}
		if err := errors.Join(ctx.Err(), projector.ApplyBundle(b.Views, scope, batch)); err != nil {
			return nil, err
		}
	}
	return b, nil
}
