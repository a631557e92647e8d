package model_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/store"
	"github.com/opslog/opslog/test/model"
	"github.com/opslog/opslog/test/scenarios/standard"
)

// A fleet is Clusters c0, c1, ... of one definition. Any pod of the image db:broken crashes.
type fleet struct {
	*model.Engine
	t    *testing.T
	mark int
}

const fleetSize = 8

func newFleet(t *testing.T) *fleet {
	f := &fleet{Engine: model.NewEngine(model.New(model.Options{Converter: convert.New([]byte("key"))})), t: t}
	must(t, f.World.Apply("kubectl", standard.Definitions))
	f.setEnv("DB_PASSWORD", "first-password")
	f.World.SetFault(model.Fault{Kind: model.CrashLoop, Image: "broken"})
	for i := range fleetSize {
		cluster, err := standard.Cluster(fmt.Sprint("c", i), standard.Changes{})
		must(t, err)
		must(t, f.World.Put("kubectl", cluster))
	}
	settle(t, f.Engine)
	f.mark = len(f.World.Journal())
	t.Cleanup(func() { checkReplay(t, f.Engine) })
	return f
}

func checkReplay(t *testing.T, e *model.Engine) {
	must(t, e.Views.Read(func(tx *store.Tx) error {
		for _, r := range e.Log {
			if r.Decision == nil {
				continue
			}
			if verdict, err := replay.Current().Check(tx, r); err != nil || verdict.Diff != "" {
				return fmt.Errorf("decision %d does not replay: %w\n%s", r.Seq, err, verdict.Diff)
			}
		}
		return nil
	}))
}

func (f *fleet) patch(kind record.Kind, name, text string) {
	f.t.Helper()
	patch, err := yaml.YAMLToJSON([]byte(text))
	must(f.t, err)
	must(f.t, f.World.Patch("alice", model.Ref(kind, name), patch))
}

func (f *fleet) setEnv(name, value string) {
	f.patch(record.KindComponentDefinition, "db",
		fmt.Sprintf("[{op: add, path: /spec/runtime/containers/0/env, value: [{name: %s, value: %s}]}]", name, value))
}

func (f *fleet) setImage(image string) {
	f.patch(record.KindComponentVersion, "db", fmt.Sprintf("[{op: add, path: /spec/releases/0/images/db, value: %q}]", image))
}

func (f *fleet) annotate(cluster, key, value string) {
	f.patch(record.KindCluster, cluster, fmt.Sprintf("metadata: {annotations: {opslog.io/%s: %q}}", key, value))
}

func (f *fleet) submit(cluster, spec string) {
	op, err := standard.Op("op-"+cluster, cluster, "db", spec)
	must(f.t, err)
	must(f.t, f.World.Put("alice", op))
}

func (f *fleet) run() { must(f.t, f.Run(time.Hour)) }

// rolled returns the Clusters that have lost a pod since the mark, in order, and how many were rolling at most at one time.
func (f *fleet) rolled() (clusters []string, atOnce int) {
	deleted := f.World.Journal()[f.mark:].Of(record.KindPod, model.Deleted)
	for i, e := range deleted {
		if !slices.Contains(clusters, e.Cluster) {
			clusters = append(clusters, e.Cluster)
		}
		rolling := slices.DeleteFunc(slices.Clone(clusters), func(cluster string) bool {
			return !slices.ContainsFunc(deleted[i:], func(later model.Entry) bool { return later.Cluster == cluster })
		})
		atOnce = max(atOnce, len(rolling))
	}
	return clusters, atOnce
}

func (f *fleet) wantRolled(n int) []string {
	f.t.Helper()
	clusters, atOnce := f.rolled()
	if len(clusters) != n || atOnce > 3 {
		f.t.Fatalf("%v rolled, %d at once; want %d, and at most 3 at once", clusters, atOnce, n)
	}
	return clusters
}

func (f *fleet) status(cluster string) appsv1.ClusterStatus {
	return record.As[appsv1.Cluster](f.World.Get(model.Ref(record.KindCluster, cluster))).Status
}

// wantServing checks that a Cluster's three pods are Ready with an image, and that its status says this.
func (f *fleet) wantServing(cluster, image, message string) {
	f.t.Helper()
	for i := range 3 {
		pod := f.World.Get(model.Ref(record.KindPod, fmt.Sprintf("%s-db-%d", cluster, i)))
		if pod == nil || !pod.Pod.Ready || pod.Pod.Containers[0].Image != image {
			f.t.Fatalf("pod %d of %s does not serve with %s: %s", i, cluster, image, f.status(cluster).Message)
		}
	}
	if s := f.status(cluster); s.Phase != appsv1.ClusterRunning || !strings.Contains(s.Message, message) || message == "" && s.Message != "" {
		f.t.Errorf("%s is %s and says %q, want %q", cluster, s.Phase, s.Message, message)
	}
}

func TestAChangedDefinitionReachesAFewClustersAtATime(t *testing.T) {
	for name, change := range map[string]func(*fleet){
		"env": func(f *fleet) { f.setEnv("MODE", "fast") },
		"while the engine is down": func(f *fleet) {
			f.Kill(time.Minute)
			f.setEnv("MODE", "fast")
		},
		"deleted and made again": func(f *fleet) {
			must(f.t, f.World.Delete("alice", model.Ref(record.KindComponentDefinition, "db")))
			f.run()
			must(f.t, f.World.Apply("alice", standard.Definitions))
		},
		"under a shared window": func(f *fleet) {
			opens := f.World.Now().UTC().Add(20 * time.Minute)
			for i := range fleetSize {
				f.annotate(fmt.Sprint("c", i), "window", opens.Format("15:04-")+opens.Add(time.Hour).Format("15:04 UTC"))
			}
			f.setEnv("MODE", "fast")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t)
			change(f)
			f.run()
			for _, cluster := range f.wantRolled(fleetSize) {
				f.wantServing(cluster, "db:1.0.0", "")
			}
			if _, atOnce := f.rolled(); atOnce < 2 || !f.Quiet() {
				t.Errorf("%d rolled at once, and the engine is quiet: %t", atOnce, f.Quiet())
			}
		})
	}
}

