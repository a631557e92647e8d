package model_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan"
	"github.com/opslog/opslog/test/model"
	"github.com/opslog/opslog/test/scenarios/standard"
)

func TestDecisionsAreBoundedByBytes(t *testing.T) {
	const shards = 56
	e := model.NewEngine(model.New(model.Options{}))
	must(t, e.World.Apply("kubectl", fmt.Appendf(nil, `
kind: ComponentDefinition
metadata: {name: db}
spec: {serviceVersion: 1.0.0, runtime: {containers: [{name: db, image: db, args: [%s]}]}}`, strings.Repeat("x", 40<<10))))
	shard := standard.Fields{"name": "db", "componentDef": "db", "replicas": 1}
	cluster, err := standard.Cluster("c", standard.Changes{Spec: standard.Fields{
		"componentSpecs": []any{}, "shardings": []any{standard.Fields{"name": "s", "shards": shards, "template": shard}},
	}})
	must(t, err)
	must(t, e.World.Put("kubectl", cluster))
	must(t, e.Run(time.Minute))

	phase := record.As[appsv1.Cluster](e.World.Get(model.Ref(record.KindCluster, "c"))).Status.Phase
	if pods := len(e.World.List(record.KindPod)); pods != shards || phase != appsv1.ClusterRunning {
		t.Errorf("the Cluster is %s with %d pods", phase, pods)
	}
	for _, r := range e.Log {
		if len(r.Raw) > 512<<10 {
			t.Errorf("record %d, a %s, has %d bytes", r.Seq, r.Type, len(r.Raw))
		}
	}
}

// Each member is judged against all the others, and that must not take a count for each.
func BenchmarkARollWhileNoMemberIsReady(b *testing.B) {
	for _, members := range []int{200, 800} {
		b.Run(fmt.Sprint(members), func(b *testing.B) {
			e := model.NewEngine(model.New(model.Options{}))
			e.SkipDecoding = true
			const cluster = `
kind: ComponentDefinition
metadata: {name: db}
spec: {serviceVersion: 1.0.0, podManagementPolicy: Parallel, runtime: {containers: [{name: db, image: db}]}}
---
kind: Cluster
metadata: {name: meta}
spec:
  terminationPolicy: Delete
  componentSpecs:
    - {name: db, componentDef: db, replicas: %d, env: [{name: A, value: %s}],
       volumeClaimTemplates: [{name: data, spec: {resources: {requests: {storage: 1Gi}}}}]}`
			must(b, e.World.Apply("kubectl", fmt.Appendf(nil, cluster, members, "old")))
			settle(b, e)
			e.World.SetFault(model.Fault{Kind: model.NodeLost})
			must(b, e.World.Apply("kubectl", fmt.Appendf(nil, cluster, members, "new")))
			must(b, e.Run(time.Minute))
			v, err := e.Views.View(meta)
			must(b, err)
			if !slices.ContainsFunc(v.Memory.Waits, wait.QuorumInDoubt.Is) {
				b.Fatal("the quorum is not in doubt")
			}
			for b.Loop() {
				plan.Plan(v, e.World.Now())
			}
		})
	}
}
