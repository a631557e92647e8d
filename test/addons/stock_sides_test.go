package addons

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

const chartNamespace = "kb-system"

// A side is an API server with the charts installed, and with KubeBlocks or opslog to run them.
type side struct {
	*harness.Env
	manager     *sandbox.Manager // nil on our side
	definitions sync.Map
}

func newSide(t *testing.T, ownCRDs bool) *side {
	machines := node.Options{CPU: "4096", Memory: "64Ti", FirstLeads: true}
	// Node ports are recognised by their numbers, and scripts quote some from the usual range.
	flags := map[string]string{"service-node-port-range": "47100-47999"}
	s := &side{Env: harness.Private(t, sandbox.Options{CRDs: ownCRDs, Node: machines, APIServerFlags: flags})}
	s.Timeout = 5 * sandbox.Timeout
	s.Must(s.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: chartNamespace}}))
	return s
}

func startStandalone(t *testing.T, helm string, charts []string) *side {
	s := newSide(t, true)
	s.installCharts(helm, charts)
	s.StartEngineIn("standalone")
	return s
}

// checkLog checks that the engine's decisions replay, and that its data folder and its output hold none of some passwords.
func (s *side) checkLog(passwords []string) {
	decisions := s.Replay("-A")
	s.StopEngine()
	recorded := false
	search := func(place string, content []byte) {
		recorded = recorded || bytes.Contains(content, []byte(`"ComponentDefinition"`))
		for _, password := range passwords {
			if bytes.Contains(content, []byte(password)) {
				s.T.Errorf("%s holds the password %s", place, password)
			}
		}
	}
	s.Must(filepath.WalkDir(s.Data, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		search(path, content)
		return err
	}))
	if !recorded || decisions == 0 {
		s.T.Errorf("the log has %d decisions, or cannot be searched as it is stored", decisions)
	}
	search("the engine's output", s.Engine.Log())
	s.T.Logf("%d decisions replay, and %d passwords were looked for in the log", decisions, len(passwords))
}

// fromKubeBlocksChart stands in for what KubeBlocks' own chart installs and its manager relies on.
const fromKubeBlocksChart = `
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: kubeblocks-cluster-pod-role},
  rules: [{apiGroups: [""], resources: [events], verbs: [create, get, update]}]}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: kubeblocks-host-ports}}
`

func startKubeBlocks(t *testing.T, kb sandbox.KubeBlocks, helm string, charts []string) *side {
	s := newSide(t, false)
	// On a busy machine the largest outlasts the API server's own timeout.
	s.Eventually("KubeBlocks' CRDs", func() error { return s.InstallKubeBlocksCRDs(t.Context(), kb) })
	_, err := s.Apply(t.Context(), chartNamespace, []byte("# YAML, not JSON"+fromKubeBlocksChart))
	s.Must(err)
	// Its CRDs are too strict for a server-side apply of the charts, and so large that Helm is slow to read them.
	s.installCharts(helm, charts, "--server-side=false", "--disable-openapi-validation")
	s.manager, err = s.StartManager(t.Context(), kb, sandbox.ManagerOptions{Env: []string{"CM_NAMESPACE=" + chartNamespace}})
	s.Must(err)
	t.Cleanup(s.manager.Kill)
	s.Eventually("KubeBlocks to judge each definition", func() error { return s.checkJudged(t.Context()) })
	return s
}

func (s *side) checkJudged(ctx context.Context) error {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(appsv1.GroupVersion.WithKind("ComponentDefinitionList"))
	if err := s.Client.List(ctx, list); err != nil {
		return err
	}
	for _, o := range list.Items {
		if phase, _, _ := unstructured.NestedString(o.Object, "status", "phase"); phase == "" {
			return fmt.Errorf("%s has no phase", o.GetName())
		}
	}
	return nil
}

func (s *side) installCharts(helm string, charts []string, flags ...string) {
	var group sync.WaitGroup
	turns := make(chan struct{}, 3)
	for _, chart := range charts {
		group.Go(func() {
			turns <- struct{}{}
			defer func() { <-turns }()
			args := append([]string{"install", "kb-addon-" + filepath.Base(chart), chart, "--namespace", chartNamespace}, flags...)
			cmd := s.Command(s.T.Context(), helm, args...)
			for _, name := range []string{"HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"} {
				cmd.Env = append(cmd.Env, name+"="+filepath.Join(s.Dir, "helm"))
			}
			if out, err := cmd.CombinedOutput(); err != nil {
				s.T.Errorf("helm %s: %v\n%.2000s", strings.Join(args, " "), err, out)
			}
		})
	}
	group.Wait()
}
