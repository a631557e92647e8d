package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/opslog/opslog/cmd/internal/api"
	"github.com/opslog/opslog/cmd/internal/term"
	"github.com/opslog/opslog/events/bundle"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/store"
)

// bundleBatch is how many decoded records are held at once.
const bundleBatch = 1000

// fromBundle folds a bundle into views. It returns bundle.ErrNotBundle for any other file.
func fromBundle(ctx context.Context, content []byte) (_ *Source, err error) {
	defer func() {
		if _, tampered := errors.AsType[*bundle.Fault](err); tampered {
			err = term.Failed(err)
		}
	}()
	reader, err := bundle.NewReader(bytes.NewReader(content), bundle.Trust{})
	if err != nil {
		return nil, err
	}
	info, views := reader.Info(), store.Memory()
	scope := store.Scope{From: info.From, Through: info.Through, AsOf: info.AsOf}
	options := api.Options{Views: views, Site: info.Site, Now: func() time.Time { return info.AsOf }, NowSource: explain.NowFile}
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
				options.Mode, options.Version = r.Epoch.Mode, r.Epoch.Version
			}
		}
		if err := errors.Join(ctx.Err(), projector.ApplyBundle(views, scope, batch)); err != nil {
			return nil, err
		}
	}
	s := Local(options)
	s.notes = append(s.notes, fmt.Sprintf("This is a bundle of %s, at site %s. To check who signed it, use opslog verify --key.", info.Scope, info.Site))
	return s, nil
}
