package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/link"
	"github.com/opslog/opslog/test/sandbox"
)

func TestAnswersAreOfThisClusterAndOfNow(t *testing.T) {
	other := harness.Parallel(t)
	e, db := harness.Private(t, sandbox.Options{Definitions: true}), harness.MySQL
	e.StartEngineIn("standalone")
	e.Create(db)
	e.Put(`{apiVersion: operations.kubeblocks.io/v1alpha1, kind: OpsRequest, metadata: {name: stuck},
		spec: {clusterName: orders, type: VerticalScaling, verticalScaling: [{componentName: mysql, limits: {cpu: "999"}}]}}`)
	e.AwaitWait("stuck", "Unschedulable", "")

	t.Run("another cluster", func(t *testing.T) { askOfAnotherCluster(e.With(t), other.Kubeconfig) })
	t.Run("a frozen API server", func(t *testing.T) { freeze(e.With(t)) })
}

func askOfAnotherCluster(e *harness.Env, kubeconfig string) {
	for _, command := range [][]string{{"timeline", "stuck"}, {"audit"}, {"replay"}, {"verify"}, {"why", "--server", e.Engine.URL}} {
		refused(e.T, e.TryOpslog(append(command, "-A", "--kubeconfig", kubeconfig)...), "another Kubernetes cluster")
	}
	r := e.TryOpslog("why", "-n", e.Namespace, "--kubeconfig", kubeconfig)
	if r.Status != 0 || !strings.Contains(r.Stdout, "Nothing waits") || !strings.Contains(r.Stderr, "The engine was not asked") {
		e.T.Errorf("why should read the cluster that was named: %+v", r)
	}

	// The same cluster is known by any address.
	address := strings.Trim(strings.TrimPrefix(e.Config.Host, "https://"), "/")
	text, err := os.ReadFile(e.Kubeconfig)
	e.Must(err)
	tunnel := filepath.Join(e.T.TempDir(), "kubeconfig")
	e.Must(os.WriteFile(tunnel, []byte(strings.ReplaceAll(string(text), address, link.New(e.T, address).Address)), 0o600))
	mentions(e.T, e.Opslog("timeline", "stuck", "--kubeconfig", tunnel), "Unschedulable")
}

func freeze(e *harness.Env) {
	ready := func() error { return e.Engine.Get(e.T.Context(), "/readyz", nil) }
	e.Must(e.SignalAPIServer(syscall.SIGSTOP))
	defer func() { e.Must(e.SignalAPIServer(syscall.SIGCONT)) }()
	e.Eventually("/readyz to name the API server", func() error {
		if err := ready(); err == nil || !strings.Contains(err.Error(), "the API server has not answered") {
			return errors.Join(errors.New("it does not"), err)
		}
		return nil
	})
	waits, err := e.Why("stuck")
	e.Must(err)
	if len(waits) != 1 || waits[0].Reason != "EngineNotReady" || !strings.Contains(waits[0].Detail, "API server") {
		e.T.Errorf("why should blame the API server alone: %+v", waits)
	}
	mentions(e.T, e.Opslog("why", "stuck", "--kubeconfig", e.Kubeconfig), "the API server has not answered")

	e.Must(e.SignalAPIServer(syscall.SIGCONT))
	e.Eventually("the engine to be ready again", ready)
	e.AwaitWait("stuck", "Unschedulable", "")
	e.Kubectl("patch", "opsrequest", "stuck", "--type=merge", "-p", `{"spec": {"cancel": true}}`)
	equal(e.T, "the op's end", fmt.Sprint(e.AwaitEnd("stuck").Status.Phase), "Cancelled")
}
