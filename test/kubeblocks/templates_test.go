package kubeblocks

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// TestSameRenderedFiles compares the files of a Cluster when it is new, after a scale-out, and after a change of its memory.
func TestSameRenderedFiles(t *testing.T) {
	k := install(t, sandbox.Options{})
	define(k.Env, "templates.yaml")
	k.awaitAvailable("ComponentDefinition", "rendered")
	theirs := renderedFiles(k.Env)

	e := alone(t)
	define(e, "templates.yaml")
	ours := renderedFiles(e)
	for name, text := range theirs {
		if ours[name] != text {
			t.Errorf("%s: standalone has\n%s\nand KubeBlocks has\n%s", name, ours[name], text)
		}
	}
	t.Logf("%d files compared", len(theirs))
}

func renderedFiles(e *harness.Env) map[string]string {
	files := map[string]string{}
	note := func(stage string, awaited map[string]string) {
		e.Eventually("the files after "+stage, func() error {
			for _, entry := range []string{"sized", "members", "plain"} {
				var rendered corev1.ConfigMap
				if err := e.Get("shop-db-"+entry, &rendered); err != nil {
					return err
				}
				text := rendered.Data[entry+".conf"]
				if files[stage+" "+entry] = text; text == "" || !strings.Contains(text, awaited[entry]) {
					return fmt.Errorf("%s is %q", entry, text)
				}
			}
			return nil
		})
	}
	set := func(field, value string) {
		patch := fmt.Sprintf("[{op: replace, path: /spec/componentSpecs/0/%s, value: %s}]", field, value)
		e.Kubectl("patch", "cluster", db.Cluster, "--type", "json", "-p", patch)
	}
	edits := strings.NewReplacer("demo", "rendered", "replicas: 3", "replicas: 1, env: [{name: MINE, value: m}, {name: ZONE, value: CET}]")
	e.Put(clusterManifest(edits.Replace(plain)))
	e.AwaitRunning(db)
	note("creation", nil)
	set("replicas", "2")
	note("a scale-out", map[string]string{"members": "shop-db-1", "plain": "shop-db-1"})
	set("resources", `{limits: {cpu: 1500m, memory: 4Gi}, requests: {cpu: 100m, memory: 1Gi}}`)
	note("a vscale", map[string]string{"sized": "memory=4294967296"})
	return files
}
