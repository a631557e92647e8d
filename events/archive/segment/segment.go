// Package segment keeps a run of a log's records in a sealed file.
//
// A segment is gzip of JSON lines: a header, the records' stored bytes, and a
// seal. The seal is a signed note of the last record's hash, which through the
// chain covers every record before it. It is not a supported API.
package segment

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
)

const (
	// Format is the newest layout that this release reads, and the one that it writes.
	Format = 1
	// FullBytes is how many bytes of records make a segment full.
	FullBytes = 64 << 20
	// maxLine is above the largest payload that a NATS server can be set to take.
	maxLine    = 65 << 20
	sealPrefix = `{"seal":`
	// BatchRecords is how many records Each holds at once.
	BatchRecords = 512
)

// ErrDamaged means that a segment is not as it was sealed.
var ErrDamaged = errors.New("the segment is damaged")

// Span says which records a segment holds.
type Span struct {
	Site  string `json:"site"`
	Log   string `json:"log"`
	First uint64 `json:"first"`
	// Prev is the hash of the record before First.
	Prev string `json:"prev"`
	// Last and its Hash are in the seal, not the header.
	Last uint64 `json:"-"`
	Hash string `json:"-"`
}

func (s Span) sealText() string {
	return fmt.Sprintf("opslog segment\n%s/%s\n%d %d\n%s\n", s.Site, s.Log, s.First, s.Last, s.Hash)
}

// Follows reports whether s begins where before ends. The zero Span lies before a log.
func (s Span) Follows(before Span) bool { return s.First == before.Last+1 && s.Prev == before.Hash }

type header struct {
	Format int `json:"opslogSegment"`
	Span
}

type seal struct {
	Seal string `json:"seal"`
}

// Writer writes one segment.
type Writer struct {
	Span
	zip   *gzip.Writer
	bytes int
}

// NewWriter begins a segment in w.
func NewWriter(w io.Writer) *Writer { return &Writer{zip: gzip.NewWriter(w)} }

// Add writes the record that follows the last.
func (w *Writer) Add(r *record.Record) error {
	if bytes.ContainsAny(r.Raw, "\r\n") {
		return fmt.Errorf("record %d holds a line break, so opslog did not write it", r.Seq)
	}
	if w.First == 0 {
		w.Span = Span{Site: r.Site, Log: r.Log, First: r.Seq, Prev: r.Prev}
		if err := json.NewEncoder(w.zip).Encode(header{Format, w.Span}); err != nil {
			return err
		}
	}
	w.Last, w.Hash, w.bytes = r.Seq, r.Hash, w.bytes+len(r.Raw)
	_, err := fmt.Fprintf(w.zip, "%s\n", r.Raw)
	return err
}

// Full reports whether the segment should be sealed.
func (w *Writer) Full() bool { return w.bytes >= FullBytes }

// Seal ends the segment.
func (w *Writer) Seal(keys *proof.Keys) error {
	note, err := keys.Sign(w.sealText())
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(w.zip).Encode(seal{note}), w.zip.Close())
}

// Reader reads one segment. Its Span grows as it does.
type Reader struct {
	Span
	lines *bufio.Scanner
	keys  *proof.Keys
}

// NewReader reads the header. With nil keys, it does not ask who signed the seal.
func NewReader(r io.Reader, keys *proof.Keys) (*Reader, error) {
	zip, err := gzip.NewReader(r)
	if err != nil {
		return nil, fmt.Errorf("%w, or is no segment: %w", ErrDamaged, err)
	}
	lines := bufio.NewScanner(zip)
	lines.Buffer(nil, maxLine)
	lines.Scan()
	var h header
	switch err := json.Unmarshal(lines.Bytes(), &h); {
	case h.Format > Format:
		return nil, fmt.Errorf("the segment has format %d and this release reads up to %d: %w", h.Format, Format, record.ErrNewerFormat)
	case err != nil || h.Format < 1 || h.First == 0:
		return nil, fmt.Errorf("%w, or is no segment: it has no header", ErrDamaged)
	}
	h.Last, h.Hash = h.First-1, h.Prev
	return &Reader{Span: h.Span, lines: lines, keys: keys}, nil
}

// Next returns the next record, or io.EOF after a seal that fits all of them.
func (r *Reader) Next() (*record.Record, error) {
	if !r.lines.Scan() {
		return nil, r.damaged("it ends without a seal")
	}
	if line := r.lines.Bytes(); bytes.HasPrefix(line, []byte(sealPrefix)) {
		return nil, r.checkSeal(line)
	}
	next, err := record.Decode(bytes.Clone(r.lines.Bytes()))
	switch {
	case errors.Is(err, record.ErrNewerFormat):
		return nil, err
	case err != nil:
		return nil, r.damaged(err.Error())
	case next.Seq != r.Last+1 || next.Prev != r.Hash || next.Log != r.Log || next.Site != r.Site:
		return nil, r.damaged("the next record is not linked to it")
	}
	r.Last, r.Hash = next.Seq, next.Hash
	return next, nil
}

func (r *Reader) checkSeal(line []byte) error {
	var s seal
	if err := json.Unmarshal(line, &s); err != nil {
		return r.damaged("its seal cannot be read")
	}
	switch text, err := r.keys.Of(r.Site).Open(s.Seal); {
	case text != r.sealText():
		return r.damaged("its seal is of other records")
	case err != nil && r.keys != nil:
		return fmt.Errorf("its seal cannot be trusted: %w", err)
	// Only the end of the file brings gzip to check its sum.
	case r.lines.Scan() || r.lines.Err() != nil:
		return r.damaged("something follows its seal")
	}
	return io.EOF
}

func (r *Reader) damaged(problem string) error {
	if err := r.lines.Err(); err != nil {
		problem = err.Error()
	}
	return fmt.Errorf("%w after record %d: %s", ErrDamaged, r.Last, problem)
}

// Each gives visit, which may be nil, every record of the segment in r, in batches. It
// returns how far it came, which without an error is the whole sealed span.
func Each(r io.Reader, keys *proof.Keys, visit func([]*record.Record) error) (Span, error) {
	reader, err := NewReader(r, keys)
	if err != nil {
		return Span{}, err
	}
	var batch []*record.Record
	for {
		next, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF) && len(batch) > 0:
			return reader.Span, visit(batch)
		case errors.Is(err, io.EOF):
			return reader.Span, nil
		case err == nil && len(batch) == BatchRecords:
			err, batch = visit(batch), nil
		}
		if err != nil {
			return reader.Span, err
		}
		if visit != nil {
			batch = append(batch, next)
		}
	}
}
