package hub

import (
	"bytes"
	"errors"
	"io/fs"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	pebbledb "github.com/cockroachdb/pebble/v2"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/auditor"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store/pebble"
	"github.com/opslog/opslog/test/sandbox"
)

// age makes views look like those of an earlier release.
func age(t *testing.T, dir string) {
	db := get(pebbledb.Open(dir, &pebbledb.Options{}))(t)
	key := []byte("cursor\x00")
	cursor, closer, err := db.Get(key)
	must(t, err)
	cursor = bytes.Replace(cursor, []byte(`"Schema":`), []byte(`"Schema":-`), 1)
	must(t, errors.Join(closer.Close(), db.Set(key, cursor, pebbledb.Sync), db.Close()))
}

func TestViewsThatAreTheOnlyCopyOutliveARebuild(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	a := h.site("a").start().observe("kept", 600)
	h.awaitCopy(a)
	head := a.head()
	a.stop()
	h.Close()
	must(t, os.RemoveAll(h.Folder.path("bus")))
	age(t, h.Folder.path(sitesDir, "a", "views"))

	h.start()
	h.await("a", "folded", func(site explain.Site) bool { return site.Folded == head })
	if report := h.verify("a"); report.Fault != nil || report.Records != head {
		t.Errorf("%+v", report)
	}
}

func TestViewsThatAreInUseAreNotRebuilt(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	h.awaitCopy(h.site("a").start())
	h.Close()
	dir := h.Folder.path(sitesDir, "a", "views")
	// Pebble deletes obsolete files in the background, so their number says nothing. A rebuild would replace the lock file.
	held := get(pebble.Open(dir))(t)
	lock := get(os.Stat(filepath.Join(dir, "LOCK")))(t)
	h.start()
	h.awaitAlarm("a", alarmBroken)
	equal(t, "the views are the same", os.SameFile(lock, get(os.Stat(filepath.Join(dir, "LOCK")))(t)), true)
	equal(t, "other views", len(get(filepath.Glob(dir+".*"))(t)), 0)
	must(t, held.Close())
	h.awaitState("a", explain.SiteConnected)
}

func TestTheFolderIsMadePrivate(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	a := h.site("a").start()
	h.awaitCopy(a)
	each := func(visit func(path string, mode fs.FileMode)) {
		h.Close()
		must(t, filepath.WalkDir(string(h.Folder), func(path string, entry fs.DirEntry, err error) error {
			visit(path, get(entry.Info())(t).Mode())
			return err
		}))
	}
	each(func(path string, mode fs.FileMode) { must(t, os.Chmod(path, mode|0o044)) })
	h.start()
	h.awaitCopy(a.observe("more", 1))
	each(func(path string, mode fs.FileMode) { equal(t, "others' access to "+path, mode&0o077, 0) })
}

func TestAStreamThatFailedAWriteShowsAndRecovers(t *testing.T) {
	t.Parallel()
	ctx, h := t.Context(), startHub(t)
	h.site("a")
	h.awaitState("a", explain.SiteSilent)
	get(ensureStream(ctx, h.find("a").js, jetstream.StreamConfig{Name: queueStream, Subjects: []string{queueSubject}}))(t)
	block := h.Folder.path("bus", "jetstream", h.id.account(siteAccount("a")).public, "streams", queueStream, "msgs", "1.blk")
	h.Close()
	h.start()
	// A server opens a block at the first write, and cannot open a link to itself.
	must(t, errors.Join(os.Rename(block, block+".away"), os.Symlink(block, block)))
	must(t, h.find("a").js.Conn().Publish(queueSubject, []byte("a command")))
	h.awaitUnready("failed to write")

	must(t, os.Rename(block+".away", block))
	sandbox.Eventually(t, "a command to be queued", func() error {
		_, err := h.send(ctx, "a", []byte("a command"))
		return err
	})
	sandbox.Eventually(t, "the hub to be ready", h.ready)
}

func TestOneSitesKeyDoesNotVerifyAnothersLog(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	a, b, c := h.site("a"), h.site("b"), h.site("c")
	public := map[string]string{"a": a.keys.Public()[0], "b": b.keys.Public()[0], "c": c.keys.Public()[0]}
	b.keys = a.keys
	for _, s := range []*testSite{a, b, c} {
		h.awaitCopy(s.start())
	}
	server := httptest.NewServer(h.Handler())
	defer server.Close()
	verify := func(keys string, args ...string) error {
		file := filepath.Join(t.TempDir(), "fleet.pub")
		must(t, os.WriteFile(file, []byte(keys), 0o600))
		root := &cobra.Command{SilenceUsage: true, SilenceErrors: true}
		root.AddCommand(auditor.Commands(nil)...)
		root.SetOut(t.Output())
		root.SetArgs(append([]string{"verify", "--server", server.URL, "--key", file}, args...))
		return root.ExecuteContext(t.Context())
	}
	var bare, named strings.Builder
	for site, key := range public {
		bare.WriteString(key + "\n")
		named.WriteString(site + " " + key + "\n")
	}
	fails(t, verify(bare.String()), "do not verify: a, b")
	fails(t, verify(bare.String(), "--site", "b"), "a key of another site")
	must(t, verify(bare.String(), "--site", "c"))
	fails(t, verify(named.String()), "do not verify: b")
	must(t, verify(named.String()+"b "+public["a"]))
}
