package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	opsv1alpha1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

func TestAnEngineAndItsHubTellSomeone(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	t.Parallel()
	e := harness.Private(t, sandbox.Options{Definitions: true})
	atSite, atHub := e.NewReceiver(), e.NewReceiver()
	hanging := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // Only then does the server notice that the client has left.
		<-r.Context().Done()
	}))
	t.Cleanup(hanging.Close)
	urls := filepath.Join(t.TempDir(), "urls")
	e.Must(os.WriteFile(urls, []byte(atSite.URL+"\nslack+"+hanging.URL+"/"+harness.ReceiverSecret), 0o600))
	hub, err := e.StartHub(t.Context(), sandbox.HubOptions{Binary: harness.Binary(t),
		Args: []string{"--notify", atHub.URL, "--page-url", "https://hub.example/", "--metrics-listen", "127.0.0.1:0"}})
	e.Must(err)
	t.Cleanup(func() { hub.Kill() })
	link, err := hub.Enrol(t.Context(), "eu")
	e.Must(err)
	notifying := append([]string{"--notify-file", urls, "--metrics-listen", "127.0.0.1:0"}, link...)
	fail := func(name string) *opsv1alpha1.OpsRequest {
		return e.AwaitOp(e.Request(name, "meta", "type: Restart, restart: [{componentName: typo}]"), opsv1alpha1.OpsFailed)
	}

	e.StartEngine(link...)
	e.Create(harness.Etcd)
	e.Eventually("the hub to catch up", func() error { return hub.CheckCaughtUp(t.Context(), e.Engine) })
	fail("before")
	failedAtHub := "op-failed meta before ValidateFailed"
	atHub.Await(failedAtHub)
	e.StopEngine()
	e.StartEngine(notifying...)

	e.Kubectl("annotate", "cluster", "meta", "opslog.io/needs-person-after=CrashLoop=1s")
	cure := e.Fault(node.Fault{Kind: node.CrashLoop, Name: harness.Etcd.Pod(2)})
	const crash = "needs-person meta CrashLoop"
	told := atSite.Await(crash)[0].Data
	if told.Site != "eu" || told.Link != e.Engine.URL+"/#/cluster/"+e.Namespace+"/meta" || !strings.Contains(told.Cause, harness.Etcd.Pod(2)) {
		t.Errorf("the engine posted %+v", told)
	}
	toldByHub := atHub.Await(failedAtHub, crash)[1].Data
	for process, command := range map[*sandbox.Engine]string{e.Engine: told.Command, hub.Engine: toldByHub.Command} {
		answer := e.TryOpslog(append(strings.Fields(command)[1:], "--server", process.URL)...)
		if !strings.Contains(answer.Stdout, "NEEDS A PERSON") {
			t.Errorf("%s says:\n%s", command, answer.Output())
		}
		e.AwaitMetric(process, `opslog_last_op_failure_timestamp_seconds{site="eu"}`)
		e.AwaitMetric(process, "opslog_volume_free_bytes")
		metrics := e.AwaitMetric(process, `opslog_clusters_needing_person{reason="CrashLoop",site="eu"} 1`)
		if strings.Contains(metrics, "opslog_ops_needing_person") || strings.Contains(metrics+string(process.Log()), harness.ReceiverSecret) {
			t.Errorf("a Cluster counts as an op, or the URL shows:\n%s\n%s", metrics, process.Log())
		}
	}

	e.AwaitNoted(e.Engine, 1)
	e.AwaitNoted(hub.Engine, 2)
	e.KillEngine()
	hub.Kill()
	e.StartEngine(notifying...)
	fail("after")
	const failed = "op-failed meta after ValidateFailed"
	atSite.Await(crash, failed)
	e.Must(hub.Restart(t.Context()))
	atHub.Await(failedAtHub, crash, failed)
	cure()
	atSite.Await(crash, failed, "resolved meta CrashLoop")
	atHub.Await(failedAtHub, crash, failed, "resolved meta CrashLoop")
	e.StopEngine()
}

func TestABadReceiverIsRefusedUnquoted(t *testing.T) {
	e := harness.Parallel(t)
	for _, verb := range []string{"run", "hub"} {
		environment := []string{"OPSLOG_NOTIFY=htps://127.0.0.1/" + harness.ReceiverSecret}
		refusal, help := e.Run(environment, harness.Binary(t), verb, "--data", t.TempDir()), e.Run(environment, harness.Binary(t), verb, "--help")
		if refusal.Status != 2 || !strings.Contains(refusal.Stderr, "OPSLOG_NOTIFY: URL 1") ||
			strings.Contains(refusal.Output()+help.Output(), harness.ReceiverSecret) {
			t.Errorf("%s exits with %d:\n%s%s", verb, refusal.Status, refusal.Output(), help.Output())
		}
	}
}
