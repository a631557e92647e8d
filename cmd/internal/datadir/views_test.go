package datadir

import (
	"os"
	"testing"
	"time"

	"github.com/opslog/opslog/store/pebble"
)

func viewsEnd(t *testing.T, folder Folder) uint64 {
	views := must(pebble.Open(folder.ViewsDir()))
	defer views.Close()
	return must(cursorOf(views)).Seq
}

func TestRebuildKeepsViewsThatItCannotMatch(t *testing.T) {
	for name, spoil := range map[string]func(*testing.T, Folder){
		"no log": func(t *testing.T, f Folder) { check(t, os.RemoveAll(f.logDir())) },
		"an empty log": func(t *testing.T, f Folder) {
			check(t, os.RemoveAll(f.logDir()))
			check(t, must(f.OpenLog(t.Context(), nil)).Close())
		},
		"a shorter log": func(t *testing.T, f Folder) {
			records := recordsOf(t, f)
			check(t, os.RemoveAll(f.logDir()))
			log := must(f.OpenLog(t.Context(), nil))
			defer log.Close()
			check(t, log.Put(t.Context(), records[:40]))
		},
		"no archive": func(t *testing.T, f Folder) {
			must(Archive(t.Context(), f, time.Now(), nil))
			check(t, os.RemoveAll(f.segments()))
		},
		"views that are in use": func(t *testing.T, f Folder) {
			held := must(pebble.Open(f.ViewsDir()))
			t.Cleanup(func() { check(t, held.Close()) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			folder := golden(t)
			must(Rebuild(t.Context(), folder, nil))
			t.Cleanup(func() {
				if end := viewsEnd(t, folder); end != goldenRecords {
					t.Errorf("the views end at record %d", end)
				}
			})
			spoil(t, folder)
			if head, err := Rebuild(t.Context(), folder, nil); err == nil {
				t.Errorf("rebuilt from %d records", head)
			}
		})
	}
}

func TestASwapThatWasCutShortLosesNoViews(t *testing.T) {
	folder := golden(t)
	must(Rebuild(t.Context(), folder, nil))
	check(t, os.Rename(folder.ViewsDir(), folder.ViewsDir()+".old"))
	if end := viewsEnd(t, folder); end != goldenRecords {
		t.Errorf("the views end at record %d", end)
	}
}
