package chart

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/opslog/opslog/test/sandbox"
)

func TestTheRightsOfCustomOps(t *testing.T) {
	for values, want := range map[string]string{
		"mode=observe": "", "mode=operate": "jobs pods", "mode=standalone": "jobs pods",
		"mode=operate,customOps.enabled=false": "", "mode=standalone,customOps.enabled=false": "pods",
		"mode=operate,customOps.rules[0].apiGroups={apps},customOps.rules[0].resources={deployments},customOps.rules[0].verbs={create}": "deployments jobs pods",
	} {
		helm := exec.CommandContext(t.Context(), sandbox.Helm(t), "template", "opslog", chartFolder(t), "--kube-version", "1.34.0",
			"--show-only", "templates/rbac.yaml", "--set", values)
		out, err := helm.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", values, err, out)
		}
		var created []string
		for document := range strings.SplitSeq(string(out), "\n---\n") {
			var role rbacv1.ClusterRole
			if err := yaml.Unmarshal([]byte(document), &role); err != nil {
				t.Fatal(err)
			}
			for _, rule := range role.Rules {
				for _, resource := range []string{"deployments", "jobs", "pods"} {
					if slices.Contains(rule.Verbs, "create") && slices.Contains(rule.Resources, resource) {
						created = append(created, resource)
					}
				}
			}
		}
		if slices.Sort(created); strings.Join(created, " ") != want {
			t.Errorf("%s: the engine may create %v, want %s", values, created, want)
		}
	}
}
