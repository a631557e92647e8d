package e2e

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

// The other tests read the shared log's files, so this one has its own.
func TestOldOpOutlivesArchivingAndARestore(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	t.Parallel()
	e, db := harness.Private(t, sandbox.Options{Audit: true, Definitions: true}), harness.Etcd
	dir := t.TempDir()
	file := func(name string) string { return filepath.Join(dir, name) }
	e.StartEngine()
	e.Create(db)
	op := e.AwaitSucceed(e.Submit("vscale", db, "--cpu", "200m", "--memory", "1Gi"), "3/3").Name
	e.Settle()
	askTimeline := []string{"timeline", op, "-o", "json", "--now", time.Now().Format(time.RFC3339Nano)}
	timeline, decisions := e.Opslog(askTimeline...), e.Replay(op, "-n", e.Namespace)
	e.Must(os.WriteFile(file("key"), []byte(e.TryOpslog("keys", "public", filepath.Join(e.Data, "signing.key")).Stdout), 0o600))
	exits(e, 0, "Verified log", "verify", "--key", file("key"), "--save", file("checkpoint"))
	reachable := func() {
		t.Helper()
		equal(t, "timeline", e.Opslog(askTimeline...), timeline)
		equal(t, "decisions replayed", e.Replay(op, "-n", e.Namespace), decisions)
		equal(t, "phase in the audit", awaitEntry(e, "--type", "VerticalScaling").Phase, "Succeed")
		exits(e, 0, "grew from", "verify", "--key", file("key"), "--checkpoint", file("checkpoint"))
		e.Opslog("export", op, "--to", file("bundle"))
		exits(e, 0, "Verified a bundle", "verify", "--key", file("key"), "--from", file("bundle"))
	}

	exits(e, 0, "Trimmed 0 records", "archive", "--data", e.Data)
	exits(e, 0, "Sealed records 1 to ", "archive", "--data", e.Data, "--before", "0s")
	segments := filepath.Join(e.Data, "archive", "default")
	exits(e, 0, "Verified records 1 to ", "archive", "verify", "--key", file("key"), segments)
	reachable()

	t.Log("without views, and then without the archive too")
	e.StopEngine()
	e.Must(os.RemoveAll(viewsFolder(e)))
	e.Must(os.Rename(segments, file("moved")))
	exits(e, 1, "no longer in the stream", "verify", "--data", e.Data)
	exits(e, 2, "its archive is elsewhere", "rebuild", "--data", e.Data)
	e.Must(os.Rename(file("moved"), segments))
	e.StartEngine()
	reachable()

	t.Log("from a backup that is older than an op")
	exits(e, 0, "Saved log", "backup", "--data", e.Data, "--to", file("backup.zip"))
	later := e.AwaitSucceed(e.Submit("restart", db), "3/3").Name
	e.AwaitRunning(db)
	e.KillEngine()
	mark, generation := e.Node.Mark(), e.Cluster(db).Generation
	e.Data = file("restored")
	exits(e, 0, "Restored log", "restore", "--from", file("backup.zip"), "--data", e.Data)
	e.StartEngine()
	e.Settle()
	reachable()
	e.AwaitSucceed(later, "3/3")
	equal(t, "edits after the restore", e.Cluster(db).Generation-generation, 0)
	equal(t, "pods touched after the restore", e.Journal(mark).Kind(node.PodDeleted, node.PodResized).String(), "")
}
