package hub

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store"
)

const (
	ledgerFile = "ledger.json"
	// saveEvery bounds how much of what changes at each poll a crash can lose.
	saveEvery = 10 * time.Second
	// shortPolls keeps one answer from a replica that lags from raising an alarm.
	shortPolls = 3
	maxKeys    = 256
)

// The reasons for an alarm. The first two stand until a person accepts the site's new log.
const (
	alarmRecreated = "LogRecreated"
	alarmRewritten = "LogRewritten"
	alarmBroken    = "MirrorBroken"
)

// A ledger is what the hub knows of a log that the log itself cannot show.
type ledger struct {
	Log string `json:"log,omitempty"`
	// Keys are all that the site has signed with.
	Keys []string `json:"keys,omitempty"`
	// Checked is the latest signed head whose root the hub's copy gave. Promised is one that the copy has yet to reach.
	Checked  signedHead `json:"checked,omitzero"`
	Promised signedHead `json:"promised,omitzero"`
	// Conflicting is the signed head that raised the Alarm.
	Alarm       *explain.Alarm `json:"alarm,omitempty"`
	Conflicting string         `json:"conflicting,omitempty"`

	LastContact time.Time   `json:"lastContact,omitzero"`
	Head        uint64      `json:"head"`
	Mode        record.Mode `json:"mode,omitempty"`
	Version     string      `json:"version,omitempty"`
	Commands    bool        `json:"commands"`
	// Published is the last record whose op results have gone out as events.
	Published uint64 `json:"published"`
}

type signedHead struct {
	proof.Head
	Note string `json:"note"`
}

// save writes the ledger if it has changed: at once for an alarm, a key or the log's ID.
func (f *follower) save(now bool) error {
	urgent := f.Alarm != f.saved.Alarm || f.Log != f.saved.Log || len(f.Keys) != len(f.saved.Keys)
	due := now || urgent || time.Since(f.savedAt) >= saveEvery
	if !due || reflect.DeepEqual(f.ledger, f.saved) {
		return nil
	}
	err := save(filepath.Join(f.dir, ledgerFile), f.ledger)
	if err == nil {
		f.saved, f.savedAt = f.ledger, time.Now()
	}
	return err
}

func (f *follower) raise(reason, evidence, format string, args ...any) error {
	if f.Alarm == nil {
		f.Alarm, f.Conflicting = &explain.Alarm{Reason: reason, Since: time.Now().UTC(), Detail: fmt.Sprintf(format, args...)}, evidence
		f.logger.Error("alarm", "reason", reason, "detail", f.Alarm.Detail)
	}
	return f.save(true)
}

// judge takes in a report, and raises an alarm if the site's log cannot have grown from the hub's copy.
func (f *follower) judge(poll link.Poll, report link.Report) error {
	keys, err := proof.ParseKeys(report.Keys...)
	head := signedHead{Note: report.Checkpoint}
	if err == nil {
		head.Head, err = keys.OpenCheckpoint(head.Note)
	}
	if err == nil && head.Site != f.site {
		err = fmt.Errorf("it is of site %.64q", head.Site)
	}
	if err != nil {
		return fmt.Errorf("the site's signed head: %w", err)
	}
	f.LastContact, f.Mode, f.Version, f.Commands = time.Now().UTC(), report.Mode, report.Version, report.Commands
	if f.Alarm != nil {
		return nil
	}
	if f.Log != "" && head.Log != f.Log {
		return f.raise(alarmRecreated, head.Note, "the site now has log %.64s, and the hub holds %s of log %s",
			head.Log, explain.Count(int(f.at.Seq), "record"), f.Log)
	}
	if report.Hash != "" && report.Hash != poll.Held.Hash {
		return f.raise(alarmRewritten, head.Note, "the site's record %d is not the one that the hub holds", poll.Held.Seq)
	}
	if known := max(poll.Held.Seq, f.Checked.Size, f.Promised.Size); report.Last < known {
		if f.short++; f.short >= shortPolls {
			return f.raise(alarmRewritten, head.Note, "the site's log ends at record %d, and it had %d", report.Last, known)
		}
		return nil
	}
	// The link says who speaks. What a key signed before binds the site whichever key it uses now.
	for _, key := range keys.Public() {
		if !slices.Contains(f.Keys, key) && len(f.Keys) < maxKeys {
			f.Keys = append(slices.Clip(f.Keys), key)
		}
	}
	f.Log, f.Head, f.short = head.Log, head.Size, 0
	if head.Size > f.at.Seq {
		// A later promise must not take the place of one that is still open.
		if f.Promised.Size == 0 {
			f.Promised = head
		}
		return nil
	}
	return f.check(head)
}

// checkHeads checks the signed heads that the views have reached. Views that were rebuilt must give Checked again.
func (f *follower) checkHeads() error {
	for _, head := range []signedHead{f.Checked, f.Promised} {
		if head.Size > 0 && head.Size <= f.at.Seq {
			if err := f.check(head); err != nil {
				return err
			}
		}
	}
	if f.Promised.Size <= f.at.Seq && f.Alarm == nil {
		f.Promised = signedHead{}
	}
	return nil
}

func (f *follower) check(head signedHead) error {
	root, err := store.Get(f.store, func(tx *store.Tx) (tlog.Hash, error) { return tlog.TreeHash(int64(head.Size), tx.Tree()) })
	switch {
	case err != nil:
		return err
	case root != head.Root:
		return f.raise(alarmRewritten, head.Note, "records 1 to %d do not give the root that the site signed for them", head.Size)
	case head.Size > f.Checked.Size:
		f.Checked = head
	}
	return nil
}
