package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox/node"
)

type opPlan struct {
	Forecast bool
	Steps    []struct{ Verb, Object string }
	Estimate *struct{ Seconds float64 }
}

func parsePlan(e *harness.Env, text string) (p opPlan) {
	e.T.Helper()
	e.Must(json.Unmarshal([]byte(text), &p))
	return p
}

func (p opPlan) steps() (all []string) {
	for _, step := range p.Steps {
		all = append(all, step.Verb+" "+step.Object)
	}
	return all
}

var kindOfResource = map[string]string{"clusters": "Cluster", "pods": "Pod", "persistentvolumeclaims": "PersistentVolumeClaim", "services": "Service",
	"configmaps": "ConfigMap", "secrets": "Secret", "parameters": "Parameter", "backups": "Backup"}

// stepsTaken reads what the engine did from the API server's audit log and from the node, and not from opslog's own log.
func stepsTaken(e *harness.Env, since time.Time) (all []string) {
	type call struct {
		at   time.Time
		text string
	}
	var calls []call
	writes, err := e.Writes()
	e.Must(err)
	for _, w := range writes {
		verb, byEngine := cmp.Or(w.Subresource, w.Verb), w.User == "opslog-engine" || w.User == "operate"
		if w.Resource == "clusters" && verb == "patch" && strings.HasPrefix(string(w.Body), "[") {
			verb = "edit"
		}
		// These follow the pods and serve no op, so a plan leaves them out.
		follows := slices.Contains([]string{"opsrequests", "events", "poddisruptionbudgets"}, w.Resource)
		bookkeeping := verb == "status" || follows || verb == "patch" && (w.Resource == "pods" || w.Resource == "clusters")
		if byEngine && !bookkeeping && !w.OnLease() && w.Namespace == e.Namespace && w.Code < 300 {
			calls = append(calls, call{w.Time, verb + " " + cmp.Or(kindOfResource[w.Resource], w.Resource) + "/" + w.Name})
		}
	}
	for _, entry := range e.Journal(0).Kind(node.ActionCalled) {
		subject := cmp.Or(entry.Parameters["KB_SWITCHOVER_CURRENT_NAME"], entry.Parameters["KB_JOIN_MEMBER_POD_NAME"], entry.Parameters["KB_LEAVE_MEMBER_POD_NAME"], entry.Pod)
		calls = append(calls, call{entry.Time, entry.Action + " Pod/" + subject})
	}
	slices.SortStableFunc(calls, func(a, b call) int { return a.at.Compare(b.at) })
	for _, c := range calls {
		if c.at.After(since) {
			all = append(all, c.text)
		}
	}
	return all
}

func awaitSteps(e *harness.Env, since time.Time, p opPlan) {
	e.T.Helper()
	e.Eventually("the planned steps", func() error {
		if taken := stepsTaken(e, since); len(taken) < len(p.Steps) {
			return fmt.Errorf("planned %q\ntaken   %q", p.steps(), taken)
		}
		return nil
	})
	if taken := stepsTaken(e, since); len(taken) == 0 || !slices.Equal(taken, p.steps()) {
		e.T.Errorf("\nplanned %q\ntaken   %q", p.steps(), taken)
	}
	e.T.Log(strings.Join(p.steps(), ", "))
}

func opFile(e *harness.Env, name, cluster, fields string) string {
	path := filepath.Join(e.T.TempDir(), "op.yaml")
	e.Must(os.WriteFile(path, fmt.Appendf(nil, "apiVersion: %s\nkind: OpsRequest\nmetadata: {name: %s}\nspec: {clusterName: %s, %s}", opsv1.GroupVersion, name, cluster, fields), 0o600))
	return path
}

