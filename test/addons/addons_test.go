// Package addons runs the examples of KubeBlocks' addons, as they are written.
// The files stock_*.go run them on the addons' own charts, and compare with the
// real KubeBlocks. This one runs them on the model, with stand-in definitions.
package addons

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/model"
)

// example is one manifest of the corpus.
type example struct {
	addon, file string
	raw         json.RawMessage
	unstructured.Unstructured
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func typed[T any](t *testing.T, e example) *T {
	value := new(T)
	must(t, json.Unmarshal(e.raw, value))
	return value
}

func (e example) ref() record.Ref {
	return record.Ref{Kind: record.Kind(e.GetKind()), Namespace: e.GetNamespace(), Name: e.GetName()}
}

// examples returns those of a kind, each addon's cluster.yaml ahead of its variants.
func examples(t *testing.T, kind record.Kind) (all []example) {
	files, err := filepath.Glob(filepath.Join(harness.Shared(t, "corpus", "addon-examples"), "*", "*.yaml"))
	must(t, err)
	slices.SortFunc(files, func(a, b string) int { return len(a) - len(b) })
	for _, path := range files {
		text, err := os.ReadFile(path)
		must(t, err)
		for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(string(text))); ; {
			e := example{addon: filepath.Base(filepath.Dir(path)), file: filepath.Base(path)}
			if err := decoder.Decode(&e.raw); errors.Is(err, io.EOF) {
				break
			} else {
				must(t, err)
			}
			if len(e.raw) > 0 {
				must(t, json.Unmarshal(e.raw, &e.Object))
			}
			if e.GetKind() == string(kind) {
				// The model generates no names.
				if e.GetName() == "" {
					e.SetName(e.GetGenerateName() + "x")
					e.raw, err = json.Marshal(e.Object)
					must(t, err)
				}
				all = append(all, e)
			}
		}
	}
	if len(all) == 0 {
		t.Fatalf("the corpus has no %s", kind)
	}
	return all
}

// site is a World with one Cluster.
type site struct {
	*testing.T
	*model.Engine
	ref record.Ref
}

func create(t *testing.T, cluster example, upgrades ...string) site {
	s := site{t, model.NewEngine(model.New(model.Options{})), cluster.ref()}
	for _, manifest := range standIns(cluster.addon, typed[appsv1.Cluster](t, cluster), upgrades) {
		must(t, s.World.Put("helm", manifest))
	}
	s.apply(cluster.raw)
	return s
}

func (s site) apply(manifest any) {
	s.Helper()
	must(s.T, s.World.Put("kubectl", manifest))
	if quiet, err := s.Settle(time.Hour); err != nil || !quiet {
		s.Fatalf("the engine does not go quiet: %v", err)
	}
}

func (s site) cluster() *appsv1.Cluster { return record.As[appsv1.Cluster](s.World.Get(s.ref)) }

func (s site) run(op example) opsv1.OpsRequestStatus {
	s.apply(op.raw)
	return record.As[opsv1.OpsRequest](s.World.Get(op.ref())).Status
}

func TestEachClusterRunsUnlessItIsARestore(t *testing.T) {
	for _, e := range examples(t, record.KindCluster) {
		t.Run(e.addon+"/"+e.file, func(t *testing.T) {
			s := create(t, e)
			c, pods, wanted := s.cluster(), s.World.List(record.KindPod), 0
			if e.GetAnnotations()[apis.AnnotationRestoreFrom] != "" {
				if len(pods) > 0 || !strings.Contains(c.Status.Message, apis.AnnotationRestoreFrom) {
					t.Errorf("it has %d pods: %s", len(pods), c.Status.Message)
				}
				return
			}
			for _, component := range c.Spec.ComponentSpecs {
				wanted += int(component.Replicas)
			}
			for _, sharding := range c.Spec.Shardings {
				wanted += int(sharding.Shards * sharding.Template.Replicas)
			}
			serving := slices.DeleteFunc(pods, func(pod *record.Object) bool { return !s.World.Serving(pod.Ref) })
			if c.Status.Phase != appsv1.ClusterRunning || len(serving) != wanted {
				t.Errorf("%s with %d of %d pods serving: %s", c.Status.Phase, len(serving), wanted, c.Status.Message)
			}
		})
	}
}

// prerequisites holds the example that an addon's manual runs before another.
var prerequisites = map[string]string{
	"start.yaml":          "stop.yaml",
	"expose-disable.yaml": "expose-enable.yaml",
	// Its Cluster has one broker.
	"kafka/scale-in.yaml": "scale-out.yaml",
}

// failures holds why an op fails at once, by its example or its type.
var failures = map[string]string{
	"RebuildInstance": "operate mode",
	// The stand-ins have no configuration files.
	"Reconfiguring": "has no parameters",
	// It names the Cluster without a proxy.
	"apecloud-mysql/configure-vtgate.yaml": `has no component "wescale"`,
}

func TestEachOpEndsAsItShould(t *testing.T) {
	clusters, ops := examples(t, record.KindCluster), examples(t, record.KindOpsRequest)
	for _, e := range ops {
		t.Run(e.addon+"/"+e.file, func(t *testing.T) {
			spec := typed[opsv1.OpsRequest](t, e).Spec
			i := slices.IndexFunc(clusters, func(c example) bool { return c.addon == e.addon && c.GetName() == spec.ClusterName })
			if i < 0 {
				t.Fatalf("no example makes Cluster %s", spec.ClusterName)
			}
			var upgrades []string
			if spec.Upgrade != nil {
				upgrades = append(upgrades, *spec.Upgrade.Components[0].ServiceVersion)
			}
			s := create(t, clusters[i], upgrades...)
			for _, first := range ops {
				if first.addon == e.addon && (first.file == prerequisites[e.file] || first.file == prerequisites[e.addon+"/"+e.file]) {
					s.run(first)
					// Some examples share a name.
					must(t, s.World.Delete("kubectl", first.ref()))
				}
			}
			before, asked := s.snapshot(), s.World.Now()
			status := s.run(e)
			last := status.Conditions[len(status.Conditions)-1].Message
			if judge := results[spec.Type]; judge != nil {
				if status.Phase != opsv1.OpsSucceed {
					t.Fatalf("%s: %s", status.Phase, last)
				}
				judge(t, spec, before, s.snapshot())
				return
			}
			reason := cmp.Or(failures[e.addon+"/"+e.file], failures[string(spec.Type)])
			if status.Phase != opsv1.OpsFailed || status.CompletionTimestamp.After(asked) || reason == "" || !strings.Contains(last, reason) {
				t.Errorf("%s after %s: %s", status.Phase, s.World.Now().Sub(asked), last)
			}
			if after := s.snapshot(); after.generation != before.generation || len(after.newSince(before)) > 0 {
				t.Error("it changed the Cluster")
			}
		})
	}
}
