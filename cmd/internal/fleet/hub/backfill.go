package hub

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/opslog/opslog/events/archive/segment"
	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

// backfill makes a new mirror. A mirror cannot go back for a record that it lacks, so
// unless it can begin at the first, the hub asks the site for all up to its head and
// keeps those in segments. That serves a site that archived before it was enrolled,
// and a mirror that was lost, damaged or left behind.
func (f *follower) backfill(ctx context.Context, report link.Report) error {
	if !f.absent || f.at.Seq > 0 || report.First > 1 {
		f.logger.Info("fetching from the site what the mirror lacks", "after", f.at.Seq, "through", f.Head)
		for from := f.at.Seq; f.at.Seq < f.Head && f.Alarm == nil; {
			err := f.fetch(ctx)
			// The next poll lets the site trim what the views have, so it must be on disk.
			if err != nil && f.at.Seq > from {
				err = errors.Join(err, f.writeSegments())
			}
			if err != nil {
				return err
			}
		}
		if f.Alarm != nil {
			return nil
		}
		if err := f.writeSegments(); err != nil {
			return err
		}
		f.mirror = nil
		if err := log.DeleteMirror(ctx, f.js, f.site); err != nil {
			return err
		}
	}
	f.broken, f.mirrored = nil, 0
	id, subjects := strings.ToLower(rand.Text()), link.Subjects(f.site)
	// The feed comes first: a mirror that finds none waits seconds before it asks again.
	if _, err := f.report(ctx, link.Poll{Held: link.Cursor(f.at), Mirror: id}); err != nil {
		return err
	}
	config := log.MirrorConfig(f.site, id, subjects.Feed(id), subjects.Control(), storedSubject)
	_, err := log.CreateStream(ctx, f.js, config)
	if errors.Is(err, &jetstream.APIError{ErrorCode: jetstream.ErrorCode(server.JSStreamCreateErrF)}) {
		err = errors.Join(err, f.moveUnloaded(config.Name))
	}
	return err
}

// moveUnloaded moves away the files of a mirror that the embedded server could not load, since they block a new one.
func (f *follower) moveUnloaded(stream string) error {
	if f.hub.bus.embedded == nil || !f.absent {
		return nil
	}
	from := f.hub.Folder.path(busDir, server.JetStreamStoreDir, f.hub.id.account(siteAccount(f.site)).public, "streams", stream)
	to := filepath.Join(f.dir, "mirror.kept-"+time.Now().UTC().Format("20060102T150405.000Z"))
	return ignoring(os.Rename(from, to), fs.ErrNotExist)
}

// fetch folds the next records from the site itself.
func (f *follower) fetch(ctx context.Context) error {
	from := f.at.Seq + 1
	lines, err := f.ask(ctx, &nats.Msg{Subject: link.Subjects(f.site).Records(), Data: strconv.AppendUint(nil, from, 10)}, link.Timeout)
	if err == nil && len(lines) == 0 {
		err = errors.New("the site sends nothing")
	}
	var records []*record.Record
	for line := range bytes.Lines(lines) {
		var r *record.Record
		if r, err = record.Decode(bytes.Clone(bytes.TrimSuffix(line, []byte("\n")))); err != nil {
			break
		}
		records = append(records, r)
	}
	if err == nil {
		err = f.foldLinked(records)
	}
	if err != nil {
		return fmt.Errorf("fetch record %d: %w", from, err)
	}
	f.LastContact = time.Now().UTC()
	f.storeSnapshot()
	return nil
}

// foldLinked folds records from anywhere but the mirror, whose reader checks the links itself.
func (f *follower) foldLinked(records []*record.Record) error {
	at := f.at
	for _, r := range records {
		if r.Site != f.site || !at.Precedes(r) {
			return fmt.Errorf("%w: record %d of site %.64q does not follow record %d", log.ErrBroken, r.Seq, r.Site, at.Seq)
		}
		at = log.CursorAt(r)
	}
	return f.fold(records)
}

// foldSegments folds what the views lack of the segments. It leaves damage for backfill to cure.
func (f *follower) foldSegments(ctx context.Context) error {
	files, err := segment.List(f.segments())
	for _, file := range files {
		if err == nil && file.Last > f.at.Seq {
			err = f.foldSegment(ctx, file)
		}
	}
	if errors.Is(err, segment.ErrDamaged) || errors.Is(err, log.ErrBroken) {
		f.broken, f.brokenSince = err, time.Now().UTC()
		return nil
	}
	return err
}

func (f *follower) foldSegment(ctx context.Context, file segment.File) error {
	// No later record vouches for the last, so the seal is checked first.
	if _, err := segment.Check(file.Path, f.hub.id.sealing); err != nil {
		return err
	}
	_, err := segment.EachInFile(file.Path, nil, func(batch []*record.Record) error {
		folded := func(r *record.Record) bool { return r.Seq <= f.at.Seq }
		return cmp.Or(f.foldLinked(slices.DeleteFunc(batch, folded)), ctx.Err())
	})
	return err
}

// writeSegments makes the segments end where the views do.
func (f *follower) writeSegments() error {
	files, err := segment.List(f.segments())
	if err != nil {
		return err
	}
	var end uint64
	sound := true
	for _, file := range files {
		if sound {
			_, err := segment.Check(file.Path, f.hub.id.sealing)
			sound = err == nil && file.First == end+1 && file.Last <= f.at.Seq
		}
		if sound {
			end = file.Last
		} else if err := os.Rename(file.Path, file.Path+".unused"); err != nil {
			return err
		}
	}
	writer := &segment.FolderWriter{Dir: f.segments(), Keys: f.hub.id.sealing}
	defer writer.Discard()
	return f.store.Read(func(tx *store.Tx) error {
		for seq := end + 1; seq <= f.at.Seq; seq++ {
			r, err := tx.Record(seq)
			if err == nil {
				err = writer.Add(r)
			}
			if err != nil {
				return err
			}
		}
		return writer.Seal()
	})
}
