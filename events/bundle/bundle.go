// Package bundle reads what `opslog export` writes: records of one site's log,
// each with a proof that it is in the tree that the site signed, under a signed
// list of what the bundle holds.
//
// A Reader returns only records that it has checked. The bundle is complete
// once Next has returned io.EOF.
package bundle

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/opslog/opslog/events/bundle/pack"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
)

// maxLineBytes bounds the header, and each record with its proof.
const maxLineBytes = 32 << 20

// ErrNotBundle is returned for input that does not begin with a bundle's header.
var ErrNotBundle = errors.New("it is not a bundle that opslog export wrote")

// Fault is the error for a bundle that is not as it was signed. Its fields
// First and Last bound the first bad record, and are 0 for a bad signature.
type Fault = proof.Fault

// Trust is what a bundle is checked against.
type Trust struct {
	// Keys are the site's public keys. With none, those that the bundle names
	// are used, which shows damage but not forgery.
	Keys []string
	// Checkpoint, if set, is an earlier one that the bundle's log must have grown from.
	Checkpoint string
}

// Info is what the site signed about a bundle.
type Info struct {
	Site, Log string
	// Scope says in words what was exported, and AsOf when that ends.
	Scope string
	AsOf  time.Time
	// From and Through bound the records of the scope. Those outside are what they refer to.
	From, Through uint64
	// Checkpoint is the signed head of the log at the export, which had Size records.
	Checkpoint string
	Size       uint64
	// Keys are the public keys that were trusted.
	Keys []string
}

// Reader reads one bundle, in memory that does not grow with its records.
type Reader struct {
	info    Info
	head    proof.Head
	earlier *proof.Head
	// runs are the records still to come.
	runs    [][2]uint64
	budget  *io.LimitedReader
	decoder *json.Decoder
	err     error
}

