package datadir

import (
	"errors"
	"log/slog"
	"os"
	"testing"

	"github.com/opslog/opslog/events/log"
)

func TestAMistypedFolderIsLeftAlone(t *testing.T) {
	folder, logger := Folder{Dir: t.TempDir(), Site: "default"}, slog.New(slog.DiscardHandler)
	if err := os.Chmod(folder.Dir, 0o755); err != nil {
		t.Fatal(err)
	}
	_, rebuilding := Rebuild(t.Context(), folder, logger)
	_, recovering := Recover(t.Context(), folder, false, logger)
	if !errors.Is(rebuilding, log.ErrNoLog) || !errors.Is(recovering, log.ErrNoLog) {
		t.Errorf("rebuild gives %v, and recover %v", rebuilding, recovering)
	}
	entries, _ := os.ReadDir(folder.Dir)
	if info, err := os.Stat(folder.Dir); err != nil || info.Mode().Perm() != 0o755 || len(entries) > 0 {
		t.Errorf("the folder is %v with %v: %v", info, entries, err)
	}
}
