package datadir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/opslog/opslog/cmd/internal/release"
	"github.com/opslog/opslog/events/archive/backup"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/store/pebble"
)

const (
	asidePrefix = "damaged-"
	salvageFile = "salvage.zip"

	// MaxReplicaChanges is how often a replicated log that seems broken is read from another replica.
	MaxReplicaChanges = 6
)

var errNoChain = errors.New("not even the first record is left")

// remains are the two copies of a damaged log. Either may be nil.
type remains struct {
	log   *log.Log
	views *store.Store
	// first and last bound the stream, and folded is where the views end.
	first, last uint64
	folded      log.Cursor
	// force gives up what the bus counts and does not deliver.
	force bool
}

// salvage saves what it can of the log in a new folder, and changes nothing else.
func (f Folder) salvage(ctx context.Context, siteLog *log.Log, problem error, force bool) (_ *unfinished, err error) {
	r := remains{log: siteLog, first: 1, force: force}
	// Views that are damaged are merely no help. Those that are out of reach may be the only copy.
	if r.views, err = pebble.OpenToSalvage(f.ViewsDir()); err == nil {
		defer r.views.Close()
		r.folded, err = cursorOf(r.views)
	}
	if errors.Is(err, store.ErrUnavailable) {
		return nil, err
	}
	if siteLog != nil {
		if r.first, r.last, err = siteLog.Extent(ctx); err != nil {
			return nil, err
		}
		problem = r.diagnose(ctx)
	}
	copyDamaged := log.Damaged(problem) && !errors.Is(problem, log.ErrNotArchived)
	if siteLog != nil && copyDamaged && siteLog.Replicated() {
		damaged, err := siteLog.Leader(ctx)
		if err != nil {
			return nil, err
		}
		if problem = r.diagnoseReplicas(ctx); problem == nil && !force {
			return nil, fmt.Errorf("the copy of the log on server %s is damaged, and a sound one now leads; "+
				"start the engines, and empty that server's store", damaged)
		}
		if r.first, r.last, err = siteLog.Extent(ctx); err != nil {
			return nil, err
		}
	}
	switch {
	case problem == nil && !force:
		return nil, errors.New("the log is sound, so there is nothing to recover from; --force replaces it all the same")
	case problem == nil:
		problem = errors.New("it was sound, and was replaced with --force")
	case errors.Is(problem, log.ErrNoLog) && r.folded.Seq == 0,
		errors.Is(problem, log.ErrNotArchived) && !force,
		!log.Damaged(problem) && !errors.Is(problem, log.ErrNoLog):
		return nil, problem
	}

	keys, err := f.sealingKeys()
	if err != nil {
		return nil, fmt.Errorf("the signing key: %w", err)
	}
	aside, err := os.MkdirTemp(f.Dir, asidePrefix+time.Now().UTC().Format("20060102T150405Z")+"-")
	if err != nil {
		return nil, err
	}
	var saved *backup.Writer
	err = backup.WriteFile(filepath.Join(aside, salvageFile), func(w io.Writer) error {
		saved = backup.NewWriter(w, keys, r.first-1)
		if err := cmp.Or(f.addFiles(saved), r.chain(ctx, saved), saved.Close()); err != nil || saved.Records > 0 {
			return err
		}
		return errNoChain
	})
	if errors.Is(err, errNoChain) {
		err = nil
	}
	var loose uint64
	if end := max(r.last, r.folded.Seq); err == nil && saved.Records < end {
		loose, err = log.SaveLoose(aside, saved.Records+1, end, func(seq uint64) ([]byte, error) { return r.loose(ctx, seq) })
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(aside))
	}
	broke := &record.Break{
		Log: cmp.Or(saved.Log, r.folded.Log), Head: max(r.last, r.folded.Seq, saved.Records, log.Acknowledged(f.logDir())),
		Salvaged: saved.Records, Hash: saved.Hash, Loose: loose, Problem: problem.Error(),
	}
	epoch := &record.Epoch{Mode: record.ModeObserve, Version: release.Version(), Break: broke}
	if r.views != nil {
		// The new log goes on with the same keys, if the views can still say which.
		last, _ := LastEpoch(r.views)
		epoch.DigestKeyID, epoch.SigningKey = last.DigestKeyID, last.SigningKey
	}
	return &unfinished{Command: "recover", Aside: filepath.Base(aside), Epoch: epoch}, nil
}

