package log

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
)

func TestAJumpOfTheClockMisdatesOnlyWhatWasWrittenMeanwhile(t *testing.T) {
	ctx, l := t.Context(), open(t, Options{Archive: t.TempDir()})
	past, future, prev := time.Now().Add(-time.Hour).UTC(), time.Now().AddDate(1, 0, 0).UTC(), ""
	for i, at := range []time.Time{past, future, future, future} {
		r := &record.Record{Log: "x", Site: "eu-1", Seq: uint64(i + 1), Term: 1, Prev: prev, Time: at, Epoch: &record.Epoch{}}
		plant(t, l, r)
		prev = record.Hash(must(record.Encode(r)))
	}
	later := must(takeOver(t, l, ignore).Append(ctx, pods(2)...))
	if later[0].Time.After(time.Now()) {
		t.Errorf("a record written now is dated %v", later[0].Time)
	}
	if since := must(l.get(ctx, 5)).Epoch.UnwatchedSince; !since.Equal(past) {
		t.Errorf("nobody watched since %v; want %v", since, past)
	}
	keys := must(proof.RotateFile(filepath.Join(t.TempDir(), "key")))
	if done := must(l.Archive(ctx, keys, time.Now(), later[1].Seq)); done.First != later[1].Seq {
		t.Errorf("archiving stopped at record %d", done.First)
	}
}
