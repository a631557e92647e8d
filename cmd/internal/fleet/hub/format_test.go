package hub

import (
	"archive/zip"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/opslog/opslog/executor/explain"
)

const formatFixture = "testdata/format-1.zip"

var update = flag.Bool("update", false, "write "+formatFixture+" anew; never once format 1 is released")

// writeFormatFixture saves a hub with a log that was set aside, one in its mirror, a command that waits, and a site's credentials.
func writeFormatFixture(t *testing.T) {
	h := startHub(t)
	a := h.site("a").start().observe("old", 3)
	h.awaitCopy(a)
	a.stop()
	a.dir = t.TempDir()
	a.start().observe("new", 5)
	h.awaitAlarm("a", alarmRecreated)
	get(h.Folder.Accept(t.Context(), "a"))(t)
	h.awaitCopy(a)
	a.stop()
	get(h.client("a").Send(t.Context(), []byte("a command")))(t)
	h.Close()
	must(t, errors.Join(os.Rename(a.credentials, h.Folder.path("a.creds")), os.MkdirAll("testdata", 0o755),
		os.RemoveAll(h.Folder.path(sitesDir, "a", "views")), os.RemoveAll(h.Folder.path(sitesDir, "a.1", "views"))))
	file := get(os.Create(formatFixture))(t)
	archive := zip.NewWriter(file)
	must(t, errors.Join(archive.AddFS(os.DirFS(string(h.Folder))), archive.Close(), file.Close()))
}

func TestAFolderOfFormat1Opens(t *testing.T) {
	t.Parallel()
	if *update {
		writeFormatFixture(t)
	}
	archive, dir := get(zip.OpenReader(formatFixture))(t), t.TempDir()
	must(t, errors.Join(os.CopyFS(dir, archive), archive.Close()))
	h := startHub(t, func(o *Options) { o.Folder = Folder(dir) })
	for name, records := range map[string]uint64{"a.1": 4, "a": 6} {
		h.await(name, "folded", func(site explain.Site) bool { return site.Folded == records })
		if report := h.verify(name); report.Fault != nil || report.Signed != records {
			t.Errorf("%s: %+v", name, report)
		}
	}
	// The command is not counted, since it ages out.
	equal(t, "commands ever queued", h.stream("a", queueStream).LastSeq, 1)
	leafOf(t, &testSite{t: t, hub: h.LeafListen, credentials: filepath.Join(dir, "a.creds")}, unchanged)
	h.awaitLinks(1)
}
