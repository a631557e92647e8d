package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/opslog/opslog/deploy/permissions"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// TestNoEmptyPromises runs with stand-ins for KubeBlocks' CRDs, and none of its controllers.
func TestNoEmptyPromises(t *testing.T) {
	t.Parallel()
	e := harness.Private(t, sandbox.Options{NoNode: true})
	t.Run("KubeBlocks 0.9", func(t *testing.T) { besideAnEarlierRelease(e.With(t)) })
	e.Must(e.InstallCRDs(t.Context()))
	e.Must(e.InstallDefinitions(t.Context()))
	for _, kind := range []record.Kind{record.KindComponent, record.KindInstanceSet} {
		gvr, _ := kinds.Resource(kind)
		e.Put(strings.NewReplacer("PLURAL", gvr.Resource, "GROUP", gvr.Group, "KIND", string(kind)).Replace(workloadCRD))
	}
	e.Put(`{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, metadata: {name: orders},
		spec: {terminationPolicy: Delete, componentSpecs: [{name: mysql, componentDef: mysql, replicas: 1}]}}`)
	t.Run("controls", func(t *testing.T) { controlsNeedAnEngine(e.With(t)) })
	t.Run("later releases", func(t *testing.T) { besideALaterRelease(e.With(t)) })
}

// startIsRefused checks that an engine exits before it is ready, and says why.
func startIsRefused(e *harness.Env, cause, mode string, args ...string) {
	e.T.Helper()
	engine, err := e.Sandbox.StartEngine(e.T.Context(), sandbox.EngineOptions{Binary: harness.Binary(e.T), Data: e.Data, Mode: mode, Args: args})
	if err == nil {
		engine.Kill()
		e.T.Errorf("an engine runs in %s mode, in spite of %s", mode, cause)
		return
	}
	mentions(e.T, err.Error(), "exit status 2", cause)
}

func besideAnEarlierRelease(e *harness.Env) {
	crd := strings.NewReplacer("PLURAL", "components", "GROUP", "apps.kubeblocks.io", "KIND", "Component", "name: v1,", "name: v1alpha1,")
	e.Put(crd.Replace(workloadCRD))
	startIsRefused(e, "KubeBlocks 0.9", "operate")
	startIsRefused(e, "KubeBlocks 0.9", "standalone", "--install-crds")
	equal(e.T, "doctor", doctor(e).Modes, map[string]string{"observe": "unsafe", "operate": "unsafe", "standalone": "unsafe"})
	equal(e.T, "CRDs", len(strings.Fields(e.Kubectl("get", "crds", "-o", "name"))), 1)
	e.Kubectl("delete", "crd", "components.apps.kubeblocks.io")
}

func controlsNeedAnEngine(e *harness.Env) {
	line := func(text string) []string { return append(strings.Fields(text), "-n", e.Namespace) }
	const stop, restart = "cluster stop orders --auto-approve ", "cluster restart orders --components mysql --auto-approve "
	nothingWasSet := func() {
		e.T.Helper()
		equal(e.T, "ops", e.Kubectl("get", "opsrequests", "-o", "name"), "")
		equal(e.T, "controls", strings.Contains(e.Kubectl("get", "cluster", "orders", "-o", "yaml"), "opslog.io/"), false)
	}

	e.StartEngineIn("observe")
	for _, command := range []string{stop + "--paused", stop + "--require-approval before-start", "cluster controls orders --soak 1m"} {
		exits(e, 1, "no engine is known to run", line(command)...)
	}
	exits(e, 0, "opslog.io/paused", line(stop+"--paused --dry-run=client")...)
	exits(e, 0, "none", line("cluster controls orders --window none")...)
	nothingWasSet()
	e.StopEngine()

	// An engine that may not delete pods holds no roll.
	limited := []string{"--mode", "operate", "--kubeconfig", withoutPodDeletion(e)}
	e.StartEngine(limited...)
	exits(e, 1, "cannot keep to the window", append(line("cluster controls orders"), "--window", "02:00-06:00 UTC")...)
	exits(e, 1, "cannot stop before the leader", line("cluster controls orders --require-approval before-leader")...)
	exits(e, 1, "cannot keep to the window or soak", line(restart+"--soak 1m")...)
	// This user may create ops, and may not read the Lease.
	e.Kubectl("create", "role", "dba", "--verb=get,create", "--resource=clusters,opsrequests")
	e.Kubectl("create", "rolebinding", "dba", "--role=dba", "--user=dba")
	exits(e, 1, "may not get the Leases", line(stop+"--paused --as dba")...)
	nothingWasSet()

	e.StartWebhook(limited...)
	r := e.Run(nil, e.Sandbox.Kubectl, line("annotate cluster orders opslog.io/soak=1m")...)
	mentions(e.T, r.Stderr, "cannot keep to the window or soak")
	exits(e, 0, "created", line(stop+"--paused --as dba --name held")...)
	exits(e, 0, "before-start", line("cluster controls orders --require-approval before-start")...)
	e.AwaitWait("held", "Paused", "")
	e.StopEngine()
	exits(e, 1, "has stopped", line(stop+"--paused")...)

	e.StartEngineIn("operate")
	exits(e, 0, "before-leader", line("cluster controls orders --require-approval before-leader --soak 1m")...)
	exits(e, 1, "cannot keep to the window or soak", line("cluster scale-in orders --components mysql --replicas 1 --auto-approve --soak 1m")...)
	e.StopEngine()
}

