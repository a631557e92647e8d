package e2e

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

type auditItem struct {
	Kind, Type, Name, Actor, Phase, Op, ClaimedChangeRef string
	Verified, Deleted                                    bool
	Changes                                              []struct{ Field, From, To string }
	Reverts, RevertedBy, Commands                        []auditItem
}

type auditPage struct {
	Items, Changes []auditItem
	Unwatched      []struct{ Reason string }
}

func audit(e *harness.Env, args ...string) (page auditPage) {
	e.T.Helper()
	e.Must(json.Unmarshal([]byte(e.Opslog(append([]string{"audit", "-o", "json"}, args...)...)), &page))
	return page
}

// awaitEntry waits for the one entry that the filters select.
func awaitEntry(e *harness.Env, args ...string) (item auditItem) {
	e.T.Helper()
	e.Eventually(fmt.Sprint("one audit entry for ", args), func() error {
		page := audit(e, args...)
		if all := append(page.Items, page.Changes...); len(all) == 1 {
			item = all[0]
			return nil
		}
		return fmt.Errorf("%+v", page)
	})
	return item
}

func (i auditItem) who() string { return fmt.Sprint(i.Actor, " ", i.Verified) }

func exits(e *harness.Env, status int, says string, args ...string) {
	e.T.Helper()
	if r := e.TryOpslog(args...); r.Status != status || !strings.Contains(r.Output(), says) {
		e.T.Errorf("opslog %v: want status %d and %q, got %+v", args, status, says, r)
	}
}

func TestAuditNamesEachUser(t *testing.T) {
	e, db := harness.Serial(t), harness.Etcd
	e.Create(db)
	e.StartWebhook()
	users := map[string]sandbox.User{}
	for _, name := range []string{"alice", "bob"} {
		var err error
		users[name], err = e.AddUser(name, "system:masters")
		e.Must(err)
	}
	as := func(user string, args ...string) harness.Result {
		return e.Run(nil, e.Sandbox.Kubectl, append([]string{"--kubeconfig", users[user].Kubeconfig, "-n", e.Namespace}, args...)...)
	}
	do := func(user string, args ...string) string {
		t.Helper()
		r := as(user, args...)
		if r.Status != 0 {
			t.Fatalf("%s: kubectl %v: %+v", user, args, r)
		}
		return r.Stdout
	}
	manifest := func(metadata, spec string) string {
		path := filepath.Join(t.TempDir(), "op.yaml")
		e.Must(os.WriteFile(path, fmt.Appendf(nil, "{apiVersion: operations.kubeblocks.io/v1alpha1, kind: OpsRequest, metadata: {%s}, spec: {clusterName: %s, %s}}", metadata, db.Cluster, spec), 0o600))
		return path
	}
	restart := "type: Restart, restart: [{componentName: " + db.Component + "}]"
	forged := manifest("name: forged, annotations: {opslog.io/submitted-by: alice}", restart)

	do("alice", "apply", "-f", manifest("name: grow, annotations: {opslog.io/change-ref: CHG-1}",
		"type: HorizontalScaling, horizontalScaling: [{componentName: "+db.Component+", scaleOut: {replicaChanges: 1}}]"))
	e.AwaitSucceed("grow", "1/1")
	e.AwaitSucceed(do("bob", "create", "-o", "jsonpath={.metadata.name}", "-f", manifest("generateName: restart-", restart)), "4/4")
	if r := as("bob", "create", "-f", forged); r.Status == 0 || !strings.Contains(r.Stderr, "is forged") {
		t.Errorf("the webhook let a forged stamp in: %+v", r)
	}
	grow := awaitEntry(e, "--actor", "alice")
	equal(t, "alice's op", fmt.Sprint(grow.who(), grow.Name, grow.Phase, grow.ClaimedChangeRef, grow.Changes), "alice truegrowSucceedCHG-1[{componentSpecs[etcd].replicas 3 4}]")
	equal(t, "who restarted", awaitEntry(e, "--type", "Restart").who(), "bob true")

	// Bob puts back what alice's op did, as a GitOps controller would.
	do("bob", "patch", "cluster", db.Cluster, "--type", "json", "-p", `[{"op":"replace","path":"/spec/componentSpecs/0/replicas","value":3}]`)
	revert := awaitEntry(e, "--type", "ClusterEdited")
	if revert.who() != "bob true" || len(revert.Reverts) != 1 || revert.Reverts[0].Op != "grow" {
		t.Errorf("the direct edit: %+v", revert)
	}
	equal(t, "the op that was reverted", awaitEntry(e, "--where", `item.revertedBy.exists(r, r.actor == "bob")`).Name, "grow")
	equal(t, "the claim", awaitEntry(e, "--type", "ClaimDeleted").Name, "data-"+db.Pod(3))

	// With the engine down, writes go through, and the policy alone refuses a forgery.
	e.StopEngine()
	if r := as("bob", "create", "-f", forged); r.Status == 0 || !strings.Contains(r.Stderr, "ValidatingAdmissionPolicy") {
		t.Errorf("the policy let a forged stamp in: %+v", r)
	}
	do("bob", "create", "-f", manifest("name: unsealed, annotations: {opslog.io/submitted-by: bob}", "type: Stop"))
	e.StartEngine()
	e.AwaitSucceed("unsealed", "3/3")
	do("alice", "delete", "opsrequests,clusters", "--all")
	awaitEntry(e, "--type", "ClusterDeleted")
	equal(t, "who stopped", awaitEntry(e, "--type", "Stop").who(), "kubectl-create false")
	equal(t, "after the deletion", awaitEntry(e, "--actor", "alice", "--where", "item.deleted").Changes, grow.Changes)
	// Another test may have run this engine on some namespaces only.
	gaps := slices.DeleteFunc(audit(e).Unwatched, func(gap struct{ Reason string }) bool { return gap.Reason == "OtherNamespaces" })
	equal(t, "the latest gap", gaps[0].Reason, "EngineDown")
	t.Log("\n" + e.Opslog("audit"))
}

