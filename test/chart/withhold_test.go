package chart

import (
	"os/exec"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/opslog/opslog/test/sandbox"
)

func TestValuesChangeOnlyThePermissionsThatTheyName(t *testing.T) {
	const rule = "customOps.rules[0]."
	cases := []struct{ mode, values, lost, gained string }{
		{"operate", "withhold={create jobs,create pods}", "create jobs, create pods, delete jobs", ""},
		{"operate", "withhold={delete pods}", "delete pods", ""},
		{"operate", "withhold={delete persistentvolumeclaims}", "delete persistentvolumeclaims", ""},
		{"operate", "withhold={patch persistentvolumes,patch instancesets}", "patch instancesets, patch persistentvolumes", ""},
		{"standalone", "withhold={create jobs}", "create jobs, delete jobs", ""},
		{"standalone", "withhold={update configmaps,create pods/exec}", "create pods/exec, update configmaps, update pods", ""},
		{
			"standalone", "withhold={create endpoints}",
			"create endpoints, delete endpoints, get endpoints, list endpoints, patch endpoints, update endpoints, watch endpoints", "",
		},
		{"standalone", "addonRules[0].apiGroups={apps},addonRules[0].resources={deployments},addonRules[0].verbs={get}", "", "get deployments"},
		{"operate", rule + "apiGroups={apps}," + rule + "resources={deployments}," + rule + "verbs={patch}", "", "patch deployments"},
		{"observe", rule + "apiGroups={apps}," + rule + "resources={deployments}," + rule + "verbs={patch}", "", ""},
	}
	for _, c := range cases {
		before, after := granted(t, "mode="+c.mode), granted(t, "mode="+c.mode+","+c.values)
		lost, gained := strings.Join(sets.List(before.Difference(after)), ", "), strings.Join(sets.List(after.Difference(before)), ", ")
		if lost != c.lost || gained != c.gained {
			t.Errorf("%s, %s: lost %q and gained %q, want %q and %q", c.mode, c.values, lost, gained, c.lost, c.gained)
		}
	}
	for _, values := range []string{"mode=standalone,withhold={delete pods}", "mode=operate,withhold={patch clusters}"} {
		if out, err := renderRoles(t, values); err == nil || !strings.Contains(out, "withhold") {
			t.Errorf("%s: got %v and %s, want a refusal", values, err, out)
		}
	}
}

func renderRoles(t *testing.T, values string) (string, error) {
	out, err := exec.CommandContext(t.Context(), sandbox.Helm(t), "template", "opslog", chartFolder(t), "--kube-version", "1.34.0",
		"--show-only", "templates/rbac.yaml", "--set", values).CombinedOutput()
	return string(out), err
}

// granted returns each "VERB RESOURCE" in the chart's roles.
func granted(t *testing.T, values string) sets.Set[string] {
	out, err := renderRoles(t, values)
	if err != nil {
		t.Fatalf("%s: %v\n%s", values, err, out)
	}
	all := sets.New[string]()
	for document := range strings.SplitSeq(out, "\n---\n") {
		var role rbacv1.ClusterRole
		if err := yaml.Unmarshal([]byte(document), &role); err != nil {
			t.Fatal(err)
		}
		for _, rule := range role.Rules {
			for _, verb := range rule.Verbs {
				for _, resource := range rule.Resources {
					all.Insert(verb + " " + resource)
				}
			}
		}
	}
	return all
}
