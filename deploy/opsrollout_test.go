package deploy_test

import (
	"strings"
	"testing"

	"github.com/opslog/opslog/test/sandbox"
)

func TestOpsRolloutSchema(t *testing.T) {
	s := sandbox.StartT(t, sandbox.Options{CRDs: true, NoNode: true})
	rollout := func(name, spec string) string {
		return "apiVersion: opslog.io/v1\nkind: OpsRollout\nmetadata: {name: " + name + "}\nspec: {" + spec + "}"
	}
	const (
		restart  = "spec: {type: Restart, restart: [{componentName: db}], unmodelled: 1}"
		all      = "selector: {}, template: {" + restart + "}"
		requests = "requests: [{clusterName: a, " + restart + "}]"
	)
	if _, err := kubectl(t, s, rollout("all", all+", soak: 1h30m")+"\n---\n"+rollout("listed", requests), "apply", "-f", "-"); err != nil {
		t.Fatal(err)
	}
	got, err := kubectl(t, s, "", "get", "opsrollout", "all", "-o", "jsonpath={.spec.canary} {.spec.batch} {.spec.template.spec.unmodelled}")
	if got != "1 1 1" {
		t.Errorf("the defaults and an unknown field read back as %q, %v", got, err)
	}
	if _, err := kubectl(t, s, "", "annotate", "opsrollout", "all", "listed", "opslog.io/paused=true"); err != nil {
		t.Error(err)
	}
	for manifest, want := range map[string]string{
		rollout("all", all+", soak: 1s"): "cannot be changed",
		rollout("listed", strings.Replace(requests, "unmodelled: 1", "unmodelled: 2", 1)): "cannot be changed",
		rollout("new", "selector: {}"):                                                 "needs selector and template",
		rollout("new", all+", "+requests):                                              "needs selector and template",
		rollout("new", all+", namespaces: [a], allNamespaces: true"):                   "exclude each other",
		rollout("new", requests+", namespaces: [a]"):                                   "its own namespace",
		rollout("new", all+", batch: 0"):                                               "spec.batch",
		rollout("new", all+", batch: 101"):                                             "spec.batch",
		rollout("new", all+", soak: soon"):                                             "spec.soak",
		rollout("new", "selector: {}, template: {spec: {type: Reboot}}"):               "Unsupported value",
		rollout("new", "selector: {}, template: {spec: {type: Stop, clusterName: a}}"): "no spec.clusterName",
		rollout(strings.Repeat("n", 64), all):                                          "63 characters",
	} {
		if _, err := kubectl(t, s, manifest, "apply", "--dry-run=server", "-f", "-"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot %v, want a refusal with %q", manifest, err, want)
		}
	}
}
