package datadir

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
)

const goldenRecords = 95

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v; want %q", err, text)
	}
}

// golden returns a copy of the data folder of format 1, with a signing key and no views.
func golden(t *testing.T) Folder {
	archive := must(zip.OpenReader("testdata/data-format-1.zip"))
	defer archive.Close()
	folder := Folder{Dir: t.TempDir(), Site: "default"}
	check(t, os.CopyFS(folder.Dir, archive))
	must(proof.RotateFile(folder.KeyFile()))
	return folder
}

func recordsOf(t *testing.T, folder Folder) (all []*record.Record) {
	t.Helper()
	siteLog, err := folder.OpenLog(t.Context(), nil)
	check(t, err)
	defer siteLog.Close()
	_, err = siteLog.Read(t.Context(), log.Cursor{}, func(batch []*record.Record) error {
		all = append(all, batch...)
		return nil
	})
	check(t, err)
	return all
}

func streamFile(folder Folder, name string) string {
	return filepath.Join(folder.logDir(), "jetstream/$G/streams/OPSLOG_default", name)
}

func flipBit(t *testing.T, path string, near []byte) {
	content := must(os.ReadFile(path))
	content[bytes.Index(content, near)+len(near)/2] ^= 1
	check(t, os.WriteFile(path, content, 0o600))
}

func filesOf(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[path] = string(must(os.ReadFile(filepath.Join(dir, path))))
		}
		return err
	}))
	return files
}
