package datadir

import (
	"bytes"
	"context"
	"io"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/opslog/opslog/events/archive/backup"
)

func backUp(t *testing.T, folder Folder) string {
	path := filepath.Join(t.TempDir(), "backup.zip")
	check(t, backup.WriteFile(path, func(w io.Writer) error {
		_, err := Backup(t.Context(), folder, w, nil)
		return err
	}))
	return path
}

func externalBus(t *testing.T) string { return busWithPayload(t, 8<<20) }

func busWithPayload(t *testing.T, limit int32) string {
	s := must(server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true, MaxPayload: limit,
	}))
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	return s.ClientURL()
}

func TestRestoreGivesBackEveryRecordAndKey(t *testing.T) {
	from := golden(t)
	want := recordsOf(t, from)
	if done := must(Archive(t.Context(), from, want[50].Time, nil)); done.Trimmed == 0 {
		t.Fatal("nothing was archived")
	}
	path := backUp(t, from)
	for _, bus := range []string{"", externalBus(t)} {
		to := Folder{Dir: filepath.Join(t.TempDir(), "new"), Site: from.Site, Bus: bus}
		must(Restore(t.Context(), to, path, nil))
		if got := recordsOf(t, to); len(got) != len(want) || got[len(got)-1].Hash != want[len(want)-1].Hash {
			t.Errorf("restored %d records of %d", len(got), len(want))
		}
		if !bytes.Equal(must(to.ReadDigestKey()), must(from.ReadDigestKey())) ||
			!bytes.Equal(must(os.ReadFile(to.KeyFile())), must(os.ReadFile(from.KeyFile()))) {
			t.Error("the keys differ")
		}
		if !maps.Equal(filesOf(t, to.segments()), withoutLock(filesOf(t, from.segments()))) {
			t.Error("the segments differ")
		}
		_, err := Restore(t.Context(), to, path, nil)
		wantError(t, err, "a restore replaces nothing")
		if to.Dir = t.TempDir(); bus != "" {
			_, err := Restore(t.Context(), to, path, nil)
			wantError(t, err, "the bus has a log")
		}
	}
}

func TestRestoreKeepsAFileThatDiffersFromTheBackups(t *testing.T) {
	from, to := golden(t), Folder{Dir: t.TempDir()}
	check(t, os.WriteFile(filepath.Join(from.Dir, "senders"), []byte("old"), 0o600))
	path, senders := backUp(t, from), filepath.Join(to.Dir, "senders")

	check(t, os.WriteFile(senders, []byte("new"), 0o600))
	_, err := Restore(t.Context(), to, path, nil)
	wantError(t, err, "senders exists, and a restore replaces nothing")
	if left := filesOf(t, to.Dir); !maps.Equal(left, map[string]string{"senders": "new", lockFile: ""}) {
		t.Errorf("the restore left %q", left)
	}

	check(t, os.WriteFile(senders, []byte("old"), 0o600))
	must(Restore(t.Context(), to, path, nil))
}

func withoutLock(files map[string]string) map[string]string {
	delete(files, ".lock")
	return files
}

func TestABusThatTakesTooLittleIsRefused(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	to := Folder{Dir: t.TempDir(), Site: "default", Bus: busWithPayload(t, 2048)}
	_, err := Restore(ctx, to, backUp(t, golden(t)), nil)
	wantError(t, err, "max_payload of 2048")
	if left := filesOf(t, to.Dir); len(left) > 1 {
		t.Errorf("the restore left %d files", len(left))
	}

	to.Bus = busWithPayload(t, server.MAX_PAYLOAD_SIZE)
	_, err = to.OpenLog(ctx, nil)
	wantError(t, err, "needs 8388608")
}

func TestBadBackupRestoresNothing(t *testing.T) {
	whole := must(os.ReadFile(backUp(t, golden(t))))
	flipped := bytes.Clone(whole)
	flipped[len(flipped)/2] ^= 1
	for want, content := range map[string][]byte{
		"cut short": whole[:len(whole)-100], "not what opslog backup wrote": nil, "damaged": flipped,
	} {
		path, to := filepath.Join(t.TempDir(), "bad.zip"), Folder{Dir: t.TempDir()}
		check(t, os.WriteFile(path, content, 0o600))
		_, err := Restore(t.Context(), to, path, nil)
		wantError(t, err, want)
		if left := filesOf(t, to.Dir); len(left) > 0 {
			t.Errorf("%s: %d files were written", want, len(left))
		}
	}
}

func TestRestoreThatWasCutShortIsCompleted(t *testing.T) {
	from, to := golden(t), Folder{Dir: t.TempDir(), Site: "default"}
	want, path := recordsOf(t, from), backUp(t, from)
	half := must(to.OpenLog(t.Context(), nil))
	check(t, half.Put(t.Context(), want[:40]))
	check(t, half.Close())
	check(t, to.begin(unfinished{Command: "restore", Hash: want[goldenRecords-1].Hash}))

	_, err := to.OpenLog(t.Context(), nil)
	wantError(t, err, `"opslog restore" was cut short`)
	must(Restore(t.Context(), to, path, nil))
	if got := recordsOf(t, to); len(got) != goldenRecords {
		t.Errorf("restored %d records", len(got))
	}
}

// The fixture holds a segment that was archived and one that was not.
func TestBackupOfFormat1IsRestored(t *testing.T) {
	const path = "testdata/backup-format-1.zip"
	if os.Getenv("OPSLOG_WRITE_FIXTURE") == "backup" {
		from := golden(t)
		must(Archive(t.Context(), from, recordsOf(t, from)[50].Time, nil))
		check(t, os.WriteFile(path, must(os.ReadFile(backUp(t, from))), 0o644))
	}
	to := Folder{Dir: t.TempDir(), Site: "default"}
	made := must(Restore(t.Context(), to, path, nil))
	if head := must(Rebuild(t.Context(), to, nil)); head != goldenRecords || made.Archived == 0 {
		t.Errorf("the views end at record %d of %+v", head, made)
	}
}
