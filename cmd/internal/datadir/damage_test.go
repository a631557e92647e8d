package datadir

import (
	"bytes"
	"encoding/base64"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
)

// longLog returns a folder whose stream fills several blocks, all but the last compressed.
func longLog(t *testing.T) (Folder, []*record.Record) {
	folder := golden(t)
	siteLog := must(folder.OpenLog(t.Context(), nil))
	ignore := func([]*record.Record) error { return nil }
	appender := must(siteLog.Appender(t.Context(), must(siteLog.Read(t.Context(), log.Cursor{}, ignore)), record.Epoch{}, ignore))
	random, noise := rand.NewChaCha8([32]byte{}), make([]byte, 6<<10)
	var records []*record.Record
	for range 450 {
		must(random.Read(noise))
		text := bytes.Repeat(base64.StdEncoding.AppendEncode(nil, noise), 8)
		records = append(records, &record.Record{Observation: &record.Object{
			Ref: record.Ref{Kind: record.KindStorageClass, Name: "filler"}, UID: string(text), StorageClass: &record.StorageClass{},
		}})
	}
	must(appender.Append(t.Context(), records...))
	check(t, appender.Close())
	check(t, siteLog.Close())
	return folder, recordsOf(t, folder)
}

func copyOf(t *testing.T, folder Folder) Folder {
	twin := folder
	twin.Dir = t.TempDir()
	check(t, os.CopyFS(twin.Dir, os.DirFS(folder.Dir)))
	return twin
}

// stateOf describes all that a write to a folder would change.
func stateOf(t *testing.T, dir string) map[string]string {
	state := filesOf(t, dir)
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, _ error) error {
		info := must(entry.Info())
		state[path] = info.Mode().String() + info.ModTime().String() + record.Hash([]byte(state[path]))
		return nil
	}))
	return state
}

func TestDamageCostsOnlyItsBlock(t *testing.T) {
	whole, sound := longLog(t)
	if second := must(os.ReadFile(streamFile(whole, "msgs/2.blk"))); !bytes.HasPrefix(second, []byte("cmp")) {
		t.Fatal("the second block is not compressed")
	}
	flipAt := func(name string, offset func(size int) int) func(*testing.T, Folder) {
		return func(t *testing.T, f Folder) {
			content := must(os.ReadFile(streamFile(f, name)))
			content[offset(len(content))] ^= 1
			check(t, os.WriteFile(streamFile(f, name), content, 0o600))
		}
	}
	middle := func(size int) int { return size / 2 }
	last := "msgs/" + filepath.Base(must(filepath.Glob(streamFile(whole, "msgs/?.blk")))[3])
	// A block holds about 128 of these records, and a compressed chunk 16.
	for name, test := range map[string]struct {
		damage  func(*testing.T, Folder)
		mayLose int
	}{
		"a bit in the first block":  {flipAt("msgs/1.blk", middle), 34},
		"a bit in a middle block":   {flipAt("msgs/2.blk", middle), 34},
		"a bit in a block's header": {flipAt("msgs/2.blk", func(int) int { return 0 }), 0},
		"a bit in the last block":   {flipAt(last, middle), 1},
		"a block that is gone":      {func(t *testing.T, f Folder) { check(t, os.Remove(streamFile(f, "msgs/2.blk"))) }, 128},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, folder := t.Context(), copyOf(t, whole)
			test.damage(t, folder)
			check(t, os.Remove(streamFile(folder, "msgs/index.db")))

			before := stateOf(t, folder.Dir)
			if report := must(Verify(ctx, folder, must(folder.ReadSigningKeys()), "")); report.Fault == nil {
				t.Error("verify found nothing")
			}
			if !maps.Equal(before, stateOf(t, folder.Dir)) {
				t.Error("verify changed the folder")
			}

			// An engine meets the damage before anyone runs recover.
			if siteLog, err := folder.OpenLog(ctx, nil); err == nil {
				check(t, siteLog.Close())
			}
			done := must(Recover(ctx, folder, true, nil))
			loose, _ := os.ReadFile(filepath.Join(done.Aside, log.LooseFile))
			saved := map[string]bool{}
			for line := range bytes.Lines(loose) {
				saved[record.Hash(bytes.TrimSpace(line))] = true
			}
			lost := 0
			for _, r := range sound[done.Salvaged:] {
				if !saved[r.Hash] {
					lost++
				}
			}
			if lost > test.mayLose || done.Head != uint64(len(sound)) {
				t.Errorf("%d of %d records are lost: %+v", lost, len(sound), done)
			}
		})
	}
}

func TestReadingLeavesTheLogAsItIs(t *testing.T) {
	ctx, folder := t.Context(), golden(t)
	check(t, os.Remove(filepath.Join(folder.Dir, lockFile)))
	check(t, os.Remove(streamFile(folder, "msgs/index.db")))
	before, siteLog := stateOf(t, folder.Dir), filesOf(t, folder.logDir())
	if report := must(Verify(ctx, folder, must(folder.ReadSigningKeys()), "")); report.Records != goldenRecords {
		t.Errorf("%+v", report)
	}
	if !maps.Equal(before, stateOf(t, folder.Dir)) {
		t.Error("verify changed the folder")
	}
	must(Backup(ctx, folder, io.Discard, nil))
	must(Rebuild(ctx, folder, nil))
	_, err := Recover(ctx, folder, false, nil)
	wantError(t, err, "the log is sound")
	if !maps.Equal(siteLog, filesOf(t, folder.logDir())) {
		t.Error("the log's files have changed")
	}
}
