package log

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/opslog/opslog/events/archive/segment"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
)

// Archived is what a call to Archive did.
type Archived struct {
	Segments []segment.File
	// Trimmed counts the records that left the stream, and First is where it now begins.
	Trimmed, First uint64
	// HeldBack says that older records stayed because of the limit.
	HeldBack bool
}

var errEnough = errors.New("enough was read")

// Archive moves the records from before a time, and up to the record limit, into
// segments. The last record always stays. A writer may be running. If Archive is
// cut short, the next call completes it.
func (l *Log) Archive(ctx context.Context, keys *proof.Keys, before time.Time, limit uint64) (done Archived, err error) {
	if err := os.MkdirAll(l.archive, 0o700); err != nil {
		return done, err
	}
	lock := flock.New(filepath.Join(l.archive, ".lock"))
	if locked, err := lock.TryLock(); err != nil || !locked {
		return done, errors.Join(fmt.Errorf("another opslog is archiving to %s, or it cannot be locked", l.archive), err)
	}
	defer lock.Close()

	first, last, err := l.Extent(ctx)
	if err != nil {
		return done, err
	}
	end, err := l.checkArchive(first)
	if err != nil {
		return done, err
	}
	writer := &segment.FolderWriter{Dir: l.archive, Keys: keys}
	defer writer.Discard()
	through := end.Seq
	_, err = l.Read(ctx, end, func(batch []*record.Record) error {
		for _, r := range batch {
			// A record that a wrong clock dated in the future must not hold up those behind it.
			recent := !r.Time.Before(before) && time.Until(r.Time) <= maxSkew
			if r.Seq >= last || recent {
				return errEnough
			}
			if done.HeldBack = r.Seq > limit; done.HeldBack {
				return errEnough
			}
			if err := writer.Add(r); err != nil {
				return err
			}
			through = r.Seq
		}
		return nil
	})
	if errors.Is(err, ErrForeignCursor) {
		return done, fmt.Errorf("the segments in %s are not of this log: %w", l.archive, err)
	}
	if err != nil && !errors.Is(err, errEnough) {
		return done, err
	}
	if err := writer.Seal(); err != nil {
		return done, err
	}
	done.Segments, done.First = writer.Written, max(first, min(through+1, min(limit, last)+1, last))
	if done.Trimmed = done.First - first; done.Trimmed == 0 {
		return done, nil
	}
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	return done, l.stream.Purge(ctx, jetstream.WithPurgeSequence(done.First))
}

// CheckArchived fails unless the archive has a segment for every record that was trimmed. It reads only their names.
func (l *Log) CheckArchived(ctx context.Context) error {
	first, _, err := l.Extent(ctx)
	if err != nil {
		return err
	}
	files, err := segment.List(l.archive)
	next := uint64(1)
	for _, file := range files {
		if file.First <= next {
			next = max(next, file.Last+1)
		}
	}
	if err == nil && next < first {
		return notArchived(next, l.archive)
	}
	return err
}

// checkArchive returns where the segments end. It reads the last, and any whose
// records the stream still has, since those copies are about to go.
func (l *Log) checkArchive(first uint64) (end Cursor, err error) {
	files, err := segment.List(l.archive)
	if err != nil {
		return end, err
	}
	for i, file := range files {
		if i < len(files)-1 && file.Last < first {
			continue
		}
		span, err := segment.Check(file.Path, nil)
		if err != nil {
			return end, err
		}
		beginsLate := end.Seq == 0 && span.First > first
		leavesGap := end.Seq > 0 && !span.Follows(segment.Span{Last: end.Seq, Hash: end.Hash})
		if beginsLate || leavesGap {
			return end, fmt.Errorf("the segment before %s is missing", file.Path)
		}
		end = Cursor{Log: span.Log, Seq: span.Last, Hash: span.Hash}
	}
	if end.Seq+1 < first {
		return end, fmt.Errorf("%w: the stream begins at record %d, and the segments in %s end at %d",
			ErrNotArchived, first, l.archive, end.Seq)
	}
	return end, nil
}

// ErrNotArchived means that a record was trimmed from the stream, and the archive folder lacks it.
var ErrNotArchived = fmt.Errorf("%w, or its archive is elsewhere", ErrBroken)

func notArchived(seq uint64, dir string) error {
	return fmt.Errorf("%w: record %d is no longer in the stream, and no segment in %q holds it", ErrNotArchived, seq, dir)
}

// archiveReader reads the records that were trimmed from the stream. It is quickest in rising order.
type archiveReader struct {
	dir    string
	at     segment.File
	file   *os.File
	reader *segment.Reader
}

func (s *archiveReader) close() {
	if s.file != nil {
		_ = s.file.Close() // It was only read.
		s.file = nil
	}
}

func (s *archiveReader) get(seq uint64) ([]byte, error) {
	r, err := s.seek(seq)
	if err == nil {
		return r.Raw, nil
	}
	s.close()
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: it ends before its name says", segment.ErrDamaged)
	}
	if errors.Is(err, segment.ErrDamaged) {
		err = fmt.Errorf("%w: record %d cannot be read from %s: %w", ErrBroken, seq, s.at.Path, err)
	}
	return nil, err
}

func (s *archiveReader) seek(seq uint64) (*record.Record, error) {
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

func (s *archiveReader) open(seq uint64) error {
	s.close()
	files, err := segment.List(s.dir)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(files, func(f segment.File) bool { return f.First <= seq && seq <= f.Last })
	if i < 0 {
		return notArchived(seq, s.dir)
	}
	s.at = files[i]
	if s.file, err = os.Open(s.at.Path); err != nil {
		return err
	}
	s.reader, err = segment.NewReader(s.file, nil)
	return err
}
