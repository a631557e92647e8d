// Package rig joins a real log, real views and the gate, with no Kubernetes behind them.
// It is not a supported API.
package rig

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/projector"
	"github.com/opslog/opslog/projector/intake"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/pebble"
	"github.com/opslog/opslog/store/view"
)

// Rig is the core of one engine. Its methods fail the test on any error.
type Rig struct {
	Gate     *intake.Gate
	Views    *store.Store
	Appender *log.Appender

	t    *testing.T
	dir  string
	log  *log.Log
	read log.Cursor
}

// New starts a rig on an empty data folder, until the test ends.
func New(t *testing.T) *Rig {
	t.Helper()
	r := &Rig{t: t, dir: t.TempDir()}
	r.start()
	t.Cleanup(r.stop)
	return r
}

func (r *Rig) start() {
	r.t.Helper()
	var err error
	r.log, err = log.Open(r.t.Context(), log.Options{Site: "rig", Dir: filepath.Join(r.dir, "log")})
	r.Must(err)
	r.Views, err = pebble.Open(filepath.Join(r.dir, "views"))
	r.Must(err)
	fold := func(records []*record.Record) error {
		_, err := projector.Apply(r.Views, records)
		return err
	}
	head, err := r.log.Read(r.t.Context(), log.Cursor{}, fold)
	r.Must(err)
	r.Appender, err = r.log.Appender(r.t.Context(), head, record.Epoch{Mode: record.ModeStandalone}, fold)
	r.Must(err)
	r.Gate = intake.New(func(ctx context.Context, records ...*record.Record) (intake.Stored, error) {
		pending, err := r.Appender.Enqueue(ctx, records...)
		if err != nil {
			return nil, err
		}
		return pending.Wait, nil
	}, r.Views)
}

func (r *Rig) stop() { r.Must(errors.Join(r.Appender.Close(), r.Views.Close(), r.log.Close())) }

// Restart keeps only what is on disk.
func (r *Rig) Restart() {
	r.t.Helper()
	r.stop()
	r.start()
}

// Must fails the test if err is not nil.
func (r *Rig) Must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// Observe plays an informer, and waits for the views.
func (r *Rig) Observe(objects ...*record.Object) {
	r.t.Helper()
	for _, o := range objects {
		r.Must(r.Gate.Observe(r.t.Context(), o))
	}
	r.Must(r.Gate.Flush(r.t.Context()))
}

// Appended reads from the log what it has gained since the last call, epochs aside.
func (r *Rig) Appended() (records []*record.Record) {
	r.t.Helper()
	var err error
	r.read, err = r.log.Read(r.t.Context(), r.read, func(batch []*record.Record) error {
		for _, next := range batch {
			if next.Epoch == nil {
				records = append(records, next)
			}
		}
		return nil
	})
	r.Must(err)
	return records
}

// View returns the view of Cluster.
func (r *Rig) View() *view.View {
	r.t.Helper()
	v, err := r.Views.View(Cluster)
	r.Must(err)
	return v
}