func TestWebhookAnswersOnlyTheAPIServersCertificate(t *testing.T) {
	e, dir := harness.Serial(t), t.TempDir()
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	e.Must(errors.Join(err, os.WriteFile(filepath.Join(dir, "tls.crt"), certificate, 0o600), os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o600)))
	// The administrator's client certificate stands in for the API server's.
	e.Must(os.WriteFile(filepath.Join(dir, "client.crt"), e.Config.CertData, 0o600))
	client, err := tls.X509KeyPair(e.Config.CertData, e.Config.KeyData)
	e.Must(err)
	roots, err := cert.NewPoolFromBytes(certificate)
	e.Must(err)
	e.StopEngine()
	webhook := []string{"--webhook-listen", "127.0.0.1:0", "--webhook-certs", dir}
	exits(e, 2, "--webhook-client-ca", append([]string{"run", "--data", e.Data, "--listen", "127.0.0.1:0", "--kubeconfig", e.Kubeconfig}, webhook...)...)
	e.StartEngine(append(webhook, "--webhook-client-ca", filepath.Join(dir, "client.crt"))...)
	address := harness.WebhookAddress(e.Engine.Log())
	for _, presented := range [][]tls.Certificate{nil, {client}} {
		config := &tls.Config{RootCAs: roots, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &append(presented, tls.Certificate{})[0], nil
		}}
		response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: config}}).Post("https://"+address+"/stamp", "application/json", nil)
		if err == nil {
			e.Must(response.Body.Close())
		}
		equal(t, "answered", err == nil, len(presented) > 0)
	}
}

func TestExportVerifiesAndReplaysOffline(t *testing.T) {
	e, db, dir := harness.Serial(t), harness.Etcd, t.TempDir()
	file := func(name string, content ...byte) string {
		path := filepath.Join(dir, name)
		if content != nil {
			e.Must(os.WriteFile(path, content, 0o600))
		}
		return path
	}
	keys := func(verb, name string) string {
		return file(name, []byte(e.TryOpslog("keys", verb, filepath.Join(e.Data, "signing.key")).Stdout)...)
	}
	e.Create(db)
	oldKey := keys("public", "old.pub")
	exits(e, 0, "Verified log", "verify", "--key", oldKey, "--save", file("first"))
	bothKeys := keys("rotate", "site.pub")
	op := e.AwaitSucceed(e.Submit("vscale", db, "--cpu", "200m", "--memory", "1Gi"), "3/3").Name
	e.Settle()
	exits(e, 1, "signed by none of the keys", "verify", "--key", oldKey)
	exits(e, 0, "grew from", "verify", "--key", bothKeys, "--checkpoint", file("first"), "--save", file("second"))
	var report struct{ Records, Checkpoints uint64 }
	e.Must(e.Engine.Get(t.Context(), "/api/v1/verify", &report))
	if report.Records != e.Head() || report.Checkpoints == 0 {
		t.Errorf("the engine's own report: %+v", report)
	}

	e.Opslog("export", op, "--to", file("op"), "--checkpoint", file("first"))
	e.Opslog("export", "--to", file("namespace"), "--since", "1h")
	exits(e, 0, "the whole site", "export", "-A", "--to", file("site"))
	decisions, listed := e.Replay(op, "-n", e.Namespace), audit(e).Items
	e.StopEngine()
	exits(e, 0, "grew from", "verify", "--key", bothKeys, "--checkpoint", file("second"), "--data", e.Data)
	exits(e, 0, "grew from", "verify", "--key", bothKeys, "--checkpoint", file("first"), "--from", file("op"))
	for _, name := range []string{"op", "namespace", "site"} {
		exits(e, 0, "Verified a bundle", "verify", "--key", bothKeys, "--from", file(name))
		equal(t, name+": decisions", e.Replay(op, "-n", e.Namespace, "--from", file(name)), decisions)
		equal(t, name+": audit", audit(e, "--from", file(name)).Items, listed)
		exits(e, 0, "200m", "timeline", op, "-n", e.Namespace, "--from", file(name))
		exits(e, 0, "3 of 3 serve", "report", op, "-n", e.Namespace, "--from", file(name))
	}
	bundle, err := os.ReadFile(file("op"))
	e.Must(err)
	file("changed", bytes.ReplaceAll(bundle, []byte(`"200m"`), []byte(`"900m"`))...)
	exits(e, 1, "was changed", "verify", "--from", file("changed"))
	exits(e, 1, "was changed", "audit", "--from", file("changed"))
	if fixture := os.Getenv("OPSLOG_WRITE_BUNDLE"); fixture != "" {
		public, err := os.ReadFile(bothKeys)
		e.Must(errors.Join(err, os.WriteFile(fixture+".bundle", bundle, 0o644), os.WriteFile(fixture+".pub", public, 0o644)))
	}

	// The same edit in the bus's own files.
	e.Must(os.CopyFS(file("data"), os.DirFS(e.Data)))
	blocks, err := filepath.Glob(filepath.Join(file("data"), "log/jetstream/*/streams/*/msgs/*.blk"))
	e.Must(err)
	for _, path := range blocks {
		block, err := os.ReadFile(path)
		e.Must(errors.Join(err, os.WriteFile(path, bytes.ReplaceAll(block, []byte(`"200m"`), []byte(`"900m"`)), 0o600)))
	}
	exits(e, 1, "record ", "verify", "--key", bothKeys, "--checkpoint", file("second"), "--data", file("data"))
}
