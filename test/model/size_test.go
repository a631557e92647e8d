package model_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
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
