package datadir

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/opslog/opslog/events/proof"
)

func eachEntry(t *testing.T, root string, visit func(path string, mode fs.FileMode)) {
	check(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil {
			visit(path, must(entry.Info()).Mode())
		}
		return err
	}))
}

func TestTheFolderIsPrivateWhateverItWas(t *testing.T) {
	ctx, folder := t.Context(), golden(t)
	folder.Archive = t.TempDir()
	must(Archive(ctx, folder, recordsOf(t, folder)[50].Time, nil))
	must(Rebuild(ctx, folder, nil))
	for _, root := range []string{folder.Dir, folder.segments()} {
		eachEntry(t, root, func(path string, mode fs.FileMode) { check(t, os.Chmod(path, mode|0o044)) })
	}
	must(Archive(ctx, folder, time.Now(), nil))
	must(Rebuild(ctx, folder, nil))

	key := filepath.Join(t.TempDir(), "signing.key")
	must(proof.RotateFile(key))
	check(t, os.Chmod(key, 0o644))
	must(proof.RotateFile(key))
	for _, root := range []string{folder.Dir, folder.segments(), key, backUp(t, folder)} {
		eachEntry(t, root, func(path string, mode fs.FileMode) {
			if mode&0o077 != 0 {
				t.Errorf("%s has mode %s", path, mode)
			}
		})
	}
}
