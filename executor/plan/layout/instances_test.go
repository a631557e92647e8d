package layout

import (
	"slices"
	"testing"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

// When a template loses its last pod, KubeBlocks leaves that pod's ordinal assigned until the spec changes again.
func TestAnEmptiedTemplateKeepsItsOrdinal(t *testing.T) {
	emptied := func(offline ...string) *Component {
		c := &Component{Spec: &appsv1.ClusterComponentSpec{
			FlatInstanceOrdinal: true, Replicas: 2, OfflineInstances: offline,
			Instances: []appsv1.InstanceTemplate{{Name: "big", Replicas: new(int32(0))}},
		}}
		its := &InstanceSet{Component: c, Workload: "w", assigned: apis.Assignment{"w-0": "", "w-1": "", "w-2": "big"}}
		c.InstanceSets = []*InstanceSet{its}
		its.Instances, _ = c.Instances("w", c.Spec, its.assigned)
		return c
	}

	c := emptied()
	grown := *c.Spec
	grown.Replicas++
	got, err := c.Instances("w", &grown, c.Assignment())
	want := []apis.Instance{{Name: "w-0"}, {Name: "w-1", Ordinal: 1}, {Name: "w-3", Ordinal: 3}}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("a scale-out gives %v, %v, want %v", got, err, want)
	}

	if template := emptied("w-2").Assignment()["w-2"]; template != "big" {
		t.Errorf("w-2 would come online in the template %q, want big", template)
	}
}
