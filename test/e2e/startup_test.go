package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

func runArgs(data string, more ...string) []string {
	return append([]string{"run", "--mode", "standalone", "--data", data, "--listen", "127.0.0.1:0"}, more...)
}

// refused checks that a command ended as bad input does, with a message that has each of the words.
func refused(t *testing.T, r harness.Result, words ...string) {
	t.Helper()
	if r.Status != 2 || strings.Contains(r.Stderr, "goroutine ") {
		t.Errorf("want exit status 2 and a message, got %+v", r)
	}
	for _, word := range words {
		if !strings.Contains(r.Stderr, word) {
			t.Errorf("the message lacks %q: %s", word, r.Stderr)
		}
	}
}

func TestSecondEngineIsRefused(t *testing.T) {
	e := harness.Parallel(t)
	refused(t, e.TryOpslog(runArgs(e.Data)...), e.Data)
	refused(t, e.TryOpslog("rebuild", "--data", e.Data), e.Data)
	e.Create(harness.MySQL) // the first is unharmed
}

func TestNoKubeconfig(t *testing.T) {
	e := harness.Parallel(t)
	bare := []string{"KUBECONFIG=", "HOME=" + t.TempDir()}
	absent := filepath.Join(t.TempDir(), "absent")
	for _, args := range [][]string{runArgs(t.TempDir()), {"cluster", "list"}} {
		refused(t, e.Run(bare, harness.Binary(t), args...), "kubeconfig")
		refused(t, e.Run(bare, harness.Binary(t), append(args, "--kubeconfig", absent)...), absent)
	}
}

// workloadCRD is the least that makes a cluster look as if KubeBlocks were installed.
const workloadCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: PLURAL.GROUP}
spec:
  group: GROUP
  scope: Namespaced
  names: {kind: KIND, plural: PLURAL}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

func TestFirstStart(t *testing.T) {
	t.Parallel()
	e := harness.Private(t, sandbox.Options{Audit: true})

	t.Log("without CRDs")
	refused(t, e.TryOpslog(runArgs(e.Data)...), "--install-crds")
	refused(t, e.TryOpslog("cluster", "list"), "CRD")

	t.Log("where KubeBlocks manages the Clusters")
	for kind, group := range map[string]string{"InstanceSet": "workloads.kubeblocks.io", "Component": "apps.kubeblocks.io"} {
		plural := strings.ToLower(kind) + "s"
		_, err := e.Apply(t.Context(), "", []byte(strings.NewReplacer("PLURAL", plural, "GROUP", group, "KIND", kind).Replace(workloadCRD)))
		e.Must(err)
		objects, err := e.Apply(t.Context(), e.Namespace, []byte("apiVersion: "+group+"/v1\nkind: "+kind+"\nmetadata: {name: c-db}"))
		e.Must(err)
		refused(t, e.TryOpslog(runArgs(e.Data, "--install-crds")...), "KubeBlocks")
		e.Must(e.Client.Delete(t.Context(), objects[0]))
	}
	if crds := e.Kubectl("get", "crds", "-o", "name"); strings.Contains(crds, "opsrequests") {
		t.Errorf("a refused engine installed CRDs over KubeBlocks':\n%s", crds)
	}

	t.Log("with --install-crds, beside CRDs that KubeBlocks left behind")
	e.StartEngine("--install-crds")
	e.Must(e.InstallDefinitions(t.Context()))
	e.Create(harness.MySQL)
	if table := e.Kubectl("get", "clusters"); !strings.Contains(table, "TERMINATION-POLICY") || !strings.Contains(table, "Running") {
		t.Errorf("kubectl get clusters:\n%s", table)
	}

	t.Log("SIGTERM")
	e.StopEngine()
}