// diagnose returns what is wrong with the log, or nil.
func (r remains) diagnose(ctx context.Context) error {
	ignore := func([]*record.Record) error { return nil }
	if _, err := r.log.Read(ctx, log.Cursor{}, ignore); err != nil {
		return err
	}
	_, err := r.log.Read(ctx, r.folded, ignore)
	if errors.Is(err, log.ErrForeignCursor) {
		return fmt.Errorf("the views hold records that the log does not: %w", err)
	}
	return cmp.Or(err, r.log.Fault())
}

// diagnoseReplicas returns nil once a sound copy leads. The leader's successor cannot be chosen.
func (r remains) diagnoseReplicas(ctx context.Context) (problem error) {
	for range MaxReplicaChanges {
		if err := r.log.ChangeReplica(ctx); err != nil {
			return err
		}
		err := wait.PollUntilContextCancel(ctx, time.Second, false, func(ctx context.Context) (bool, error) {
			problem = r.diagnose(ctx)
			return !log.Unavailable(problem), nil
		})
		if err != nil || !log.Damaged(problem) {
			return cmp.Or(err, problem)
		}
	}
	return problem
}

// chain saves the longest unbroken chain. Where one copy lacks a record, the other may have it.
func (r remains) chain(ctx context.Context, saved *backup.Writer) error {
	add := func(raw []byte) (bool, error) {
		next, err := record.Decode(raw)
		if err != nil || next.Seq != saved.Records+1 || next.Prev != saved.Hash {
			return false, nil
		}
		return true, saved.Add([]*record.Record{next})
	}
	for {
		if r.log != nil {
			_, err := r.log.Read(ctx, log.Cursor{Log: saved.Log, Seq: saved.Records, Hash: saved.Hash}, saved.Add)
			if err != nil && !log.Damaged(err) {
				return err
			}
		}
		before := saved.Records
		for more, err := true, ctx.Err(); more; more, err = add(r.inViews(saved.Records + 1)) {
			if err != nil {
				return err
			}
		}
		// Read cannot go on from a record that only the views have, nor into the copy of a block that was cut.
		for more := true; more; {
			raw, err := r.inStream(ctx, saved.Records+1)
			if err == nil {
				more, err = add(raw)
			}
			if err != nil {
				return err
			}
		}
		if saved.Records == before {
			return nil
		}
	}
}

// inViews returns the views' copy of a record, or nil.
func (r remains) inViews(seq uint64) (raw []byte) {
	if r.views != nil {
		raw, _ = store.Get(r.views, func(tx *store.Tx) ([]byte, error) { return tx.Stored(seq) })
	}
	return raw
}

// inStream returns the stream's copy of a record, or nil if that is known to be lost.
func (r remains) inStream(ctx context.Context, seq uint64) ([]byte, error) {
	if r.log == nil || seq > r.last {
		return nil, nil
	}
	raw, err := r.log.Loose(ctx, seq)
	switch {
	case !errors.Is(err, log.ErrUnreadable):
		return raw, cmp.Or(err, ctx.Err())
	case r.force, r.inViews(seq) != nil:
		return nil, nil
	}
	return nil, fmt.Errorf("%w; if that server's files are damaged for good, --force gives the record up", err)
}

// loose returns either copy of a record behind the damage, or nil. An archived one stays in its segment.
func (r remains) loose(ctx context.Context, seq uint64) (raw []byte, err error) {
	if seq >= r.first {
		raw, err = r.inStream(ctx, seq)
	}
	if raw == nil && err == nil {
		raw = r.inViews(seq)
	}
	return raw, err
}
