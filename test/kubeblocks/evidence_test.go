package kubeblocks

import (
	"errors"
	"strings"
	"testing"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

// managerPod stands for the manager's process, whose log the simulated node serves as the pod's.
const managerPod = `
apiVersion: v1
kind: Namespace
metadata: {name: kb-system}
---
apiVersion: v1
kind: Pod
metadata: {name: kubeblocks-1, namespace: kb-system, labels: {app.kubernetes.io/name: kubeblocks}}
spec: {containers: [{name: manager, image: "kubeblocks:1.0.2"}]}
`

func TestWhyShowsTheManagersLinesAboutOneTenantsObject(t *testing.T) {
	k := install(t, sandbox.Options{})
	_, err := k.Apply(t.Context(), "", []byte(managerPod))
	k.Must(err)
	logIn := func(format string) {
		k.manager.Kill()
		k.manager, err = k.StartManager(t.Context(), k.kb, sandbox.ManagerOptions{Args: []string{"--zap-encoder=" + format}})
		k.Must(err)
	}
	logIn("console")
	other := k.Sub(t)
	for e, limit := range map[*harness.Env]string{k.Env: "11Mi", other: "22Mi"} {
		e.Put("apiVersion: v1\nkind: LimitRange\nmetadata: {name: small}\nspec: {limits: [{type: Container, max: {memory: " + limit + "}}]}")
		e.Put(clusterManifest(plain))
	}
	k.StartEngineIn("observe")
	expect := func(flags ...string) {
		t.Helper()
		k.Eventually("the manager's lines", func() error {
			k.Logs.Set("kb-system", "kubeblocks-1", "manager", node.Log{Current: string(k.manager.Log())})
			out := k.Opslog(append([]string{"why", "cluster/shop"}, flags...)...)
			_, lines, _ := strings.Cut(out, "KubeBlocks' manager, about InstanceSet/shop-db:\n")
			if lines, _, _ = strings.Cut(lines, " next "); !strings.Contains(lines, "11Mi") {
				return errors.New(out)
			}
			if strings.Contains(out, "22Mi") || strings.Contains(out, other.Namespace) {
				t.Error("it shows another namespace's lines")
			}
			return nil
		})
	}
	expect()

	t.Log("in JSON, and with no engine")
	logIn("json")
	expect("--no-engine")
}
