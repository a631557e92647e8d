package proof

import (
	"errors"
	"fmt"
	"iter"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/opslog/opslog/events/record"
)

// Report is what a verification found.
type Report struct {
	Site string `json:"site"`
	Log  string `json:"log"`
	// Records counts those that were read.
	Records uint64 `json:"records"`
	// Signed is the last record that a trusted signature covers.
	Signed uint64 `json:"signed"`
	// Checkpoint is that signature. Kept elsewhere, it lets a later verification notice a shortened or rewritten log.
	Checkpoint string `json:"checkpoint"`
	// Checkpoints counts those in the log, and OtherKeys those of them that no trusted key signed.
	Checkpoints int `json:"checkpoints"`
	OtherKeys   int `json:"otherKeys"`
	// Keys are the public keys that were trusted.
	Keys  []string `json:"keys"`
	Fault *Fault   `json:"fault,omitempty"`
	// Break is set if the log replaced a damaged one.
	Break *record.Break `json:"break,omitempty"`
}

// Held are checkpoints from outside the log. Either may be empty.
type Held struct {
	// Current is the head as the site signs it now. Earlier is one that the verifier has kept.
	Current, Earlier string
}

// Verify reads a whole log, given as its stored bytes, and checks every link
// and checkpoint. The log must also hold what each checkpoint in held signs.
// An error says that the check could not be made; the report has any fault.
func Verify(log iter.Seq2[[]byte, error], keys *Keys, held Held) (Report, error) {
	v := &verifier{keys: keys, report: Report{Keys: keys.Public()}}
	err := v.run(log, held)
	if fault, ok := errors.AsType[*Fault](err); ok {
		v.report.Fault, err = fault, nil
	}
	return v.report, err
}

type signedHead struct {
	Head
	note string
	kept bool
}

type verifier struct {
	keys   *Keys
	report Report
	held   []signedHead
	tree   frontier
	// previous is the hash of the last record that was read.
	previous string
	// unlinked is a record that does not hold the hash of the one before it.
	unlinked uint64
	// untrusted is the latest checkpoint that no trusted key signed.
	untrusted *Fault
}

func (v *verifier) run(log iter.Seq2[[]byte, error], held Held) error {
	for i, checkpoint := range []string{held.Current, held.Earlier} {
		if checkpoint == "" {
			continue
		}
		kept := i == 1
		head, err := v.keys.OpenCheckpoint(checkpoint)
		switch {
		case err != nil && kept:
			return Faultf(0, "the checkpoint to compare with cannot be trusted: %s", err)
		case err != nil:
			return Faultf(0, "the log's head cannot be trusted: %s", err)
		}
		v.held = append(v.held, signedHead{head, checkpoint, kept})
	}
	for raw, err := range log {
		if v.unlinked != 0 {
			return v.blame(raw)
		}
		if err == nil {
			err = v.take(raw)
		}
		if err != nil {
			return err
		}
	}
	if v.unlinked != 0 {
		return v.blame(nil)
	}
	if v.report.Records == 0 {
		return Faultf(1, "record 1 is missing: the log is empty")
	}
	for _, h := range v.held {
		if fault := v.head().Comparable(h.Head); fault != nil {
			return fault
		}
	}
	switch {
	case v.untrusted != nil && v.untrusted.First > v.report.Signed+1:
		return v.untrusted
	case v.report.Signed == 0:
		return Faultf(0, "nothing is signed: the log holds no checkpoint")
	}
	return nil
}

func (v *verifier) head() Head {
	return Head{Site: v.report.Site, Log: v.report.Log, Size: v.report.Records}
}

