package e2e

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	trail "github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

func entries(e *harness.Env, args ...string) []trail.Item {
	e.T.Helper()
	var page trail.PageJSON
	e.Must(json.Unmarshal([]byte(e.Opslog(append([]string{"audit", "-o", "json"}, args...)...)), &page))
	equal(e.T, "entries beside the items and the changes", len(page.Entries), len(page.Items)+len(page.Changes))
	return page.Entries
}

// awaitEntries waits until the filters select that many, and returns them in the order in which they happened.
func awaitEntries(e *harness.Env, count int, args ...string) (found []trail.Item) {
	e.T.Helper()
	e.Eventually(fmt.Sprint(count, " audit entries for ", args), func() error {
		if found = entries(e, args...); len(found) != count {
			return fmt.Errorf("%+v", found)
		}
		return nil
	})
	slices.Reverse(found)
	return found
}

func csvRows(e *harness.Env, args ...string) (rows []map[string]string) {
	e.T.Helper()
	table, err := csv.NewReader(strings.NewReader(e.Opslog(append([]string{"audit", "-o", "csv"}, args...)...))).ReadAll()
	e.Must(err)
	for _, cells := range table[1:] {
		row := map[string]string{}
		for i, cell := range cells {
			row[table[0][i]] = cell
		}
		rows = append(rows, row)
	}
	return rows
}

// A person runs kubectl as a user of their own.
type person struct {
	*harness.Env
	account sandbox.User
}

func newPerson(e *harness.Env, name string) person {
	account, err := e.AddUser(name, "system:masters")
	e.Must(err)
	return person{e, account}
}

func (p person) try(args ...string) harness.Result {
	return p.Run(nil, p.Sandbox.Kubectl, append([]string{"--kubeconfig", p.account.Kubeconfig, "-n", p.Namespace}, args...)...)
}

func (p person) do(args ...string) {
	p.T.Helper()
	if r := p.try(args...); r.Status != 0 {
		p.T.Fatalf("kubectl %v: %+v", args, r)
	}
}

func (p person) apply(manifest string, flags ...string) {
	p.T.Helper()
	path := filepath.Join(p.T.TempDir(), "manifest.yaml")
	p.Must(os.WriteFile(path, []byte("---\n"+manifest), 0o600))
	p.do(append([]string{"apply", "-f", path}, flags...)...)
}

func (p person) evict(pod string, dryRun ...string) error {
	eviction := &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: pod}, DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun},
	}
	return kubernetes.NewForConfigOrDie(p.account.Config).PolicyV1().Evictions(p.Namespace).Evict(p.T.Context(), eviction)
}

func TestToEvictAPodThatIsGoingTakesNoBlame(t *testing.T) {
	e, db := harness.Serial(t), harness.MySQL
	e.Create(db)
	e.StartWebhook()
	alice, bob, pod := newPerson(e, "alice"), newPerson(e, "bob"), db.Pod(0)
	old := e.PodUIDs(db)[pod]
	e.Kubectl("patch", "pod", pod, "-p", `{"metadata": {"finalizers": ["example.com/hold"]}}`)
	e.Must(alice.evict(pod))
	awaitEntries(e, 1, "--type", "PodEvicted")
	e.Must(bob.evict(pod))
	e.Kubectl("patch", "pod", pod, "--type", "merge", "-p", `{"metadata": {"finalizers": null}}`)
	e.AwaitReplaced(pod, old)
	e.AwaitRunning(db)

	e.Must(alice.evict(pod))
	for _, eviction := range awaitEntries(e, 2, "--type", "PodEvicted") {
		equal(t, "who evicted", eviction.Who(), "alice")
	}
}

