package log

import (
	"bytes"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/opslog/opslog/events/archive/segment"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
)

var (
	siteKeys = must(proof.ParseKeys(must(proof.Rotated(nil))))
	tomorrow = time.Now().Add(24 * time.Hour)
)

// archivable returns a log of 300 records, and its writer.
func archivable(t *testing.T) (*Log, *Appender, []*record.Record) {
	l := open(t, Options{Archive: t.TempDir()})
	a := takeOver(t, l, ignore)
	must(a.Append(t.Context(), pods(149)...))
	must(a.Append(t.Context(), pods(150)...))
	all, _, err := readAll(t.Context(), l, Cursor{})
	check(t, err)
	return l, a, all
}

func wantRecords(t *testing.T, l *Log, after Cursor, want []*record.Record) {
	t.Helper()
	got, _, err := readAll(t.Context(), l, after)
	if err != nil || !slices.EqualFunc(got, want, func(a, b *record.Record) bool { return bytes.Equal(a.Raw, b.Raw) }) {
		t.Fatalf("after record %d, read %d records for %d: %v", after.Seq, len(got), len(want), err)
	}
}

func TestArchiveStopsAtEachBound(t *testing.T) {
	ctx := t.Context()
	l, a, all := archivable(t)
	for _, step := range []struct {
		name         string
		before       time.Time
		limit, first uint64
		heldBack     bool
	}{
		{"nothing is old", all[0].Time, math.MaxUint64, 1, false},
		{"nothing is mirrored", tomorrow, 0, 1, true},
		{"some is mirrored", tomorrow, 100, 101, true},
		{"some is old", all[150].Time, math.MaxUint64, 151, false},
		{"the mirror went back", tomorrow, 20, 151, true},
		{"the last record stays", tomorrow, math.MaxUint64, 300, false},
	} {
		done := must(l.Archive(ctx, siteKeys, step.before, step.limit))
		if held := must(l.info(ctx)).State.Msgs; done.First != step.first || done.HeldBack != step.heldBack || held != 301-step.first {
			t.Fatalf("%s: %+v, and the stream holds %d records", step.name, done, held)
		}
		wantRecords(t, l, Cursor{}, all)
		for _, seq := range []int{1, 100, 101, 150, 299, 300} {
			wantRecords(t, l, CursorAt(all[seq-1]), all[seq:])
		}
	}
	all = append(all, must(a.Append(ctx, pod("later")))...)
	wantRecords(t, l, Cursor{}, all)
}

func TestReadOutlivesATrim(t *testing.T) {
	l, a, _ := archivable(t)
	must(a.Append(t.Context(), pods(4*readBatchRecords)...))
	head, err := l.Read(t.Context(), Cursor{}, func([]*record.Record) error {
		_, err := l.Archive(t.Context(), siteKeys, tomorrow, math.MaxUint64)
		return err
	})
	if err != nil || head.Seq != 300+4*readBatchRecords {
		t.Errorf("the read ended at %d: %v", head.Seq, err)
	}
}

func TestArchiveThatWasCutShortIsCompleted(t *testing.T) {
	l, _, all := archivable(t)
	writer := &segment.FolderWriter{Dir: l.archive, Keys: siteKeys}
	for _, r := range all[:200] {
		check(t, writer.Add(r))
		if r.Seq == 120 {
			check(t, writer.Seal())
		}
	}
	if done := must(l.Archive(t.Context(), siteKeys, tomorrow, 250)); done.Trimmed != 250 || len(done.Segments) != 1 ||
		done.Segments[0].First != 121 {
		t.Errorf("%+v", done)
	}
	wantRecords(t, l, Cursor{}, all)
}

func TestNothingIsTrimmedOntoABadArchive(t *testing.T) {
	other, _, _ := archivable(t)
	foreign := must(other.Archive(t.Context(), siteKeys, tomorrow, 100)).Segments[0].Path
	for name, test := range map[string]struct {
		spoil func(content []byte) []byte
		read  error
	}{
		"missing":        {func([]byte) []byte { return nil }, ErrNotArchived},
		"cut short":      {func(content []byte) []byte { return content[:len(content)/2] }, segment.ErrDamaged},
		"of another log": {func([]byte) []byte { return must(os.ReadFile(foreign)) }, ErrBroken},
	} {
		t.Run(name, func(t *testing.T) {
			l, _, all := archivable(t)
			path := must(l.Archive(t.Context(), siteKeys, tomorrow, 100)).Segments[0].Path
			content := test.spoil(must(os.ReadFile(path)))
			check(t, os.Remove(path))
			if content != nil {
				check(t, os.WriteFile(path, content, 0o400))
			}
			_, err := l.Archive(t.Context(), siteKeys, tomorrow, math.MaxUint64)
			if first := must(l.info(t.Context())).State.FirstSeq; err == nil || first != 101 {
				t.Errorf("the stream now begins at %d: %v", first, err)
			}
			_, err = l.Read(t.Context(), Cursor{}, ignore)
			wantError(t, err, test.read, "record ")
			wantRecords(t, l, CursorAt(all[100]), all[101:])
		})
	}
}
