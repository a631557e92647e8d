package e2e

import (
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

func logID(e *harness.Env) string {
	e.T.Helper()
	var status struct{ Log string }
	e.Must(e.Engine.Get(e.T.Context(), "/api/v1/status", &status))
	return status.Log
}

// otherLogIsRefused starts an engine on a folder, and checks that it exits and says how to displace a log.
func otherLogIsRefused(e *harness.Env, data, holder string, args ...string) {
	e.T.Helper()
	engine, err := e.Sandbox.StartEngine(e.T.Context(), sandbox.EngineOptions{Binary: harness.Binary(e.T), Data: data, Args: args})
	if err == nil {
		engine.Kill()
		e.T.Fatalf("an engine on %s %v acts beside the log %s", data, args, holder)
	}
	if !regexp.MustCompile(`(?s)exit status 2.*--take-over ` + holder).MatchString(err.Error()) {
		e.T.Fatal(err)
	}
}

func TestOnlyOneLogActs(t *testing.T) {
	t.Parallel()
	e, db := harness.Private(t, sandbox.Options{Audit: true, Definitions: true}), harness.MySQL
	folder := func(name string) string { return filepath.Join(e.Dir, name) }
	e.StartEngineIn("standalone")
	e.Create(db)
	first, firstData, mark := logID(e), e.Data, e.Node.Mark()

	t.Log("beside the first, and while it is down")
	otherLogIsRefused(e, folder("second"), first)
	refused(t, e.TryOpslog("uninstall", "--mode", "standalone"), "still runs")
	exits(e, 0, "Saved log", "backup", "--data", e.Data, "--to", folder("backup.zip"))
	exits(e, 0, "Restored log", "restore", "--from", folder("backup.zip"), "--data", folder("restored"))
	otherLogIsRefused(e, folder("restored"), first)
	e.KillEngine()
	otherLogIsRefused(e, folder("second"), first, "--namespaces", e.Namespace)

	t.Log("the same log goes on, and so does the one that recovers it")
	e.StartEngineIn("standalone")
	if waited := regexp.MustCompile(`waiting (to see|until).*`).Find(e.Engine.Log()); waited != nil {
		t.Errorf("a restart waited: %s", waited)
	}
	e.StopEngine()
	exits(e, 0, "", "recover", "--force", "--data", e.Data)
	e.StartEngineIn("standalone")
	first = logID(e)

	t.Log("taking over")
	displaced := e.Engine
	if testing.Short() {
		e.StopEngine() // Otherwise the new engine has to wait.
	}
	e.Data = folder("second")
	e.StartEngineIn("standalone", "--take-over", first)
	if <-displaced.Exited(); !testing.Short() && displaced.Err() == nil {
		t.Errorf("the displaced engine did not fail:\n%s", displaced.Log())
	}
	otherLogIsRefused(e, firstData, logID(e))
	equal(t, "pods touched", e.Journal(mark).Kind(node.PodDeleted).String(), "")
	e.AwaitSucceed(e.Submit("restart", db), "1/1")

	t.Log("after an uninstall")
	e.StopEngine()
	// An OpsRollout makes its ops so, and the engine may stop before it has seen one.
	e.Put(`{apiVersion: operations.kubeblocks.io/v1alpha1, kind: OpsRequest, metadata: {name: unseen, finalizers: [opslog.io/unseen]},
  spec: {clusterName: orders, type: Start}}`)
	exits(e, 0, "Finalizers taken off", "uninstall", "--mode", "standalone")
	equal(t, "the finalizers of a rollout's op", len(e.Op("unseen").Finalizers), 0)
	e.Data = firstData
	e.StartEngineIn("observe")
	e.StopEngine()
	equal(t, "Leases", e.Kubectl("get", "leases", "-A", "--field-selector", "metadata.name=opslog", "-o", "name"), "")
	writes, err := e.Writes()
	e.Must(err)
	if i := slices.IndexFunc(writes, func(w sandbox.Write) bool { return w.User == "observe" }); i >= 0 {
		t.Errorf("an engine that observes wrote %s", writes[i])
	}
	e.StartEngineIn("standalone")
}
