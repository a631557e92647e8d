package cluster

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
)

// readOnlyHub answers with each site's objects as its log would hold them. test/e2e sends commands through a real hub.
func readOnlyHub(t *testing.T, names []string, manifests map[string][]string) (url string) {
	sites, objects := explain.Sites{Hub: true}, map[string][]*record.Object{}
	for _, site := range names {
		sites.Items = append(sites.Items, explain.Site{Name: site, State: explain.SiteConnected})
		for _, manifest := range manifests[site] {
			var u unstructured.Unstructured
			if err := utilyaml.Unmarshal([]byte(manifest), &u.Object); err != nil {
				t.Fatal(err)
			}
			u.SetResourceVersion("1")
			o, err := converter().Object(&u)
			if err != nil {
				t.Fatal(err)
			}
			objects[site] = append(objects[site], o)
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/v1/sites", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(sites) })
	mux.HandleFunc("GET /api/v1/objects", func(w http.ResponseWriter, r *http.Request) {
		var found client.Objects
		for _, o := range objects[r.FormValue("site")] {
			if name := r.FormValue("name"); string(o.Kind) == r.FormValue("kind") && (name == "" || name == o.Name) {
				found.Items = append(found.Items, o)
			}
		}
		_ = json.NewEncoder(w).Encode(found)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

func TestDataVerbsThroughAHub(t *testing.T) {
	const cluster = `{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, metadata: {name: c, namespace: default, labels: {team: a}},
  spec: {componentSpecs: [{name: db, replicas: 2}]}}`
	const backup = `{apiVersion: dataprotection.kubeblocks.io/v1alpha1, kind: Backup, metadata: {name: b, namespace: default}}`
	const policy = `{apiVersion: dataprotection.kubeblocks.io/v1alpha1, kind: BackupPolicy, status: {phase: Available},
  metadata: {name: p, namespace: default, labels: {app.kubernetes.io/instance: c},
    annotations: {dataprotection.kubeblocks.io/is-default-policy: "true"}}, spec: {backupMethods: [{name: dump}]}}`
	const definition = `{apiVersion: operations.kubeblocks.io/v1alpha1, kind: OpsDefinition, metadata: {name: scan},
  spec: {parametersSchema: {openAPIV3Schema: {properties: {depth: {type: integer, maximum: 9}}}}}}`
	hub := readOnlyHub(t, []string{"empty", "eu", "old", "us"}, map[string][]string{
		"eu":  {cluster, backup, policy, definition},
		"old": {cluster, strings.Replace(definition, "9", "3", 1)},
		"us":  {cluster},
	})
	run := func(line string) result { return execute(t.Context(), line+" --dry-run --hub "+hub, "", &output{}) }

	for line, want := range map[string]string{
		"configure c --site eu --set a=1":                                       "type: Reconfiguring",
		"configure -l team --all-sites --set a=1":                               "after: old",
		"backup c --site eu --method dump":                                      "type: Backup",
		"backup -l team --site eu --method dump":                                "kind: OpsRollout",
		"restore d --site eu --backup b":                                        "backupName: b",
		"rebuild-instance c --site eu --instances c-db-1":                       "type: RebuildInstance",
		"rebuild-instance c --site eu --instances c-db-1 --in-place --backup b": "backupName: b",
		"custom-ops scan c --site eu --depth 5":                                 "type: Custom",
		"custom-ops scan -l team --site eu,old --depth 2":                       "after: eu",
	} {
		if r := run(line); r.err != nil || !strings.Contains(r.stdout, want) {
			t.Errorf("%s: %v, and no %q in:\n%s", line, r.err, want, r.stdout)
		}
	}
	for line, want := range map[string]string{
		"backup -l team --site eu,us --method dump":             "default/c at site us: ",
		"backup -l team --site eu --policy p":                   "names objects of one Cluster",
		"restore d --site us --backup b":                        `"b" not found`,
		"restore -l team --site eu --backup b":                  "it makes one new Cluster",
		"rebuild-instance -l team --site eu --instances c-db-1": "the instances of one Cluster",
		"custom-ops scan c --site us":                           `"scan" not found`,
		"custom-ops scan c":                                     "--hub needs --site",
		"custom-ops scan -l team --site eu,old --depth 5":       "default/c at site old: ",
		"custom-ops scan -l team --site eu,us --depth 2":        "default/c at site us: ",
		// The site that has no Cluster needs no definition.
		"custom-ops scan -l team --all-sites --depth 2": "1 of 3 Clusters",
	} {
		t.Run(line, func(t *testing.T) { wantError(t, run(line), 2, want) })
	}
}