func (v *verifier) take(raw []byte) error {
	seq := v.report.Records + 1
	r, err := record.Decode(raw)
	switch {
	case errors.Is(err, record.ErrNewerFormat):
		return Faultf(seq, "record %d was changed, or cannot be checked by this release: %s", seq, err)
	case err != nil:
		return Faultf(seq, "record %d was changed: %s", seq, err)
	case r.Seq != seq:
		return Faultf(seq, "record %d was dropped or moved: record %d stands in its place", seq, r.Seq)
	case seq == 1:
		v.report.Site, v.report.Log = r.Site, r.Log
		if r.Epoch != nil {
			v.report.Break = r.Epoch.Break
		}
	}
	linked := r.Prev == v.previous
	v.report.Records, v.previous = seq, r.Hash
	if !linked {
		v.unlinked = seq
		return nil
	}
	if r.Checkpoint != nil {
		if err := v.checkpoint(r); err != nil {
			return err
		}
	}
	v.tree.add(tlog.RecordHash(raw))
	for _, h := range v.held {
		if h.Size == seq {
			if fault := v.head().Comparable(h.Head); fault != nil {
				return fault
			}
			switch {
			case v.tree.rootAt(seq) == h.Root:
				v.signed(h)
			case h.kept:
				// Whoever rewrote the log may have had the key, so its own checkpoints narrow nothing down.
				return Rewritten(1, seq)
			default:
				return Rewritten(v.report.Signed+1, seq)
			}
		}
	}
	return nil
}

func (v *verifier) checkpoint(r *record.Record) error {
	head, err := v.keys.OpenCheckpoint(r.Checkpoint.Note)
	switch {
	case err != nil && !errors.Is(err, ErrUntrusted):
		return Faultf(r.Seq, "record %d, a checkpoint, was changed: %s", r.Seq, err)
	case head.Size >= r.Seq || !v.tree.reaches(head.Size):
		return faultBetween(min(v.report.Signed+1, r.Seq), r.Seq,
			"record %d is a checkpoint of %d records, so it was moved, or records before it were dropped or added", r.Seq, head.Size)
	case v.tree.rootAt(head.Size) != head.Root:
		return Rewritten(v.report.Signed+1, head.Size)
	}
	v.tree.forget(head.Size)
	v.report.Checkpoints++
	if err == nil {
		v.signed(signedHead{Head: head, note: r.Checkpoint.Note})
		return nil
	}
	// A key that has been rotated away does no harm, as long as a trusted one signs later.
	v.report.OtherKeys++
	v.untrusted = Faultf(r.Seq, "record %d is a checkpoint that cannot be trusted: %s", r.Seq, err)
	return nil
}

func (v *verifier) signed(h signedHead) {
	if h.Size > v.report.Signed {
		v.report.Signed, v.report.Checkpoint = h.Size, h.note
	}
}

// blame decides which side of a broken link was changed, by the record after it.
func (v *verifier) blame(next []byte) *Fault {
	seq := v.unlinked
	if seq == 1 || v.report.Signed == seq-1 {
		return Faultf(seq, "record %d was changed: it does not hold the hash of the record before", seq)
	}
	if r, err := record.Decode(next); err == nil && r.Prev == v.previous {
		return Faultf(seq-1, "record %d was changed: record %d holds another hash for it", seq-1, seq)
	}
	return faultBetween(seq-1, seq, "record %d or record %d was changed: the link between them is broken", seq-1, seq)
}

// Fault is the first place at which records are not as they were signed.
type Fault struct {
	// First and Last bound the first bad record. They differ where the evidence
	// cannot tell which it is, and are 0 if no record is at fault but a signature.
	First   uint64 `json:"first"`
	Last    uint64 `json:"last"`
	Problem string `json:"problem"`
}

func (f *Fault) Error() string { return f.Problem }

// Faultf returns a fault of one record.
func Faultf(seq uint64, format string, args ...any) *Fault {
	return faultBetween(seq, seq, format, args...)
}

func faultBetween(first, last uint64, format string, args ...any) *Fault {
	return &Fault{First: first, Last: last, Problem: fmt.Sprintf(format, args...)}
}

// Rewritten returns the fault of records whose links are sound, but whose root is not the one that was signed.
func Rewritten(first, last uint64) *Fault {
	if first >= last {
		return Faultf(last, "record %d was changed: it does not give the root that was signed", last)
	}
	return faultBetween(first, last,
		"the log was rewritten somewhere in records %d to %d: they do not give the root that was signed", first, last)
}
