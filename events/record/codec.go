package record

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/opslog/opslog/events/json"
)

// ErrNewerFormat is returned for a record that a later release wrote.
var ErrNewerFormat = errors.New("written by a newer opslog")

// Encode sets r's format and type, and returns the bytes to store.
func Encode(r *Record) ([]byte, error) {
	r.Format, r.Type = Format, r.bodyType()
	if r.Type == "" {
		return nil, errors.New("encode record: it must have exactly one body")
	}
	return json.Marshal(r)
}

// Decode reads a stored record, and keeps raw in it.
func Decode(raw []byte) (*Record, error) {
	r := &Record{Raw: raw, Hash: Hash(raw)}
	err := json.Unmarshal(raw, r)
	switch {
	// A newer format may well not fit our types, so this comes before err.
	case r.Format > Format:
		return nil, fmt.Errorf("record %d has format %d and this release reads up to %d: %w", r.Seq, r.Format, Format, ErrNewerFormat)
	case err != nil:
		return nil, fmt.Errorf("decode record: %w", err)
	case r.Format < 1 || r.Seq == 0 || r.Type == "" || r.Type != r.bodyType():
		return nil, errors.New("decode record: not an opslog record")
	case r.Command != nil && r.Command.Object == nil:
		return nil, fmt.Errorf("decode record %d: the command names no op", r.Seq)
	}
	if o := r.Object(); o != nil {
		o.Seq, o.Seen = r.Seq, r.Time
		o.Parse()
	}
	return r, nil
}

// Hash returns the hash of a stored record in hexadecimal. It is the leaf hash
// of RFC 6962, so that the chain and a Merkle tree of the log share it.
func Hash(raw []byte) string {
	h := sha256.New()
	h.Write([]byte{0})
	h.Write(raw)
	return hex.EncodeToString(h.Sum(nil))
}

// bodyType returns the type of r's body, or "" unless it has exactly one.
func (r *Record) bodyType() (found Type) {
	for _, body := range []struct {
		Type
		set bool
	}{
		{TypeObservation, r.Observation != nil},
		{TypeCommand, r.Command != nil},
		{TypeDecision, r.Decision != nil},
		{TypeOutcome, r.Outcome != nil},
		{TypeEpoch, r.Epoch != nil},
		{TypeCheckpoint, r.Checkpoint != nil},
		{TypeDelivery, r.Delivery != nil},
	} {
		if !body.set {
			continue
		}
		if found != "" {
			return ""
		}
		found = body.Type
	}
	return found
}
