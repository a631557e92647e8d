package log

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/opslog/opslog/events/archive/segment"
	"github.com/opslog/opslog/events/record"
)

// ErrNotArchived means that a record was trimmed from the stream, and the archive folder lacks it.
var ErrNotArchived = fmt.Errorf("%w, or its archive is elsewhere", ErrBroken)

// shelf reads the records that were trimmed from the stream. It is quickest in rising order.
type shelf struct {
	dir    string
	at     segment.File
	file   *os.File
	reader *segment.Reader
}

func (s *shelf) close() {
	if s.file != nil {
		_ = s.file.Close() // It was only read.
		s.file = nil
	}
}

func (s *shelf) get(seq uint64) (*record.Record, error) {
	r, err := s.seek(seq)
	if err != nil {
		s.close()
	}
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: it ends before its name says", segment.ErrDamaged)
	}
	if errors.Is(err, segment.ErrDamaged) {
		err = fmt.Errorf("%w: record %d cannot be read from %s: %w", ErrBroken, seq, s.at.Path, err)
	}
	return r, err
}

func (s *shelf) seek(seq uint64) (*record.Record, error) {
	if s.file == nil || seq <= s.reader.Last || seq > s.at.Last {
		if err := s.open(seq); err != nil {
			return nil, err
		}
	}
	for {
		if r, err := s.reader.Next(); err != nil || r.Seq >= seq {
			return r, err
		}
	}
}

func (s *shelf) open(seq uint64) error {
	s.close()
	files, err := segment.List(s.dir)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(files, func(f segment.File) bool { return f.First <= seq && seq <= f.Last })
	if i < 0 {
		return fmt.Errorf("%w: record %d is no longer in the stream, and no segment in %q holds it", ErrNotArchived, seq, s.dir)
	}
	s.at = files[i]
	if s.file, err = os.Open(s.at.Path); err != nil {
		return err
	}
	s.reader, err = segment.NewReader(s.file, nil)
	return err
}