func TestAChangedDefinitionStopsAtTheFirstClusterThatFails(t *testing.T) {
	const stopped = "RolloutStopped"
	for name, goOn := range map[string]func(*fleet){
		"put back": func(f *fleet) {
			f.setImage("db:1.0.0")
			f.run()
			f.wantRolled(1)
			f.wantServing("c0", "db:1.0.0", "")
			f.wantServing("c5", "db:1.0.0", "")
		},
		"corrected": func(f *fleet) {
			f.setImage("db:fixed")
			f.run()
			for _, cluster := range f.wantRolled(fleetSize) {
				f.wantServing(cluster, "db:fixed", "")
			}
		},
		"repairs and ops use what was kept": func(f *fleet) {
			f.setEnv("DB_PASSWORD", "second-password")
			f.Kill(time.Minute)
			f.World.Evict(model.Ref(record.KindPod, "c1-db-1"))
			f.submit("c2", "restart: {}")
			f.patch(record.KindComponentVersion, "db", `
- {op: add, path: /spec/releases/-, value: {name: 2.0.0, serviceVersion: 2.0.0, images: {db: "db:2.0.0"}}}
- {op: add, path: /spec/compatibilityRules/0/releases/-, value: 2.0.0}`)
			f.submit("c3", "upgrade: {serviceVersion: 2.0.0}")
			f.submit("c4", "upgrade: {serviceVersion: 9.9.9}")
			f.run()
			f.wantRolled(4)
			f.wantServing("c1", "db:1.0.0", stopped)
			f.wantServing("c2", "db:1.0.0", stopped)
			f.wantServing("c3", "db:2.0.0", "")
			f.wantServing("c4", "db:1.0.0", stopped)
		},
		"another definition goes ahead": func(f *fleet) {
			cluster, err := standard.Cluster("other", standard.Changes{Component: standard.Fields{"componentDef": "proxy"}})
			must(f.t, err)
			must(f.t, f.World.Put("alice", cluster))
			f.run()
			f.patch(record.KindComponentDefinition, "proxy", "[{op: add, path: /spec/runtime/containers/0/image, value: 'proxy:new'}]")
			f.run()
			f.wantServing("other", "proxy:new", "")
		},
		"out of turn": func(f *fleet) {
			f.annotate("c6", "out-of-turn", "ComponentVersion/db@1")
			f.run()
			f.wantRolled(1)
			f.annotate("c7", "out-of-turn", "ComponentVersion/db@2")
			f.run()
			f.wantRolled(2)
			f.annotate("c0", "out-of-turn", "ComponentVersion/db@2")
			f.run()
			f.wantRolled(3)
		},
		"the failed Cluster is deleted": func(f *fleet) {
			must(f.t, f.World.Delete("alice", model.Ref(record.KindCluster, "c0")))
			f.run()
			f.wantServing("c7", "db:1.0.0", "Cluster "+f.wantRolled(2)[1]+" failed")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t)
			f.setImage("db:broken")
			f.run()
			f.wantRolled(1)
			f.wantServing("c5", "db:1.0.0", "Cluster c0 failed")
			goOn(f)
		})
	}
}

// The log holds a variable's value as a digest, so a Cluster that waits can only be given the current one.
func TestAChangedVariableRendersNoFileOutOfTurn(t *testing.T) {
	f := newFleet(t)
	f.patch(record.KindComponentDefinition, "db", `spec:
  vars: [{name: MODE, value: slow}]
  configs: [{name: conf, template: conf, volumeName: conf, restartOnFileChange: true}]`)
	f.run()
	f.mark = len(f.World.Journal())
	f.setImage("db:broken")
	f.patch(record.KindComponentDefinition, "db", "spec: {vars: [{name: MODE, value: fast}]}")
	f.run()
	f.wantRolled(1)
	f.Kill(time.Minute)
	f.World.Evict(model.Ref(record.KindPod, "c5-db-1"))
	f.run()
	f.wantServing("c5", "db:1.0.0", "RolloutStopped")
	rendered := f.World.Journal()[f.mark:].Of(record.KindConfigMap, model.Patched).Names()
	if !slices.Equal(rendered, []string{"c0-db-conf", "c0-db-env"}) {
		t.Errorf("rendered %v again", rendered)
	}
}

func TestALaterFailureStopsAChangedDefinitionToo(t *testing.T) {
	f := newFleet(t)
	f.World.SetFault(model.Fault{Kind: model.ImagePull, Name: "c2-db-2", Image: "new"})
	f.setImage("db:new")
	f.run()
	f.wantRolled(4)
	f.wantServing("c7", "db:1.0.0", "Cluster c2 failed")

	f.World.ClearFaults(model.ImagePull, "")
	f.run()
	f.wantServing("c7", "db:new", "")
}

func TestAClusterThatItsUserHoldsHoldsUpNoOther(t *testing.T) {
	f := newFleet(t)
	f.annotate("c0", "require-approval", "before-start")
	f.patch(record.KindCluster, "c1", "[{op: add, path: /spec/componentSpecs/0/instanceUpdateStrategy, value: {type: OnDelete}}]")
	f.submit("c2", "stop: []")
	f.run()
	f.mark = len(f.World.Journal())
	f.setImage("db:new")
	f.run()
	f.wantRolled(fleetSize - 3)
}
