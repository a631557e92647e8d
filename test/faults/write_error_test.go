package faults

import (
	"errors"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/sandbox"
)

// The engine looks for room before it writes, so a full disk seldom reaches NATS. Here it always does.
func TestWriteThatMeetsAFullDiskIsRetried(t *testing.T) {
	ctx, disk := t.Context(), newDisk(t)
	if disk.unusable != nil {
		t.Skip(disk.unusable)
	}
	var full atomic.Bool
	var asked atomic.Int64
	options := log.Options{Site: siteName, Dir: filepath.Join(disk.dir, "unguarded"), Room: func() error {
		if full.Load() && asked.Add(1) > 1 {
			return errors.New("the disk is full")
		}
		return nil
	}}
	siteLog := must(log.Open(ctx, options))
	defer siteLog.Close()
	ignore := func([]*record.Record) error { return nil }
	appender := must(siteLog.Appender(ctx, log.Cursor{}, record.Epoch{}, ignore))

	// The first goes alone and the others as a batch. Each is larger than the room in a page.
	var last *record.Record
	for _, count := range []int{1, 20} {
		batch := make([]*record.Record, count)
		for i := range batch {
			batch[i] = &record.Record{Checkpoint: &record.Checkpoint{Note: strings.Repeat("x", 1<<16)}}
		}
		free := disk.fill()
		asked.Store(0)
		full.Store(true)
		pending := must(appender.Enqueue(ctx, batch...))
		sandbox.Eventually(t, "the write to fail", func() error {
			if asked.Load() < 2 {
				return errors.New("it has not")
			}
			return nil
		})
		free()
		full.Store(false)
		last = must(pending.Wait(ctx))[count-1]
	}
	if err := errors.Join(appender.Close(), siteLog.Close()); err != nil {
		t.Fatal(err)
	}
	again := must(log.Open(ctx, options))
	defer again.Close()
	if head, err := again.Read(ctx, log.Cursor{}, ignore); err != nil || head != log.CursorAt(last) {
		t.Errorf("the log ends at record %d, not %d: %v", head.Seq, last.Seq, err)
	}
}
