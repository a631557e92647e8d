package kubeblocks

import (
	"os"
	"slices"
	"testing"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// TestHeldRollsOfStockAddons meets real definitions, with their topologies, sidecars and vars.
func TestHeldRollsOfStockAddons(t *testing.T) {
	folder := os.Getenv("ADDONS")
	if folder == "" {
		t.Skip("set ADDONS to the folder of KubeBlocks' stock addons")
	}
	k := install(t, sandbox.Options{Audit: true})
	k.restartManager(false)
	k.installAddons(folder)
	k.StartEngineIn("operate")
	tests, deletions := map[string]func(*harness.Env){}, 0
	for _, a := range addons {
		replicas := min(a.replicas, 3)
		deletions += 2 * replicas
		tests[a.name] = func(e *harness.Env) {
			a.sync(e, replicas, "512Mi", "1Gi")
			a.awaitRest(e, replicas, "512Mi")
			for _, op := range []struct{ name, spec, memory string }{
				{"restart", "type: Restart, restart: [{componentName: " + a.name + "}]", "512Mi"},
				{"grow", "type: VerticalScaling, verticalScaling: [{componentName: " + a.name + ", limits: {cpu: 100m, memory: 600Mi}}]", "600Mi"},
			} {
				mark := e.Node.Mark()
				e.AwaitOp(e.Request(op.name, a.name, "preConditionDeadlineSeconds: 60, "+op.spec), opsv1.OpsSucceed)
				a.awaitRest(e, replicas, op.memory)
				equal(e.T, "pods taken by "+op.name, slices.Sorted(slices.Values(taken(e, mark))), a.database().Pods(replicas))
				for _, component := range e.Cluster(a.database()).Spec.ComponentSpecs {
					equal(e.T, "the strategy of "+component.Name, component.InstanceUpdateStrategy, nil)
				}
			}
		}
	}
	together(k.Env, "addon", tests)
	writes, err := k.Writes()
	k.Must(err)
	others := func(w sandbox.Write) bool { return w.User != "operate" || w.Resource != "pods" }
	equal(t, "pods that the engine deleted", len(slices.DeleteFunc(writes, others)), deletions)
}
