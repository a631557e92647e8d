package addons

import (
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

// snapshot is what the World holds, by name.
type snapshot struct {
	cluster                string
	generation             int64
	pods, claims, services map[string]*record.Object
	leaders                map[string]string
}

func (s site) snapshot() snapshot {
	byName := func(kind record.Kind) map[string]*record.Object {
		all := map[string]*record.Object{}
		for _, o := range s.World.List(kind) {
			all[o.Name] = o
		}
		return all
	}
	now := snapshot{s.ref.Name, s.cluster().Generation, byName(record.KindPod), byName(record.KindClaim), byName(record.KindService), map[string]string{}}
	for _, pod := range now.pods {
		if !s.World.Serving(pod.Ref) {
			s.Errorf("%s does not serve", pod.Name)
		}
		component := pod.Labels[apis.LabelComponent]
		now.leaders[component] = s.World.Leader(pod.Key(), component)
	}
	return now
}

// newSince names the pods that were made since an earlier snapshot.
func (s snapshot) newSince(before snapshot) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.pods)), func(name string) bool {
		return before.pods[name] != nil && before.pods[name].UID == s.pods[name].UID
	})
}

// of returns a component's objects, of which there must be some.
func of(t *testing.T, objects map[string]*record.Object, component string) []*record.Object {
	all := slices.DeleteFunc(slices.Collect(maps.Values(objects)), func(o *record.Object) bool { return o.Labels[apis.LabelComponent] != component })
	if len(all) == 0 {
		t.Fatalf("component %s has nothing", component)
	}
	return all
}

func want(t *testing.T, what string, got, wanted any) {
	t.Helper()
	if !equality.Semantic.DeepEqual(got, wanted) {
		t.Errorf("%s: got %v, want %v", what, got, wanted)
	}
}

// results judges each type of op by the World, before and after.
var results = map[opsv1.OpsType]func(t *testing.T, spec opsv1.OpsRequestSpec, before, after snapshot){
	opsv1.TypeVerticalScaling: func(t *testing.T, spec opsv1.OpsRequestSpec, _, after snapshot) {
		for _, s := range spec.VerticalScaling {
			for _, pod := range of(t, after.pods, s.ComponentName) {
				want(t, pod.Name, *pod.Pod.Containers[0].RunningResources, s.ResourceRequirements)
			}
		}
	},
	opsv1.TypeHorizontalScaling: func(t *testing.T, spec opsv1.OpsRequestSpec, before, after snapshot) {
		var come, gone int
		for _, s := range spec.HorizontalScaling {
			switch {
			case s.ScaleOut != nil:
				come += int(*s.ScaleOut.ReplicaChanges)
			case s.ScaleIn.ReplicaChanges != nil:
				gone += int(*s.ScaleIn.ReplicaChanges)
			default:
				gone += len(s.ScaleIn.OnlineInstancesToOffline)
				want(t, "pods that went", before.newSince(after), s.ScaleIn.OnlineInstancesToOffline)
			}
		}
		want(t, "pods that came and went", []int{len(after.newSince(before)), len(before.newSince(after))}, []int{come, gone})
	},
	opsv1.TypeStop: func(t *testing.T, _ opsv1.OpsRequestSpec, before, after snapshot) {
		want(t, "pods", len(after.pods), 0)
		want(t, "claims are as they were", maps.Equal(after.claims, before.claims), true)
	},
	opsv1.TypeStart: func(t *testing.T, _ opsv1.OpsRequestSpec, before, after snapshot) {
		want(t, "pods before", len(before.pods), 0)
		want(t, "claims are as they were", maps.Equal(after.claims, before.claims), true)
		for _, claim := range after.claims {
			want(t, claim.Name+" has its pod", after.pods[strings.TrimPrefix(claim.Name, claim.Labels[apis.LabelClaimTemplate]+"-")] != nil, true)
		}
	},
	opsv1.TypeRestart: func(t *testing.T, spec opsv1.OpsRequestSpec, before, after snapshot) {
		var names []string
		for _, r := range spec.Restart {
			for _, pod := range of(t, before.pods, r.ComponentName) {
				names = append(names, pod.Name)
			}
		}
		want(t, "new pods", after.newSince(before), slices.Sorted(slices.Values(names)))
	},
	opsv1.TypeUpgrade: func(t *testing.T, spec opsv1.OpsRequestSpec, _, after snapshot) {
		for _, u := range spec.Upgrade.Components {
			for _, pod := range of(t, after.pods, u.ComponentName) {
				want(t, pod.Name, pod.Pod.Containers[0].RunningImage, "docker.io/library/db:"+*u.ServiceVersion)
			}
		}
	},
	opsv1.TypeVolumeExpansion: func(t *testing.T, spec opsv1.OpsRequestSpec, _, after snapshot) {
		for _, e := range spec.VolumeExpansion {
			for _, pod := range of(t, after.pods, e.ComponentName) {
				for _, size := range e.VolumeClaimTemplates {
					want(t, pod.Name, after.claims[apis.ClaimName(size.Name, pod.Name)].Claim.Capacity, size.Storage)
				}
			}
		}
	},
	opsv1.TypeSwitchover: func(t *testing.T, spec opsv1.OpsRequestSpec, before, after snapshot) {
		for _, s := range spec.Switchover {
			want(t, "the leader before", before.leaders[s.ComponentName], s.InstanceName)
			if leader := after.leaders[s.ComponentName]; leader == s.InstanceName || leader == "" || s.CandidateName != "" && leader != s.CandidateName {
				t.Errorf("%q leads", leader)
			}
		}
	},
	opsv1.TypeExpose: func(t *testing.T, spec opsv1.OpsRequestSpec, before, after snapshot) {
		for _, e := range spec.Expose {
			for _, s := range e.Services {
				name, enable := after.cluster+"-"+e.ComponentName+"-"+s.Name, e.Switch == opsv1.ExposeEnable
				want(t, name+" before and after", []bool{before.services[name] != nil, after.services[name] != nil}, []bool{!enable, enable})
				if service := after.services[name]; service != nil {
					want(t, name, service.Service.Type, s.ServiceType)
					want(t, name+" has an address", len(service.Service.Addresses) > 0, s.ServiceType == corev1.ServiceTypeLoadBalancer)
				}
			}
		}
	},
}
