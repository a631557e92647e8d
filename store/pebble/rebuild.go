package pebble

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/opslog/opslog/events/disk"
	"github.com/opslog/opslog/store"
)

const (
	nextSuffix     = ".new"
	replacedSuffix = ".old"
)

// ErrOnlyCopy means that the views hold records that new ones would not.
var ErrOnlyCopy = errors.New("the views hold records that the log does not")

// Rebuild is the one way to replace views. They have a copy of every record, which may be the last one.
type Rebuild struct {
	Dir string
	// Open opens the new views.
	Open Opener
	// Fill folds the whole log into next, or fails.
	Fill func(next *store.Store) error
	// Reached is a record that the log is known to have had, for when the old views cannot say where they end.
	Reached uint64
	// SetAside, if set, says whether old views that have other records may be kept under another name.
	SetAside func(old store.Cursor) bool
}

// Run builds views beside those in Dir, and swaps them once the new have all
// that the old had. A failure or a crash leaves the old ones in use.
func (r Rebuild) Run() error {
	old, err := endOf(r.Dir)
	unreadable := errors.Is(err, store.ErrDamaged)
	if err != nil && !unreadable {
		return err
	}
	next := r.Dir + nextSuffix
	if err := os.RemoveAll(next); err != nil {
		return err
	}
	if err := checkRoomBeside(r.Dir); err != nil {
		return err
	}
	end, covered, err := r.build(next, old)
	mayKeepOld := func() bool { return r.SetAside != nil && r.SetAside(old) }
	if err == nil && !covered && !mayKeepOld() {
		err = fmt.Errorf("%w: those in %s end at record %d of log %s", ErrOnlyCopy, r.Dir, old.Seq, old.Log)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(next))
	}
	replaced := r.Dir + replacedSuffix
	mayHoldMore := unreadable && end.Seq < max(r.Reached, 1)
	if !covered || mayHoldMore {
		replaced = r.Dir + ".kept-" + time.Now().UTC().Format("20060102T150405.000Z")
	}
	if err := os.Rename(r.Dir, replaced); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Rename(next, r.Dir); err != nil {
		return err
	}
	return settle(r.Dir)
}

// build returns where the new views end, and whether they have the record at
// which the old ones do. Its hash covers all before it.
func (r Rebuild) build(dir string, old store.Cursor) (end store.Cursor, covered bool, err error) {
	next, err := r.Open(dir)
	if err != nil {
		return end, false, err
	}
	defer func() { err = errors.Join(err, next.Close()) }()
	if err := r.Fill(next); err != nil {
		return end, false, err
	}
	err = next.Read(func(tx *store.Tx) error {
		if end, covered = tx.Cursor(), old.Seq == 0; covered || old.Seq > end.Seq {
			return nil
		}
		last, err := tx.Record(old.Seq)
		covered = err == nil && last.Hash == old.Hash
		return err
	})
	return end, covered, err
}

// endOf returns the zero Cursor for views that are absent.
func endOf(dir string) (end store.Cursor, err error) {
	views, err := OpenToSalvage(dir)
	if err != nil {
		if _, absent := os.Stat(dir); errors.Is(absent, fs.ErrNotExist) {
			err = nil
		}
		return end, err
	}
	end, err = views.Cursor()
	return end, errors.Join(err, views.Close())
}

// settle completes a swap, or undoes one that stopped between its two renames.
func settle(dir string) error {
	replaced := dir + replacedSuffix
	if _, err := os.Stat(replaced); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	switch _, err := os.Stat(dir); {
	case errors.Is(err, fs.ErrNotExist):
		return os.Rename(replaced, dir)
	case err != nil:
		return err
	}
	if err := disk.SyncFolder(filepath.Dir(dir)); err != nil {
		return err
	}
	return os.RemoveAll(replaced)
}
