package engine

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/opslog/opslog/cmd/internal/backup"
	"github.com/opslog/opslog/cmd/internal/release"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/sitelog"
	"github.com/opslog/opslog/store"
)

const (
	salvageFile = "salvage.zip"
	looseFile   = "loose.jsonl"
)

// remains are the two copies of a damaged log. Either may be nil.
type remains struct {
	log   *sitelog.Log
	views *store.Store
	// first and last bound the stream, and folded is where the views end.
	first, last uint64
	folded      sitelog.Cursor
}

// salvage saves what it can of the log in a new folder, and changes nothing else.
func (f Folder) salvage(ctx context.Context, log *sitelog.Log, problem error, force bool) (_ *unfinished, err error) {
	r := remains{log: log, first: 1}
	if _, err := os.Stat(f.views()); err == nil {
		// Views that do not open are merely no help.
		if r.views, _ = store.Open(f.views()); r.views != nil {
			defer r.views.Close()
			r.folded, _ = cursorOf(r.views)
		}
	}
	if log != nil {
		if r.first, r.last, err = log.Extent(ctx); err != nil {
			return nil, err
		}
		problem = r.diagnose(ctx)
	}
	if log != nil && damage(problem) && !errors.Is(problem, sitelog.ErrNotArchived) && log.Replicated() {
		damaged, err := log.Leader(ctx)
		if err != nil {
			return nil, err
		}
		if problem = r.diagnoseReplicas(ctx); problem == nil && !force {
			return nil, fmt.Errorf("the copy of the log on server %s is damaged, and a sound one now leads; start the engines, and empty that server's store", damaged)
		}
		if r.first, r.last, err = log.Extent(ctx); err != nil {
			return nil, err
		}
	}
	switch {
	case problem == nil && !force:
		return nil, errors.New("the log is sound, so there is nothing to recover from; --force replaces it all the same")
	case problem == nil:
		problem = errors.New("it was sound, and was replaced with --force")
	case errors.Is(problem, sitelog.ErrNoLog) && r.folded.Seq == 0,
		errors.Is(problem, sitelog.ErrNotArchived) && !force,
		!damage(problem) && !errors.Is(problem, sitelog.ErrNoLog):
		return nil, problem
	}

	keys, err := f.makeSigningKeys()
	if err != nil {
		return nil, fmt.Errorf("the signing key: %w", err)
	}
	aside, err := os.MkdirTemp(f.Dir, "damaged-"+time.Now().UTC().Format("20060102T150405Z")+"-")
	if err != nil {
		return nil, err
	}
	var saved *backup.Writer
	err = WriteFile(filepath.Join(aside, salvageFile), func(w io.Writer) error {
		saved = backup.NewWriter(w, keys, r.first-1)
		return cmp.Or(f.addFiles(saved), r.chain(ctx, saved), saved.Close())
	})
	if err == nil && saved.Records < r.last {
		err = WriteFile(filepath.Join(aside, looseFile), func(w io.Writer) error { return r.loose(ctx, w, saved.Records+1) })
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(aside))
	}
	broke := &record.Break{
		Log: cmp.Or(saved.Log, r.folded.Log), Head: max(r.last, r.folded.Seq, saved.Records, sitelog.Acknowledged(f.logDir())),
		Salvaged: saved.Records, Hash: saved.Hash, Problem: problem.Error(),
	}
	epoch := &record.Epoch{Mode: record.ModeObserve, Version: release.Version(), Break: broke}
	return &unfinished{Command: "recover", Aside: filepath.Base(aside), Epoch: epoch}, nil
}

func damage(err error) bool {
	return errors.Is(err, sitelog.ErrBroken) || errors.Is(err, sitelog.ErrForeignCursor)
}

// diagnose returns what is wrong with the log, or nil.
func (r remains) diagnose(ctx context.Context) error {
	ignore := func([]*record.Record) error { return nil }
	if _, err := r.log.Read(ctx, sitelog.Cursor{}, ignore); err != nil {
		return err
	}
	_, err := r.log.Read(ctx, r.folded, ignore)
	if errors.Is(err, sitelog.ErrForeignCursor) {
		return fmt.Errorf("the views hold records that the log does not: %w", err)
	}
	return err
}

// diagnoseReplicas returns nil once a sound copy leads. The leader's successor cannot be chosen.
func (r remains) diagnoseReplicas(ctx context.Context) (problem error) {
	for range maxDoubts {
		if err := r.log.ChangeReplica(ctx); err != nil {
			return err
		}
		err := wait.PollUntilContextCancel(ctx, retryPause, false, func(ctx context.Context) (bool, error) {
			problem = r.diagnose(ctx)
			return !sitelog.Unavailable(problem), nil
		})
		if err != nil || !damage(problem) {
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
			_, err := r.log.Read(ctx, sitelog.Cursor{Log: saved.Log, Seq: saved.Records, Hash: saved.Hash}, saved.Add)
			if err != nil && !damage(err) {
				return err
			}
		}
		before := saved.Records
		for more, err := true, ctx.Err(); more; more, err = add(r.inViews(saved.Records + 1)) {
			if err != nil {
				return err
			}
		}
		if r.log != nil {
			// Read cannot go on from a record that only the views have.
			raw, err := r.log.Loose(ctx, saved.Records+1)
			if err == nil {
				_, err = add(raw)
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
		_ = r.views.Read(func(tx *store.Tx) (err error) {
			raw, err = tx.Stored(seq)
			return err
		})
	}
	return raw
}

// loose writes the messages that lie behind the damage.
func (r remains) loose(ctx context.Context, w io.Writer, from uint64) error {
	for seq := max(from, r.first); seq <= r.last; seq++ {
		raw, err := r.log.Loose(ctx, seq)
		if raw != nil {
			_, err = fmt.Fprintf(w, "%s\n", raw)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// WriteFile gives path what write writes, all of it and synced, or leaves it alone.
func WriteFile(path string, write func(io.Writer) error) error {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	buffered := bufio.NewWriter(file)
	if err := cmp.Or(write(buffered), buffered.Flush()); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}
