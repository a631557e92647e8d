package hub

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/test/sandbox"
)

func (h *testHub) awaitUnready(says string) {
	h.t.Helper()
	sandbox.Eventually(h.t, "the hub to say "+says, func() error {
		if err := h.ready(); err == nil || !strings.Contains(err.Error(), says) {
			return cmp.Or(err, errors.New("it is ready"))
		}
		return nil
	})
}

func TestAnExternalServerThatIsUnfitShows(t *testing.T) {
	t.Parallel()
	folder, dir, address, leaf := Folder(t.TempDir()), t.TempDir(), freeAddress(t), freeAddress(t)
	get(folder.WriteServerConfig(External{To: filepath.Join(dir, "opslog"), Accounts: filepath.Join(dir, "accounts"), LeafListen: leaf}))(t)
	stop := func() {}
	restart := func(syncInterval string) {
		stop()
		const config = "listen: %q\njetstream { store_dir: %q, sync_interval: %s }\ninclude \"opslog/opslog.conf\""
		must(t, os.WriteFile(filepath.Join(dir, "nats.conf"), fmt.Appendf(nil, config, address, dir, syncInterval), 0o600))
		options := get(server.ProcessConfigFile(filepath.Join(dir, "nats.conf")))(t)
		options.NoSigs = true
		s := get(server.NewServer(options))(t)
		s.Start()
		stop = func() { s.Shutdown(); s.WaitForShutdown() }
	}
	t.Cleanup(func() { stop() })
	restart("always")
	h := startHub(t, func(o *Options) { o.Folder, o.Bus = folder, address })
	h.site("a")
	h.awaitState("a", explain.SiteSilent)
	js := h.find("a").js
	sandbox.Eventually(t, "the queue", func() error {
		_, err := ensureStream(t.Context(), js, jetstream.StreamConfig{Name: queueStream, Subjects: []string{queueSubject}})
		return err
	})

	restart(`"2m"`)
	h.awaitUnready("does not sync always")

	block := filepath.Join(dir, "jetstream", h.id.account(siteAccount("a")).public, "streams", queueStream, "msgs", "1.blk")
	must(t, errors.Join(os.Rename(block, block+".away"), os.Symlink(block, block)))
	sandbox.Eventually(t, "a write", func() error { return js.Conn().Publish(queueSubject, []byte("a command")) })
	h.awaitUnready("write error")

	must(t, os.Rename(block+".away", block))
	restart("always")
	sandbox.Eventually(t, "the hub to be ready", h.ready)
}

func TestADamagedMirrorOfSeveralBlocksIsReplaced(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	t.Parallel()
	h := startHub(t)
	a := h.site("a").start()
	for range 20 {
		get(a.appender.Append(t.Context(), &record.Record{Observation: &record.Object{
			Ref: record.Ref{Kind: record.KindStorageClass, Name: "filler"},
			UID: strings.Repeat("x", 1<<20), StorageClass: &record.StorageClass{},
		}}))(t)
	}
	h.awaitCopy(a)
	h.Close()
	blocks := h.Folder.path("bus", "jetstream", h.id.account(siteAccount("a")).public, "streams", "OPSLOG_a", "msgs")
	content := get(os.ReadFile(filepath.Join(blocks, "1.blk")))(t)
	content[len(content)/2] ^= 1
	must(t, errors.Join(os.WriteFile(filepath.Join(blocks, "1.blk"), content, 0o600), os.Remove(filepath.Join(blocks, "index.db"))))
	h.start()
	h.awaitCopy(a.observe("after the damage", 3))
	sandbox.Eventually(t, "a new mirror", func() error {
		_, err := h.find("a").js.Stream(t.Context(), "OPSLOG_a")
		return err
	})
	h.awaitCopy(a.observe("through the new mirror", 3))
}
