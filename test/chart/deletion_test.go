package chart

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/opslog/opslog/test/sandbox"
)

func TestOnlyStandaloneRefusesDeletions(t *testing.T) {
	for _, c := range []struct {
		version, values  string
		bindings, scoped int
	}{
		{"1.34.0", "mode=standalone", 2, 0},
		{"1.34.0", "mode=standalone,namespaces={a}", 2, 2},
		{"1.34.0", "mode=operate", 0, 0},
		{"1.29.0", "mode=standalone", 0, 0},
	} {
		args := []string{"template", "opslog", chartFolder(t), "--kube-version", c.version, "--set", c.values}
		out, err := exec.CommandContext(t.Context(), sandbox.Helm(t), args...).CombinedOutput()
		var ours string
		for manifest := range strings.SplitSeq(string(out), "\n---\n") {
			if strings.Contains(manifest, "templates/deletion.yaml") {
				ours += manifest
			}
		}
		bindings, scoped := strings.Count(ours, "policyName: opslog."), strings.Count(ours, "matchResources:")
		if err != nil || bindings != c.bindings || scoped != c.scoped {
			t.Errorf("%+v: got %d bindings, %d of them for some namespaces (%v)\n%s", c, bindings, scoped, err, out)
		}
	}
}