// NewReader reads a bundle's header, and checks its signatures.
func NewReader(from io.Reader, trust Trust) (*Reader, error) {
	r := &Reader{budget: &io.LimitedReader{R: transform.NewReader(from, unicode.BOMOverride(transform.Nop))}}
	r.decoder = json.NewDecoder(r.budget)
	var header pack.Header
	switch err := r.decode(&header); {
	case header.Format > pack.Format:
		return nil, fmt.Errorf("the bundle has format %d and this release reads up to %d: %w",
			header.Format, pack.Format, record.ErrNewerFormat)
	case header.Format < 1 && err != nil:
		return nil, fmt.Errorf("%w, or its first line is damaged: %w", ErrNotBundle, err)
	case header.Format < 1:
		return nil, ErrNotBundle
	case err != nil:
		return nil, fmt.Errorf("read the bundle's header: %w", err)
	}
	named := trust.Keys
	if len(named) == 0 {
		named = header.Keys
	}
	keys, err := proof.ParseKeys(named...)
	if err != nil {
		return nil, fmt.Errorf("the list of keys: %w", err)
	}
	if err := r.open(header, keys); err != nil {
		return nil, err
	}
	if trust.Checkpoint != "" {
		if err := r.compareWith(trust.Checkpoint, keys); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *Reader) open(header pack.Header, keys *proof.Keys) error {
	text, err := keys.Open(header.Manifest)
	if err != nil {
		return proof.Faultf(0, "the bundle's manifest cannot be trusted: %s", err)
	}
	var m pack.Manifest
	if body, titled := strings.CutPrefix(text, pack.ManifestTitle); !titled || json.Unmarshal([]byte(body), &m) != nil {
		return proof.Faultf(0, "what the bundle gives as its manifest is none")
	}
	if _, err := keys.Of(m.Site).Open(header.Manifest); err != nil {
		return proof.Faultf(0, "the bundle's manifest cannot be trusted for site %s: %s", m.Site, err)
	}
	if r.head, err = keys.OpenCheckpoint(header.Checkpoint); err != nil {
		return proof.Faultf(0, "the bundle's checkpoint cannot be trusted: %s", err)
	}
	if r.head != m.Head {
		return proof.Faultf(0, "the bundle's checkpoint is not the one that its manifest names")
	}
	var last uint64
	for _, run := range m.Records {
		if run[0] <= last || run[1] < run[0] || run[1] > m.Size {
			return proof.Faultf(0, "the bundle's manifest lists records out of order")
		}
		last = run[1]
	}
	r.runs = m.Records
	r.info = Info{Site: m.Site, Log: m.Log, Scope: m.Scope, AsOf: m.AsOf, From: m.From, Through: m.Through,
		Checkpoint: header.Checkpoint, Size: m.Size, Keys: keys.Public()}
	return nil
}

func (r *Reader) compareWith(checkpoint string, keys *proof.Keys) error {
	earlier, err := keys.OpenCheckpoint(checkpoint)
	if err != nil {
		return proof.Faultf(0, "the checkpoint to compare with cannot be trusted: %s", err)
	}
	if fault := r.head.Comparable(earlier); fault != nil {
		if earlier.Log == r.head.Log {
			fault.Problem += " (or the bundle is older than that checkpoint)"
		}
		return fault
	}
	if earlier.Size == r.head.Size {
		if earlier.Root != r.head.Root {
			return proof.Rewritten(1, earlier.Size)
		}
		return nil
	}
	for _, run := range r.runs {
		if run[0] <= earlier.Size && earlier.Size <= run[1] {
			r.earlier = &earlier
			return nil
		}
	}
	return fmt.Errorf("the bundle cannot be compared with that checkpoint, since it lacks record %d: "+
		"export it again with --checkpoint", earlier.Size)
}

// Info returns what the site signed about the bundle.
func (r *Reader) Info() Info { return r.info }

// Next returns the next record, or io.EOF after the last. An error is final.
func (r *Reader) Next() (next *record.Record, err error) {
	if r.err == nil {
		next, r.err = r.next()
	}
	return next, r.err
}

func (r *Reader) next() (*record.Record, error) {
	var entry pack.Entry
	err := r.decode(&entry)
	if len(r.runs) == 0 {
		if errors.Is(err, io.EOF) {
			return nil, io.EOF
		}
		return nil, proof.Faultf(0, "something was added after the last record that the manifest lists")
	}
	seq := r.runs[0][0]
	if r.runs[0][0]++; seq == r.runs[0][1] {
		r.runs = r.runs[1:]
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, proof.Faultf(seq, "record %d is missing: the bundle is cut short", seq)
	}
	// Records are stored compact, so this undoes only indentation.
	var raw bytes.Buffer
	if err == nil {
		err = json.Compact(&raw, entry.Record)
	}
	if err != nil {
		return nil, proof.Faultf(seq, "record %d was changed, or cannot be read: %s", seq, err)
	}
	leaf := tlog.RecordHash(raw.Bytes())
	next, err := record.Decode(raw.Bytes())
	switch {
	case err == nil && next.Seq != seq:
		return nil, proof.Faultf(seq, "record %d was dropped or moved: record %d stands in its place", seq, next.Seq)
	case tlog.CheckRecord(entry.Proof, int64(r.head.Size), r.head.Root, int64(seq-1), leaf) != nil:
		return nil, proof.Faultf(seq, "record %d was changed: it is not in the tree that was signed", seq)
	case r.earlier != nil && r.earlier.Size == seq && r.head.RootThrough(seq, leaf, entry.Proof) != r.earlier.Root:
		return nil, proof.Rewritten(1, seq)
	}
	return next, err
}

func (r *Reader) decode(into any) error {
	r.budget.N = maxLineBytes
	err := r.decoder.Decode(into)
	if err != nil && r.budget.N == 0 {
		return fmt.Errorf("a line is longer than %d MiB", maxLineBytes>>20)
	}
	return err
}
