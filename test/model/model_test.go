package model_test

import (
	"bytes"
	"io/fs"
	"slices"
	"testing"
	"time"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/deploy"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
)

const vscale = `
kind: OpsRequest
metadata: {name: grow}
spec:
  clusterName: meta
  type: VerticalScaling
  verticalScaling: [{componentName: etcd, limits: {cpu: 200m, memory: 1Gi}}]
`

var meta = record.Key{Namespace: model.Namespace, Name: "meta"}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func settle(t testing.TB, e *model.Engine) {
	t.Helper()
	quiet, err := e.Settle(time.Hour)
	if must(t, err); !quiet {
		t.Fatalf("not quiet after an hour:\n%s", e.World.Journal())
	}
}

func etcd(t testing.TB) *model.Engine { return etcdWith(t, model.Options{}) }

func etcdWith(t testing.TB, options model.Options) *model.Engine {
	e := model.NewEngine(model.New(options))
	for _, folder := range []fs.FS{deploy.Definitions, deploy.Examples} {
		manifest, err := fs.ReadFile(folder, "etcd.yaml")
		must(t, err)
		must(t, e.World.Apply("kubectl", manifest))
	}
	e.Epoch.InPlaceResize = false
	settle(t, e)
	return e
}

// scale runs the op, and returns the pods that it deleted.
func scale(t testing.TB, e *model.Engine) []string {
	t.Helper()
	mark := len(e.World.Journal())
	must(t, e.World.Apply("kubectl", []byte(vscale)))
	settle(t, e)
	journal := e.World.Journal()[mark:]
	status := record.As[opsv1.OpsRequest](e.World.Get(model.Ref(record.KindOpsRequest, "grow"))).Status
	if status.Phase != opsv1.OpsSucceed || status.Progress != "3/3" {
		t.Fatalf("the op has %+v after\n%s", status, journal)
	}
	for _, pod := range e.World.List(record.KindPod) {
		if cpu := pod.Pod.Containers[0].RunningResources.Requests.Cpu(); cpu.MilliValue() != 200 {
			t.Errorf("%s runs with %s", pod.Name, cpu)
		}
	}
	return journal.Of(record.KindPod, model.Deleted).Names()
}

var leaderLast = []string{"meta-etcd-2", "meta-etcd-1", "meta-etcd-0"}

func TestTheSameRunWritesTheSameLog(t *testing.T) {
	a, b := etcd(t), etcd(t)
	if deleted := scale(t, a); !slices.Equal(deleted, leaderLast) {
		t.Errorf("deleted %v", deleted)
	}
	scale(t, b)
	if last := func(e *model.Engine) []byte { return e.Log[len(e.Log)-1].Raw }; !bytes.Equal(last(a), last(b)) {
		t.Error("the hash chains differ")
	}
}

func TestAWorldSeededFromAViewGoesOnAlike(t *testing.T) {
	live := etcd(t)
	live.World.FailOver(model.Ref(record.KindPod, "meta-etcd-2"))
	settle(t, live)
	v, err := live.Views.View(meta)
	must(t, err)
	dry, err := model.FromView(v, model.Options{Start: live.World.Now()})
	must(t, err)
	if settle(t, dry); len(dry.World.Journal()) > 0 {
		t.Fatalf("a settled Cluster moved:\n%s", dry.World.Journal())
	}
	if planned, real := scale(t, dry), scale(t, live); !slices.Equal(planned, real) || real[2] != "meta-etcd-2" {
		t.Errorf("the dry run deleted %v, and the real one %v", planned, real)
	}
}

func TestLateAndLostObservationsChangeNoOutcome(t *testing.T) {
	e, n := etcd(t), 0
	e.Watch = func(*record.Object) (time.Duration, bool) {
		n++
		return time.Duration(n*7%5) * time.Second, n%6 == 0
	}
	if deleted := scale(t, e); !slices.Equal(deleted, leaderLast) {
		t.Errorf("deleted %v", deleted)
	}
}

func BenchmarkCreateAndScale(b *testing.B) {
	for b.Loop() {
		scale(b, etcd(b))
	}
}
