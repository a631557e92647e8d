package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/deploy"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

// An op is a request, and what it must do to the pods of three etcd members.
type op struct {
	spec             string
	created, deleted []int
	rolls            bool
	cpu              string
	pods             int
}

var (
	three       = []int{0, 1, 2}
	etcdExample = string(must(fs.ReadFile(deploy.Examples, "etcd.yaml")))
)

func scaleTo(cpu string) op {
	size := `{"cpu": "` + cpu + `", "memory": "512Mi"}`
	return op{
		spec: `"type": "VerticalScaling", ` +
			`"verticalScaling": [{"componentName": "etcd", "requests": ` + size + `, "limits": ` + size + `}]`,
		created: three, deleted: three, rolls: true, cpu: cpu, pods: 3,
	}
}

// round leaves a Cluster as it found it.
var round = []op{
	{spec: `"type": "Restart", "restart": [{"componentName": "etcd"}]`, created: three, deleted: three, rolls: true, pods: 3},
	{spec: `"type": "HorizontalScaling", "horizontalScaling": [{"componentName": "etcd", "scaleOut": {"replicaChanges": 1}}]`,
		created: []int{3}, pods: 4},
	{spec: `"type": "HorizontalScaling", "horizontalScaling": [{"componentName": "etcd", "scaleIn": {"replicaChanges": 1}}]`,
		deleted: []int{3}, pods: 3},
	scaleTo("200m"),
	{spec: `"type": "Stop"`, deleted: three},
	{spec: `"type": "Start"`, created: three, pods: 3},
	scaleTo("100m"),
}

// load keeps one op running on each of two Clusters, and checks each op by what the node saw.
type load struct {
	*harness.Env
	underWay, ended, faults atomic.Int64
	enough                  atomic.Bool
	workers                 sync.WaitGroup
}

func startLoad(e *harness.Env) *load {
	l := &load{Env: e}
	// Each begins elsewhere in the round, so that a short run has every type of op.
	for name, first := range map[string]int{"left": 0, "right": 3} {
		db := harness.Database{Cluster: name, Component: harness.Etcd.Component}
		e.KubectlWith(strings.Replace(etcdExample, "name: meta", "name: "+name, 1), "create", "-f", "-")
		l.workers.Go(func() {
			err := l.retry(e.T.Context(), func(ctx context.Context) error { return e.CheckRunning(ctx, e.Namespace, name) })
			for i := first; err == nil && !l.enough.Load(); i++ {
				err = l.play(e.T.Context(), db, fmt.Sprintf("%s-%d", name, i), round[i%len(round)])
			}
			if err != nil && e.T.Context().Err() == nil {
				e.T.Errorf("cluster %s: %v", name, err)
			}
		})
	}
	e.T.Cleanup(l.workers.Wait)
	return l
}

// finish lets the ops under way end.
func (l *load) finish() {
	l.enough.Store(true)
	l.workers.Wait()
}

// retry gives up once try has failed for long with no new fault to blame.
func (l *load) retry(ctx context.Context, try func(context.Context) error) error {
	for since, faults := time.Now(), l.faults.Load(); ; time.Sleep(200 * time.Millisecond) {
		if now := l.faults.Load(); now != faults {
			since, faults = time.Now(), now
		}
		if err := try(ctx); err == nil || ctx.Err() != nil || time.Since(since) > sandbox.Timeout {
			return err
		}
	}
}

func (l *load) generation(ctx context.Context, db harness.Database) (int64, error) {
	var cluster appsv1.Cluster
	err := l.retry(ctx, func(context.Context) error { return l.Get(db.Cluster, &cluster) })
	return cluster.Generation, err
}

func (l *load) play(ctx context.Context, db harness.Database, name string, o op) error {
	request := &opsv1.OpsRequest{ObjectMeta: metav1.ObjectMeta{Namespace: l.Namespace, Name: name}}
	if err := json.Unmarshal([]byte(`{"clusterName": "`+db.Cluster+`", `+o.spec+`}`), &request.Spec); err != nil {
		return err
	}
	before, err := l.generation(ctx, db)
	if err != nil {
		return err
	}
	mark := l.Node.Mark()
	if err := l.retry(ctx, func(ctx context.Context) error {
		return client.IgnoreAlreadyExists(l.Client.Create(ctx, request))
	}); err != nil {
		return err
	}
	l.underWay.Add(1)
	err = l.retry(ctx, func(context.Context) error {
		if err := l.Get(name, request); err != nil || request.Status.Phase.Final() {
			return err
		}
		return fmt.Errorf("%s did not end: %+v", name, request.Status)
	})
	l.underWay.Add(-1)
	if err != nil {
		return err
	}
	l.ended.Add(1)
	if request.Status.Phase != opsv1.OpsSucceed {
		return fmt.Errorf("%s ended with %+v", name, request.Status)
	}
	if after, err := l.generation(ctx, db); err != nil || after != before+1 {
		return fmt.Errorf("%s took the Cluster from generation %d to %d: %w", name, before, after, err)
	}
	// The journal trails the API server.
	return l.retry(ctx, func(ctx context.Context) error {
		journal := l.Node.Journal().Since(mark).Cluster(l.Namespace, db.Cluster)
		if err := l.check(ctx, db, o, journal); err != nil {
			return fmt.Errorf("%s: %w\n%s", name, err, journal)
		}
		return nil
	})
}

func (l *load) check(ctx context.Context, db harness.Database, o op, journal node.Journal) error {
	for kind, ordinals := range map[node.EntryKind][]int{node.PodCreated: o.created, node.PodDeleted: o.deleted, node.PodResized: nil} {
		var want []string
		for _, ordinal := range ordinals {
			want = append(want, db.Pod(ordinal))
		}
		if got := slices.Sorted(slices.Values(journal.Kind(kind).Pods())); !slices.Equal(got, want) {
			return fmt.Errorf("pods %s: %v, not %v", kind, got, want)
		}
	}
	if o.rolls && journal.MinReady() < len(three)-1 {
		return fmt.Errorf("only %d pods were Ready at one time", journal.MinReady())
	}
	pods, err := l.Sandbox.Pods(ctx, l.Namespace, db.Cluster)
	switch {
	case err != nil:
		return err
	case len(pods) != o.pods:
		return fmt.Errorf("it left %d pods, not %d", len(pods), o.pods)
	case o.cpu != "":
		return sandbox.CheckResources(pods, o.cpu, "512Mi")
	}
	return nil
}