func TestDeletionsHaveAnAuthor(t *testing.T) {
	e, db := harness.Serial(t), harness.Etcd
	e.Create(db)
	e.StartWebhook()
	alice, bob := newPerson(e, "alice"), newPerson(e, "bob")
	only := func(kind string) trail.Item { return awaitEntries(e, 1, "--type", kind)[0] }
	replaced := func(pod string, remove func()) {
		old := e.PodUIDs(db)[pod]
		remove()
		e.AwaitReplaced(pod, old)
		e.AwaitRunning(db)
	}

	// Neither a dry run nor a request that admission refuses counts against alice.
	alice.do("delete", "pod", db.Pod(0), "--dry-run=server")
	replaced(db.Pod(0), func() { bob.do("delete", "pod", db.Pod(0), "--wait=false") })
	pod := only("PodDeleted")
	equal(t, "the deleted pod", fmt.Sprint(pod.Name, " ", pod.Who(), " ", pod.Follows), db.Pod(0)+" bob <nil>")
	mentions(t, strings.Join(pod.What(), "\n"), "node was ", "role was ")
	mentions(t, e.Opslog("report", "cluster/"+db.Cluster, "--since", "1h"), "bob")
	// No disruption controller runs here.
	budget := strings.TrimSpace(e.Kubectl("get", "pdb", "-o", "name"))
	e.Kubectl("patch", budget, "--subresource", "status", "--type", "merge", "-p", fmt.Sprintf(
		`{"status": {"observedGeneration": %s, "disruptionsAllowed": 1, "currentHealthy": 3, "desiredHealthy": 2, "expectedPods": 3}}`,
		e.Kubectl("get", budget, "-o", "jsonpath={.metadata.generation}")))
	e.Must(bob.evict(db.Pod(1), metav1.DryRunAll))
	replaced(db.Pod(1), func() { e.Must(alice.evict(db.Pod(1))) })
	equal(t, "who evicted", only("PodEvicted").Who(), "alice")

	alice.apply(`{apiVersion: operations.kubeblocks.io/v1alpha1, kind: OpsRequest, metadata: {name: roll},
  spec: {clusterName: meta, type: Restart, restart: [{componentName: etcd}]}}`)
	e.AwaitSucceed("roll", "3/3")
	for _, pod := range awaitEntries(e, 3, "--type", "PodReplaced") {
		equal(t, "why "+pod.Name+" went", pod.Notes(), []string{"for op roll"})
	}
	equal(t, "what followed the op", only("Restart").Notes(), []string{"followed by 3 PodReplaced"})
	if table := e.Opslog("audit"); strings.Contains(table, "for op roll") {
		t.Errorf("a controller's pods are listed unasked:\n%s", table)
	}
	bob.do("delete", "ops", "roll")
	op := only("OpDeleted")
	equal(t, "who deleted the op", op.Who(), "bob")
	mentions(t, strings.Join(op.What(), "\n"), "type was Restart")

	bob.apply(`{apiVersion: v1, kind: PersistentVolumeClaim,
  metadata: {name: spare, finalizers: [example.com/hold], labels: {app.kubernetes.io/managed-by: kubeblocks, app.kubernetes.io/instance: meta}},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	bob.do("label", "pvc", "spare", "app.kubernetes.io/managed-by-")
	equal(t, "what left the watch", only("Unlabelled").Name, "PersistentVolumeClaim/spare")

	bob.do("patch", "cluster", db.Cluster, "--type", "merge", "-p", `{"spec": {"terminationPolicy": "DoNotTerminate"}}`)
	policy, err := os.ReadFile("../../deploy/admission/deletion.yaml")
	e.Must(err)
	e.KubectlWith(string(policy), "apply", "-f", "-")
	t.Cleanup(func() { e.KubectlWith(string(policy), "delete", "-f", "-") })
	e.Eventually("the policy to hold", func() error {
		if r := alice.try("delete", "cluster", db.Cluster, "--dry-run=server"); r.Status == 0 {
			return errors.New(r.Output())
		}
		return nil
	})
	mentions(t, alice.try("delete", "cluster", db.Cluster).Stderr, "DoNotTerminate")
	bob.do("patch", "cluster", db.Cluster, "--type", "merge", "-p", `{"spec": {"terminationPolicy": "Delete"}}`)
	bob.do("annotate", "cluster", db.Cluster, "opslog.io/change-ref=CHG-9")
	bob.do("delete", "cluster", db.Cluster)
	cluster := only("ClusterDeleted")
	equal(t, "who deleted the Cluster", fmt.Sprint(cluster.Who(), " ", cluster.ChangeRef), "bob CHG-9")
	mentions(t, strings.Join(cluster.What(), "\n"), "componentSpecs[etcd].replicas was 3", "terminationPolicy was Delete")
	for _, claim := range awaitEntries(e, 3, "--type", "ClaimDeleted") {
		if claim.Follows == nil || claim.Follows.Seq != cluster.Seq || claim.Follows.Actor != "bob" || !claim.Verified {
			t.Errorf("a claim is not linked to the Cluster's deletion: %+v", claim)
		}
		mentions(t, strings.Join(claim.What(), "\n"), "size was 20Gi")
	}
	equal(t, "alice's entries: her eviction and her op", len(entries(e, "--actor", "alice")), 2)
	t.Log("\n" + e.Opslog("audit"))
}

func TestAStandbyPassesOnWhoDeletes(t *testing.T) {
	t.Parallel()
	e, dir := harness.Private(t, sandbox.Options{Definitions: true}), t.TempDir()
	shared := append(busFlags(e, true, 8<<20), "--mode", "observe")
	flags := e.StartWebhook(shared...)
	flags[1] = "127.0.0.1:0"
	keys := []string{"--signing-key", filepath.Join(e.Data, "signing.key"), "--digest-key", filepath.Join(e.Data, "digest.key")}
	standby := runObserver(e, dir, slices.Concat(shared, flags, keys)...)
	certificate, err := os.ReadFile(filepath.Join(flags[3], "tls.crt"))
	e.Must(err)
	// The stamps of one engine look like the other's, so the first must be seen to be gone.
	e.Kubectl("delete", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "--all")
	e.AwaitNoWebhook()
	e.CallWebhookAt(harness.WebhookAddress(standby.Log()), certificate)

	alice := newPerson(e, "alice")
	alice.apply(openCluster)
	awaitEntries(e, 1, "--type", "ClusterCreated")
	alice.do("delete", "cluster", "shop")
	equal(t, "who deleted", awaitEntries(e, 1, "--type", "ClusterDeleted")[0].Who(), "alice")
}

// TestAuditBesideAController plays KubeBlocks' part, under the name that its user agent gives it.
func TestAuditBesideAController(t *testing.T) {
	t.Parallel()
	e := harness.Private(t, sandbox.Options{Definitions: true})
	e.StartEngine("--mode", "observe")
	t.Run("kinds that are not read", func(t *testing.T) { unreadKinds(e.With(t)) })
	for _, kind := range []record.Kind{record.KindParameter, record.KindBackup} {
		gvr, _ := kinds.Resource(kind)
		e.Put(strings.NewReplacer("PLURAL", gvr.Resource, "GROUP", gvr.Group, "KIND", string(kind),
			"name: v1,", "name: "+gvr.Version+", subresources: {status: {}},").Replace(workloadCRD))
	}
	e.StopEngine()
	e.StartEngine("--mode", "observe")
	t.Run("writers without the webhook", func(t *testing.T) { writers(e.Sub(t), false) })
	t.Run("while the engine is down", func(t *testing.T) { whileDown(e.Sub(t)) })
	e.StartWebhook("--mode", "observe")
	t.Run("writers with the webhook", func(t *testing.T) { writers(e.Sub(t), true) })
	t.Run("tasks", func(t *testing.T) { tasks(e.Sub(t)) })
	t.Run("definitions", func(t *testing.T) { definitionEdits(e.Sub(t)) })
}

const (
	controllerManager = "--field-manager=KubeBlocks unknown (linux"
	openCluster       = `{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, metadata: {name: shop},
  spec: {terminationPolicy: Delete, services: [{name: extra}], componentSpecs: [{name: db, componentDef: etcd, replicas: 1}]}}`
)

func unreadKinds(e *harness.Env) {
	mentions(e.T, e.Opslog("audit"), "to now: these kinds could not be read, or were absent: Parameter, Backup")
	mentions(e.T, e.Opslog("audit", "-o", "json"), `"KindsUnread"`)
	equal(e.T, "the CSV's first row", csvRows(e)[0]["type"], "KindsUnread")
}

// writers has its writes fall in the same second where the machine is fast enough. The tests of store/fields force that.
func writers(e *harness.Env, webhook bool) {
	alice, bob, manager := newPerson(e, "alice"), newPerson(e, "bob"), newPerson(e, "manager")
	patch := func(p person, patch string, flags ...string) {
		p.do(append([]string{"patch", "cluster", "shop", "--type", "json", "-p", "[" + patch + "]"}, flags...)...)
	}
	alice.apply(openCluster)
	patch(manager, `{"op": "add", "path": "/spec/componentSpecs/0/serviceVersion", "value": "3.5.21"}`, controllerManager)
	patch(bob, `{"op": "remove", "path": "/spec/services"}`)
	patch(alice, `{"op": "replace", "path": "/spec/componentSpecs/0/replicas", "value": 3}`, "--field-manager=argocd")
	patch(bob, `{"op": "remove", "path": "/spec/componentSpecs/0/serviceVersion"}`)
	want := []string{"ClusterCreated (unverified) kubectl-client-side-apply", "ClusterDefaulted (unverified) KubeBlocks",
		"ClusterEdited (unknown)", "ClusterEdited (unverified) argocd", "ClusterEdited (unverified) kubectl-patch"}
	if webhook {
		want = []string{"ClusterCreated alice", "ClusterDefaulted manager", "ClusterEdited bob", "ClusterEdited alice", "ClusterEdited bob"}
	}
	var got []string
	for _, item := range awaitEntries(e, len(want)) {
		got = append(got, item.Kind+" "+item.Who())
	}
	equal(e.T, "the writers", got, want)
	if story := e.Opslog("timeline", "cluster/shop"); !strings.Contains(story, "(generation 3)") || strings.Contains(story, "3) by") {
		e.T.Errorf("the timeline names a writer for the removal:\n%s", story)
	}
}

func whileDown(e *harness.Env) {
	alice := newPerson(e, "alice")
	alice.apply(openCluster)
	alice.apply(strings.Replace(openCluster, "shop", "other", 1))
	awaitEntries(e, 2)
	e.StopEngine()
	stopped := time.Now()
	alice.do("delete", "cluster", "shop")
	alice.apply(strings.Replace(openCluster, "replicas: 1", "replicas: 5", 1))
	for _, edit := range []string{`{"spec": {"terminationPolicy": "WipeOut"}}`, `{"spec": {"services": null}}`} {
		alice.do("patch", "cluster", "other", "--type", "merge", "-p", edit)
	}
	nextSecond(e)
	e.StartEngine("--mode", "observe")

	shop := awaitEntries(e, 3, "--cluster", "shop")
	equal(e.T, "the order", []string{shop[0].Kind, shop[1].Kind, shop[2].Kind}, []string{"ClusterCreated", "ClusterDeleted", "ClusterCreated"})
	mentions(e.T, strings.Join(shop[1].What(), "\n"), "replicas was 1")
	edit := awaitEntries(e, 1, "--type", "ClusterEdited")[0]
	equal(e.T, "the two edits", fmt.Sprint(edit.Who(), edit.Skipped), "(unknown)1")
	for _, item := range []trail.Item{shop[1], edit} {
		if item.NotBefore.IsZero() || item.NotBefore.After(stopped) {
			e.T.Errorf("the engine stopped at %s, and this is not dated by a bound: %+v", stopped, item)
		}
	}
	equal(e.T, "the bound of a creation, which Kubernetes dates", shop[2].NotBefore, time.Time{})
	mentions(e.T, e.Opslog("audit", "--type", "ClusterDeleted"), "<=20", "it happened between")
	if rows := csvRows(e, "--type", "ClusterDeleted"); rows[len(rows)-1]["not_before"] == "" {
		e.T.Errorf("the CSV has no bound: %v", rows)
	}
	alice.do("patch", "cluster", "other", "--type", "merge", "-p", `{"spec": {"terminationPolicy": "Delete"}}`)
	equal(e.T, "the bound of a watched edit", awaitEntries(e, 2, "--type", "ClusterEdited")[1].NotBefore, time.Time{})
}

func tasks(e *harness.Env) {
	alice, bob := newPerson(e, "alice"), newPerson(e, "bob")
	alice.apply(openCluster)
	awaitEntries(e, 1)
	parameter := func(metadata, values string) string {
		return fmt.Sprintf(`{apiVersion: parameters.kubeblocks.io/v1alpha1, kind: Parameter, metadata: {%s},
  spec: {clusterName: shop, componentParameters: [{componentName: db, parameters: {%s}}]}}`, metadata, values)
	}
	finish := func(name, phase string, count int) {
		e.SetStatus(stock, record.KindParameter, name, "{phase: "+phase+"}")
		awaitEntries(e, count, "--type", "ParameterCreated", "--phase", "Succeed,Failed")
	}
	alice.apply(parameter("name: first", `max_connections: "100", report_password: hunter2-first, greeting: hunter2-text`))
	finish("first", "Finished", 1)
	bob.apply(parameter("name: typo", `max_connections: "9"`))
	finish("typo", "MergeFailed", 2)
	bob.apply(`{apiVersion: operations.kubeblocks.io/v1alpha1, kind: OpsRequest, metadata: {name: tune}, spec: {clusterName: shop,
  type: Reconfiguring, reconfigures: [{componentName: db, parameters: [{key: max_connections, value: "500"}]}]}}`)
	const ofOp = "labels: {operations.kubeblocks.io/ops-name: tune}, name: "
	// The label does not hide a Parameter that does something else.
	alice.apply(parameter(ofOp+"stowaway", `read_only: "on"`), controllerManager)
	awaitEntries(e, 3, "--where", `item.kind == "ParameterCreated"`)
	alice.apply(parameter(ofOp+"tune", `max_connections: "500"`), controllerManager,
		"--as", "system:serviceaccount:kb-system:kubeblocks", "--as-group", "system:masters")
	finish("tune", "Finished", 3)
	alice.apply(`{apiVersion: dataprotection.kubeblocks.io/v1alpha1, kind: Backup, metadata: {name: monday},
  spec: {backupPolicyName: policy, backupMethod: dump, parameters: [{name: password, value: hunter2-backup}]}}`)
	e.Kubectl("label", "backup", "monday", "app.kubernetes.io/instance=shop")
	bob.do("delete", "backup", "monday")

	got := map[string]string{}
	for _, item := range awaitEntries(e, 7, "--cluster", "shop")[1:] {
		got[item.Type+" "+item.Name] = item.Who() + ": " + strings.Join(item.What(), ", ")
	}
	want := map[string]string{
		"ParameterCreated first": "alice: parameters[db].greeting: (new secret), parameters[db].max_connections: 100, " +
			"parameters[db].report_password: (new secret)",
		"ParameterCreated typo":     "bob: parameters[db].max_connections: 100 → 9",
		"ParameterCreated stowaway": "alice: parameters[db].read_only: on",
		"Reconfiguring tune":        "bob: parameters[db].max_connections: 100 → 500",
		"BackupCreated monday":      "alice: backupMethod: dump, backupPolicyName: policy, parameters[password].value: (new secret)",
		"BackupDeleted monday":      "bob: backupMethod was dump, backupPolicyName was policy, parameters[password].value was (secret)",
	}
	if !maps.Equal(got, want) {
		e.T.Errorf("got  %q\nwant %q", got, want)
	}
	bundle := filepath.Join(e.T.TempDir(), "bundle")
	e.Opslog("export", "--to", bundle)
	equal(e.T, "the bundle's entries", entries(e, "--from", bundle), entries(e))
	text, err := os.ReadFile(bundle)
	if e.Must(err); strings.Contains(string(text), "hunter2") {
		e.T.Error("a secret is in the log")
	}

	// A bundle of a later time tells of older tasks what the whole log does.
	backup := func(name string) {
		alice.apply(`{apiVersion: dataprotection.kubeblocks.io/v1alpha1, kind: Backup, metadata: {name: ` + name + `}, spec: {backupMethod: dump}}`)
	}
	backup("old")
	alice.do("patch", "backup", "old", "--type", "merge", "-p", `{"spec": {"retentionPeriod": "1d"}}`)
	equal(e.T, "the Backup's edit", awaitEntries(e, 1, "--type", "BackupEdited")[0].What(), []string{"retentionPeriod: 1d"})
	alice.apply(strings.Replace(openCluster, "replicas: 1", "replicas: 2", 1))
	awaitEntries(e, 1, "--type", "ClusterEdited")
	since := nextSecond(e).Format(time.RFC3339)
	bob.apply(parameter("name: later", `max_connections: "700", read_only: "off"`))
	finish("later", "Finished", 4)
	bob.apply(parameter("name: later", `max_connections: "700"`))
	mentions(e.T, strings.Join(awaitEntries(e, 1, "--type", "ParameterEdited")[0].What(), "\n"), "parameters[db].read_only: off →")
	bob.do("delete", "parameter/first", "backup/old")
	backup("lost")
	e.SetStatus(stock, record.KindBackup, "lost", "{phase: Failed}")
	awaitEntries(e, 1, "--type", "BackupCreated", "--phase", "Failed")
	live := awaitEntries(e, 4, "--since", since)
	mentions(e.T, strings.Join(live[0].What(), "\n"), "max_connections: 500 → 700")
	for _, scope := range []string{"--namespace=" + e.Namespace, "-A"} {
		bundle := filepath.Join(e.T.TempDir(), "bundle")
		e.Opslog("export", scope, "--since", since, "--to", bundle)
		equal(e.T, "the entries in a bundle of "+scope, awaitEntries(e, 4, "--from", bundle), live)
	}
}

// nextSecond waits for it, since Kubernetes' times count whole seconds.
func nextSecond(e *harness.Env) time.Time {
	next := time.Now().Truncate(time.Second).Add(time.Second)
	e.Eventually("the next second", func() error {
		if time.Now().Before(next) {
			return errors.New("it is the same")
		}
		return nil
	})
	return next
}

func definitionEdits(e *harness.Env) {
	alice, bob := newPerson(e, "alice"), newPerson(e, "bob")
	const name = "etcd-3-1.0.0-alpha.0"
	alice.do("patch", "componentdefinition", name, "--type", "merge", "-p", `{"spec": {"description": "new"}}`)
	bob.do("annotate", "componentdefinition", name, "opslog.io/template.scripts.start.sh=exit 1")
	alice.do("annotate", "componentdefinition", name, "note=no change")
	bob.do("delete", "componentdefinition", name)
	found := awaitEntries(e, 3, "-A", "--type", "DefinitionEdited,DefinitionDeleted")
	equal(e.T, "who edited and deleted", []string{found[0].Who(), found[1].Who(), found[2].Who()}, []string{"alice", "bob", "bob"})
	equal(e.T, "the edit of a script", found[1].What(), []string{"opslog.io/template.scripts.start.sh: exit 1"})
}
