package log

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/opslog/opslog/events/disk"
	"github.com/opslog/opslog/events/record"
)

// Put stores records of a backup as they are, and skips those that the stream
// has. They must continue it, and no writer may be running.
func (l *Log) Put(ctx context.Context, records []*record.Record) error {
	if len(records) == 0 {
		return nil
	}
	n, err := l.countStored(ctx, records)
	if err != nil {
		return err
	}
	a := &Appender{log: l, maxBatch: maxBatchRecords}
	for records = records[n:]; len(records) > 0; records = records[n:] {
		// A person is waiting, and can repair the bus and run the restore again.
		bounded, cancel := context.WithTimeout(ctx, openTimeout)
		n, err = a.commit(bounded, records)
		if cancel(); err != nil {
			return err
		}
		l.acknowledge(records[n-1].Seq)
	}
	return nil
}

// Break returns what the log's first record says of a log before it, or nil.
func (l *Log) Break(ctx context.Context) (*record.Break, error) {
	first, err := l.get(ctx, 1)
	if err != nil || first.Epoch == nil {
		return nil, err
	}
	return first.Epoch.Break, nil
}

// Delete removes the stream from the bus. The Log can only be closed afterwards.
func (l *Log) Delete(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	if err := l.js.DeleteStream(ctx, streamPrefix+l.site); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("delete the stream %s: %w", streamPrefix+l.site, err)
	}
	return nil
}

// LooseFile holds the records that were saved from behind a gap in a log, one a line.
const LooseFile = "loose.jsonl"

// Loose returns whatever the stream has at seq, unchecked, or nil if it has lost that message.
// It fails with ErrUnreadable if that is not known.
func (l *Log) Loose(ctx context.Context, seq uint64) ([]byte, error) {
	raw, err := l.getMessage(ctx, seq)
	if errors.Is(err, ErrBroken) && l.files != nil {
		raw, err = l.files.get(l.files.spares, seq)
	}
	if errors.Is(err, ErrBroken) && !errors.Is(err, ErrUnreadable) {
		return nil, nil
	}
	return raw, err
}

// SaveLoose writes the LooseFile in dir, and counts its records. get returns nil for one that is lost.
func SaveLoose(dir string, first, last uint64, get func(seq uint64) ([]byte, error)) (count uint64, err error) {
	err = disk.Write(filepath.Join(dir, LooseFile), func(w io.Writer) error {
		for seq := first; seq <= last; seq++ {
			raw, err := get(seq)
			if err == nil && raw != nil {
				count++
				_, err = fmt.Fprintf(w, "%s\n", raw)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}, nil)
	return count, err
}
