package datadir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"time"

	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
)

// A recovery holds the log's lease as an engine would.
const (
	leaseTimeout = 5 * time.Second
	leasePoll    = 200 * time.Millisecond
)

// Recovered is what Recover did.
type Recovered struct {
	record.Break
	// Aside is the folder of the damaged log, and Salvage a backup there of what could be saved.
	Aside   string `json:"aside"`
	Salvage string `json:"salvage,omitempty"`
	// LooseFile holds the records that were saved behind a gap.
	LooseFile string `json:"looseFile,omitempty"`
}

// Recover sets a damaged log aside, and starts one that records the break. With
// force, it does so to a sound log too. If it is cut short, the next call completes it.
func Recover(ctx context.Context, folder Folder, force bool, logger *slog.Logger) (Recovered, error) {
	unlock, err := folder.lockExisting()
	if err != nil {
		return Recovered{}, err
	}
	defer unlock()
	work, err := folder.unfinished()
	restoring := work != nil && work.Epoch == nil
	if err != nil || restoring {
		return Recovered{}, folder.finished()
	}
	options := folder.logOptions(logger)
	options.ReadOnly, options.LeaderOnly = true, true
	// old stays nil if there is not even a stream to open.
	old, unopened := log.Open(ctx, options)
	switch {
	case unopened == nil:
		defer old.Close()
	case !errors.Is(unopened, log.ErrBroken) && !errors.Is(unopened, log.ErrNoLog):
		return Recovered{}, unopened
	}
	if old != nil && folder.Bus != "" {
		lease, err := takeIdleLease(ctx, old)
		if err != nil {
			return Recovered{}, err
		}
		defer lease.Release(ctx)
	}
	replaced := false
	if work != nil && old != nil {
		// A damaged log may have no first record to tell of a break.
		broke, _ := old.Break(ctx)
		if replaced = reflect.DeepEqual(broke, work.Epoch.Break); !replaced {
			moved, err := movedOn(ctx, old, work.Epoch.Break)
			if err != nil {
				return Recovered{}, err
			}
			if moved {
				work = nil
			}
		}
	}
	if work == nil {
		if work, err = folder.salvage(ctx, old, unopened, force); err != nil {
			return Recovered{}, err
		}
		if err := folder.begin(*work); err != nil {
			return Recovered{}, err
		}
	}
	if !replaced {
		if err := folder.replaceLog(ctx, old, work, logger); err != nil {
			return Recovered{}, err
		}
	}
	done := Recovered{Break: *work.Epoch.Break, Aside: filepath.Join(folder.Dir, work.Aside)}
	if done.Salvaged > 0 {
		done.Salvage = filepath.Join(done.Aside, salvageFile)
	}
	if done.Loose > 0 {
		done.LooseFile = filepath.Join(done.Aside, log.LooseFile)
	}
	return done, folder.finish()
}

// movedOn reports whether a log has records that an earlier attempt did not see, since another engine wrote them.
func movedOn(ctx context.Context, siteLog *log.Log, saved *record.Break) (bool, error) {
	_, last, err := siteLog.Extent(ctx)
	if err != nil || last > saved.Head {
		return true, err
	}
	raw, _ := siteLog.Loose(ctx, last)
	head, err := record.Decode(raw)
	return err == nil && saved.Log != "" && head.Log != saved.Log, nil
}

// takeIdleLease fails if an engine is at work on the log.
func takeIdleLease(ctx context.Context, siteLog *log.Log) (*log.Lease, error) {
	candidate := siteLog.Candidate(log.Holder{Name: "opslog recover", Timeout: leaseTimeout})
	for ticks := time.Tick(leasePoll); ; <-ticks {
		if lease, err := candidate.Try(ctx); lease != nil || err != nil {
			return lease, err
		}
		if holder, renewing := candidate.Holder(); renewing {
			return nil, fmt.Errorf("the engine %s is at work on this log; stop every engine of the site first", holder.Name)
		}
	}
}

// replaceLog skips whatever an earlier attempt has done.
func (f Folder) replaceLog(ctx context.Context, old *log.Log, work *unfinished, logger *slog.Logger) error {
	if old != nil {
		release := old.Close
		if f.Bus != "" {
			release = func() error { return old.Delete(ctx) }
		}
		if err := release(); err != nil {
			return err
		}
	}
	aside := filepath.Join(f.Dir, work.Aside)
	// The archive may be on another volume, so it stays where it is under another name.
	for from, to := range map[string]string{
		f.logDir(): filepath.Join(aside, "log"), f.ViewsDir(): filepath.Join(aside, "views"), f.segments(): f.segments() + "." + work.Aside,
	} {
		if _, err := os.Stat(to); err == nil {
			continue
		}
		if err := os.Rename(from, to); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	siteLog, err := log.Open(ctx, f.logOptions(logger))
	if err != nil {
		return err
	}
	defer siteLog.Close()
	appender, err := siteLog.Appender(ctx, log.Cursor{}, *work.Epoch, func([]*record.Record) error { return nil })
	if err != nil {
		return err
	}
	return appender.Close()
}

// Advise adds to the error of a broken log what to do about it.
func Advise(err error) error {
	// An archive that is elsewhere needs no recovery.
	if errors.Is(err, log.ErrBroken) && !errors.Is(err, log.ErrNotArchived) {
		return fmt.Errorf("%w\n\"opslog recover\" sets it aside and starts a new one", err)
	}
	return err
}
