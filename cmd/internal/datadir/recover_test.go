package datadir

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
)

func TestRecoverSavesWhatEitherCopyHas(t *testing.T) {
	sound := recordsOf(t, golden(t))
	flip := func(t *testing.T, f Folder) { flipBit(t, streamFile(f, "msgs/1.blk"), sound[59].Raw) }
	crash := func(t *testing.T, f Folder) { flip(t, f); check(t, os.Remove(streamFile(f, "msgs/index.db"))) }
	undescribe := func(t *testing.T, f Folder) { flipBit(t, streamFile(f, "meta.inf"), []byte("OPSLOG")) }
	for name, test := range map[string]struct {
		damage   func(*testing.T, Folder)
		views    bool
		salvaged uint64
	}{
		"a flipped bit":                  {flip, false, 59},
		"a flipped bit, with views":      {flip, true, goldenRecords},
		"and a crash":                    {crash, false, 59},
		"and a crash, with views":        {crash, true, goldenRecords},
		"no description":                 {undescribe, false, goldenRecords},
		"no description, with the views": {undescribe, true, goldenRecords},
		"no first record": {func(t *testing.T, f Folder) {
			flipBit(t, streamFile(f, "msgs/1.blk"), sound[0].Raw)
		}, false, 0},
		"no log, with views": {func(t *testing.T, f Folder) { check(t, os.RemoveAll(f.logDir())) }, true, goldenRecords},
	} {
		t.Run(name, func(t *testing.T) {
			folder := golden(t)
			if test.views {
				must(Rebuild(t.Context(), folder, nil))
			}
			test.damage(t, folder)
			done, err := Recover(t.Context(), folder, false, nil)
			check(t, err)
			if done.Salvaged != test.salvaged || done.Head != goldenRecords {
				t.Errorf("%+v", done)
			}
			if now := recordsOf(t, folder); len(now) != 1 || now[0].Log == sound[0].Log || *now[0].Epoch.Break != done.Break {
				t.Errorf("the new log begins with %s", now[0].Raw)
			}
			if test.salvaged == 0 {
				return
			}
			saved := Folder{Dir: t.TempDir(), Site: folder.Site}
			must(Restore(t.Context(), saved, done.Salvage, nil))
			if got := recordsOf(t, saved); got[len(got)-1].Hash != sound[test.salvaged-1].Hash {
				t.Errorf("the salvage has %d records", len(got))
			}
			if name == "a flipped bit" &&
				!bytes.Contains(must(os.ReadFile(filepath.Join(done.Aside, log.LooseFile))), sound[goldenRecords-1].Raw) {
				t.Error("the records behind the damage were not saved")
			}
		})
	}
}

func TestRecoverLeavesASoundLogAlone(t *testing.T) {
	folder := golden(t)
	_, err := Recover(t.Context(), folder, false, nil)
	wantError(t, err, "the log is sound")

	must(Archive(t.Context(), folder, time.Now(), nil))
	elsewhere := folder
	elsewhere.Archive = t.TempDir()
	if _, err = Recover(t.Context(), elsewhere, false, nil); !errors.Is(err, log.ErrNotArchived) {
		t.Errorf("with the wrong --archive: %v", err)
	}
	if got := recordsOf(t, folder); len(got) != goldenRecords {
		t.Errorf("%d records are left", len(got))
	}
}

func TestRecoverOnAnExternalBus(t *testing.T) {
	folder := Folder{Dir: t.TempDir(), Site: "default", Bus: externalBus(t)}
	must(Restore(t.Context(), folder, backUp(t, golden(t)), nil))
	conn := must(nats.Connect(folder.Bus))
	defer conn.Close()
	must(conn.Request("ops.default.stray", []byte("no record"), time.Minute))

	siteLog := must(folder.OpenLog(t.Context(), nil))
	defer siteLog.Close()
	lease := must(siteLog.Candidate(log.Holder{Name: "engine-0", Timeout: 10 * time.Second}).Try(t.Context()))
	_, err := Recover(t.Context(), folder, false, nil)
	wantError(t, err, "engine-0 is at work")
	lease.Release(t.Context())

	done := must(Recover(t.Context(), folder, false, nil))
	if now := recordsOf(t, folder); done.Salvaged != goldenRecords || len(now) != 1 {
		t.Errorf("%+v, and the log has %d records", done, len(now))
	}
}

func TestNewerLogIsLeftUntouched(t *testing.T) {
	ctx, folder := t.Context(), golden(t)
	must(Rebuild(ctx, folder, nil))
	siteLog := must(folder.OpenLog(ctx, nil))
	newer := []byte(`{"format":2,"seq":96}`)
	check(t, siteLog.Put(ctx, []*record.Record{
		{Site: folder.Site, Seq: goldenRecords + 1, Type: record.TypeEpoch, Raw: newer, Hash: record.Hash(newer)},
	}))
	check(t, siteLog.Close())
	before := filesOf(t, folder.Dir)
	for name, try := range map[string]func() (any, error){
		"run":     func() (any, error) { return folder.OpenLog(ctx, nil) },
		"rebuild": func() (any, error) { return Rebuild(ctx, folder, nil) },
		"archive": func() (any, error) { return Archive(ctx, folder, time.Now(), nil) },
		"backup":  func() (any, error) { return Backup(ctx, folder, &bytes.Buffer{}, nil) },
		"recover": func() (any, error) { return Recover(ctx, folder, true, nil) },
	} {
		if _, err := try(); !errors.Is(err, record.ErrNewerFormat) || !maps.Equal(before, filesOf(t, folder.Dir)) {
			t.Errorf("%s: %v, and the folder is unchanged: %v", name, err, maps.Equal(before, filesOf(t, folder.Dir)))
		}
	}
}

func TestAResumedRecoverSavesWhatWasAppendedMeanwhile(t *testing.T) {
	ctx, folder := t.Context(), Folder{Dir: t.TempDir(), Site: "default", Bus: externalBus(t)}
	must(Restore(ctx, folder, backUp(t, golden(t)), nil))
	siteLog := must(folder.OpenLog(ctx, nil))
	defer siteLog.Close()
	check(t, folder.begin(*must(folder.salvage(ctx, siteLog, nil, true))))
	ignore := func([]*record.Record) error { return nil }
	check(t, must(siteLog.Appender(ctx, must(siteLog.Read(ctx, log.Cursor{}, ignore)), record.Epoch{}, ignore)).Close())

	if done := must(Recover(ctx, folder, true, nil)); done.Head != goldenRecords+1 || done.Salvaged != goldenRecords+1 {
		t.Errorf("%+v, want all %d records saved", done, goldenRecords+1)
	}
}