// requestAsPlanned is Request, and checks that the op takes the steps of its plan.
func requestAsPlanned(e *harness.Env, name, cluster, fields string) string {
	e.T.Helper()
	var p opPlan
	since, file := time.Now(), opFile(e, name, cluster, fields)
	e.Eventually("the engine to have seen what the op needs", func() error {
		r := e.TryOpslog("plan", "-f", file, "-n", e.Namespace, "-o", "json")
		if r.Status != 0 {
			return fmt.Errorf("%+v", r)
		}
		p = parsePlan(e, r.Stdout)
		return nil
	})
	e.Request(name, cluster, fields)
	awaitSteps(e, since, p)
	return name
}

func TestPlanEqualsTheRun(t *testing.T) {
	e, db := harness.Parallel(t), harness.Etcd
	e.Create(db)
	run := func(verb string, flags ...string) opPlan {
		t.Helper()
		args := append([]string{"cluster", verb, db.Cluster, "--plan", "-o", "json"}, flags...)
		if verb != "start" && verb != "stop" && verb != "promote" {
			args = append(args, "--components", db.Component)
		}
		since, generation := time.Now(), e.Cluster(db).Generation
		p := parsePlan(e, e.Opslog(args...))
		equal(t, "edits by the plan", e.Cluster(db).Generation, generation)
		if args = slices.Delete(args, 3, 6); verb != "start" {
			args = append(args, "--auto-approve")
		}
		e.Opslog(append(args, "--wait")...)
		awaitSteps(e, since, p)
		return p
	}
	run("promote", "--candidate", followerOf(e, db))
	run("vscale", "--cpu", "200m", "--memory", "1Gi")
	run("scale-out", "--replicas", "1")
	run("scale-in", "--replicas", "1")
	run("volume-expand", "--volume-claim-templates", "data", "--storage", "40Gi")
	run("upgrade", "--service-version", "3.6.4")
	run("expose", "--type", "intranet", "--sub-type", "NodePort", "--role-selector", "leader", "--enable", "true")
	run("expose", "--type", "intranet", "--sub-type", "NodePort", "--role-selector", "leader", "--enable", "false")
	run("stop")
	run("start")
	restart := run("restart")

	// With no engine the Cluster is taken for KubeBlocks', and so is a dump.
	dump := filepath.Join(t.TempDir(), "dump.yaml")
	e.Must(os.WriteFile(dump, []byte(e.Kubectl("get", "clusters,pods,pvc,componentdefinitions,componentversions", "-o", "yaml")), 0o600))
	file := opFile(e, "again", db.Cluster, "type: Restart, restart: [{componentName: etcd}]")
	again := parsePlan(e, e.Opslog("plan", "-f", file, "-o", "json"))
	equal(t, "an estimate, before and after the first restart", []bool{restart.Estimate != nil, again.Estimate != nil}, []bool{false, true})
	onPods := func(p opPlan) []string {
		return slices.DeleteFunc(p.steps(), func(step string) bool { return strings.Contains(step, "ConfigMap/") })
	}
	for _, source := range [][]string{{"--from", dump}, {"--no-engine"}} {
		p := parsePlan(e, e.Opslog(append([]string{"plan", "-f", file, "-o", "json"}, source...)...))
		equal(t, source[0], fmt.Sprint(p.Forecast, onPods(p)), fmt.Sprint(true, onPods(again)))
	}
	exits(e, 1, "fit no node", "cluster", "vscale", db.Cluster, "-n", e.Namespace, "--components", db.Component, "--cpu", "9000", "--memory", "1Gi", "--plan")
	t.Log("\n" + e.Opslog("cluster", "scale-in", db.Cluster, "--components", db.Component, "--replicas", "1", "--plan"))
	t.Log("\n" + e.Opslog("cluster", "vscale", db.Cluster, "--components", db.Component, "--cpu", "1", "--memory", "1Gi", "--plan", "--require-approval", "before-leader"))

	rebuild := requestAsPlanned(e, "rebuild", db.Cluster, "type: RebuildInstance, force: true, rebuildFrom: [{componentName: etcd, inPlace: false, instances: [{name: "+followerOf(e, db)+"}]}]")
	e.AwaitSucceed(rebuild, "1/1")
}
