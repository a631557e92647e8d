package diagnose

import (
	"testing"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/view"
)

func TestMembersThatALaterKubeBlocksNamesAreCounted(t *testing.T) {
	cluster := &record.Object{Ref: record.Ref{Kind: record.KindCluster, Name: "c"},
		Manifest: []byte(`{"spec":{"componentSpecs":[{"name":"db","flatInstanceOrdinal":true}]}}`)}
	cluster.Parse()
	v, err := view.Build(record.Key{Name: "c"}, record.Basis{Objects: []uint64{1}}, func(uint64) (*record.Record, error) {
		return &record.Record{Observation: cluster}, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	its := &layout.InstanceSet{Instances: []apis.Instance{{Name: "c-db-0"}, {Name: "c-db-big-0"}, {Name: "c-db-big-1"}}}
	for _, name := range []string{"c-db-0", "c-db-1", "c-db-2"} {
		its.Pods = append(its.Pods, &record.Object{Ref: record.Ref{Name: name}, Pod: &record.Pod{Ready: true}})
	}
	if m := count(layout.Resolve(v), its, nil); m.members != 3 || m.serving != 3 {
		t.Errorf("%+v", m)
	}
}