// withoutPodDeletion returns the kubeconfig of a user with all else that operate mode asks for.
func withoutPodDeletion(e *harness.Env) string {
	user, err := e.AddUser("limited")
	e.Must(err)
	role := &rbacv1.ClusterRole{Rules: permissions.Rules("operate")}
	for i, rule := range role.Rules {
		if slices.Contains(rule.Verbs, "delete") && slices.Contains(rule.Resources, "pods") {
			role.Rules[i].Verbs = []string{"get"}
		}
	}
	role.Name = "limited"
	e.Must(e.Client.Create(e.T.Context(), role))
	e.Kubectl("create", "clusterrolebinding", "limited", "--clusterrole=limited", "--user=limited")
	e.Eventually("the role to take effect", func() error {
		if r := e.Run(nil, e.Sandbox.Kubectl, "auth", "can-i", "list", "pods", "-A", "--as", "limited"); r.Status != 0 {
			return fmt.Errorf("kubectl auth can-i: %s", r.Output())
		}
		return nil
	})
	return user.Kubeconfig
}

func besideALaterRelease(e *harness.Env) {
	manager := func(tag string) {
		e.Put(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: manager, labels: {app.kubernetes.io/name: kubeblocks}},
			spec: {containers: [{name: manager, image: "mirror:5000/kubeblocks:%s", args: [--operations=false]}]}}`, tag))
	}
	manager("1.2.0-alpha.3")
	startIsRefused(e, "runs 1.2.0-alpha.3", "operate")
	equal(e.T, "doctor", doctor(e, "--mode", "operate").says("KubeBlocks release"), "fail")
	for _, tag := range []string{"1.0.3-beta.11", "1.1.0-beta.9"} {
		manager(tag)
		equal(e.T, "doctor", doctor(e, "--mode", "operate").says("KubeBlocks release"), "ok")
		mentions(e.T, e.TryOpslog("doctor", "--mode", "operate").Stdout, "/manager runs "+tag)
	}
	e.StartEngineIn("operate")

	// An upgrade begins with the CRDs.
	e.Kubectl("patch", "crd", "clusters.apps.kubeblocks.io", "--type=json", "-p", `[{"op": "add",
		"path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/restore", "value": {"type": "object"}}]`)
	sandbox.Eventually(e.T, "the engine to exit", func() error {
		if e.Engine.Running() {
			return fmt.Errorf("it runs at %s", e.Engine.URL)
		}
		return nil
	})
	mentions(e.T, string(e.Engine.Log()), "its Cluster CRD has spec.restore")
	e.KillEngine() // So that the harness expects none.
	startIsRefused(e, "spec.restore", "operate")
	e.StartEngineIn("observe")
}
