// Package pack defines the bundle format, and writes it. Package bundle reads it.
// It is not a supported API.
package pack

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/opslog/opslog/events/proof"
)

const (
	// Format is the version that this release writes, and the newest that it reads.
	Format = 1
	// ManifestTitle is the first line of a manifest, so that no checkpoint can pass for one.
	ManifestTitle = "opslog bundle manifest\n"
)

// Header is a bundle's first line.
type Header struct {
	Format int `json:"opslogBundle"`
	// Manifest is a signed note of ManifestTitle and a Manifest on one line.
	Manifest   string   `json:"manifest"`
	Checkpoint string   `json:"checkpoint"`
	Keys       []string `json:"keys"`
}

// Manifest says what a bundle holds.
type Manifest struct {
	proof.Head
	// Scope says in words what was asked for.
	Scope string `json:"scope"`
	// AsOf is the time at which the scope ends.
	AsOf time.Time `json:"asOf"`
	// From and Through bound the records of the scope. The others are context.
	From    uint64 `json:"from"`
	Through uint64 `json:"through"`
	// Records lists every record, as the first and the last of each run.
	Records [][2]uint64 `json:"records"`
}

// Entry is each further line.
type Entry struct {
	Record json.RawMessage  `json:"record"`
	Proof  tlog.RecordProof `json:"proof"`
}

// Write writes the records seqs, which rise, with their proofs in the tree of m.Head.
func Write(w io.Writer, keys *proof.Keys, m Manifest, seqs []uint64, tree tlog.HashReader, stored func(seq uint64) ([]byte, error)) error {
	for _, seq := range seqs {
		if n := len(m.Records); n > 0 && m.Records[n-1][1] == seq-1 {
			m.Records[n-1][1] = seq
		} else {
			m.Records = append(m.Records, [2]uint64{seq, seq})
		}
	}
	manifest, err := json.Marshal(m)
	if err != nil {
		return err
	}
	header := Header{Format: Format, Keys: keys.Public()}
	if header.Manifest, err = keys.Sign(ManifestTitle + string(manifest) + "\n"); err != nil {
		return err
	}
	if header.Checkpoint, err = keys.Checkpoint(m.Head); err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(w, 64<<10)
	lines := json.NewEncoder(buffered)
	// A record must keep its bytes.
	lines.SetEscapeHTML(false)
	if err := lines.Encode(header); err != nil {
		return err
	}
	for _, seq := range seqs {
		var entry Entry
		if entry.Record, err = stored(seq); err != nil {
			return err
		}
		if entry.Proof, err = tlog.ProveRecord(int64(m.Size), int64(seq-1), tree); err != nil {
			return fmt.Errorf("prove record %d: %w", seq, err)
		}
		if err := lines.Encode(entry); err != nil {
			return err
		}
	}
	return buffered.Flush()
}
