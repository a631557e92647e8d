package kubeblocks

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
	"github.com/opslog/opslog/test/model/manager"
	"github.com/opslog/opslog/test/sandbox"
)

const user = "kubectl"

var shop = record.Key{Namespace: model.Namespace, Name: db.Cluster}

// unmodelled lists the differences between the real manager and its stand-in that are meant.
var unmodelled = []string{
	// The model knows no CRD schema, so it fills in no default, and it gives out no node port.
	`\S+ spec\.\S+\.podUpdatePolicy: real "PreferInPlace", stand-in ""`,
	`\S+ spec\.\S+\.protocol: real "TCP", stand-in ""`,
	`\S+ spec\.\S+\.nodePort: real "\d+", stand-in ""`,
	`templates/vscale lastConfiguration\.\S+\.replicas: real "1", stand-in ""`,
	// The sandbox's pods start at once, so the real manager may pass over a phase while it is busy.
	`\S+/expand Cluster phases: real "Running", stand-in "Running Updating Running"`,
	`shard-members/add Cluster phases: real "Running (Creating |Updating )?Running", stand-in "Running Creating Updating Running"`,
}

// compareStandIn runs the scripts on the stand-in, and compares all facts with those of the real manager.
func compareStandIn(t *testing.T, results, course facts) {
	theirs, rehearsed, compared := maps.Clone(results), facts{}, 0
	maps.Copy(theirs, course)
	var differences []string
	for _, name := range slices.Sorted(maps.Keys(scripts)) {
		s := newStandIn(t, scripts[name].cluster)
		for _, step := range scripts[name].steps {
			if step.rehearse == nil {
				break
			}
			prefix := name + "/" + step.name
			s.FailOver(model.Ref(record.KindPod, theirs[prefix+" leader"]))
			s.rest()
			rehearsed.add(prefix, s.play(step))
			for _, key := range keysOfStep(prefix, theirs, rehearsed) {
				if compared++; theirs[key] != rehearsed[key] && !differsAs11Does(key, theirs[key], rehearsed[key]) {
					differences = append(differences, fmt.Sprintf("%s: real %q, stand-in %q", key, theirs[key], rehearsed[key]))
				}
			}
		}
	}
	t.Logf("%d facts compared, of which %d differ", compared, len(differences))
	for _, pattern := range unmodelled {
		differences = slices.DeleteFunc(differences, regexp.MustCompile("^"+pattern+"$").MatchString)
	}
	for _, difference := range differences {
		t.Error(difference)
	}
}

// differsAs11Does allows for the two ways in which the manager of 1.1 is unlike 1.0's, which the stand-in plays.
// It stops all pods at once, and may call the actions of a scale-in a second time.
func differsAs11Does(key, theirs, rehearsed string) bool {
	if kb, _ := sandbox.KubeBlocksFromEnv(); !is11(kb) {
		return false
	}
	if strings.HasSuffix(key, "/stop order") {
		sorted := func(list string) []string { return slices.Sorted(strings.SplitSeq(list, ", ")) }
		return slices.Equal(sorted(theirs), sorted(rehearsed))
	}
	return strings.HasSuffix(key, " actions") && strings.Contains(rehearsed, "memberLeave") && theirs == rehearsed+", "+rehearsed
}

func keysOfStep(step string, a, b facts) []string {
	keys := slices.Concat(slices.Collect(maps.Keys(a)), slices.Collect(maps.Keys(b)))
	keys = slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, step+" ") })
	return slices.Compact(slices.Sorted(slices.Values(keys)))
}

// standIn is the Cluster db on the model of Kubernetes, under the stand-in for the manager.
type standIn struct {
	*model.World
	t *testing.T
}

func newStandIn(t *testing.T, cluster string) *standIn {
	s := &standIn{model.New(model.Options{}), t}
	definitions, err := os.ReadFile("testdata/definitions.yaml")
	s.must(err)
	s.must(s.Apply(user, definitions))
	s.must(s.Apply(user, []byte(clusterManifest(cluster))))
	manager.Start(s.World, true)
	s.rest()
	return s
}

func (s *standIn) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *standIn) rest() { s.Advance(s.Now().Add(2 * time.Minute)) }

func (s *standIn) request(name, fields string) {
	s.must(s.Apply(user, fmt.Appendf(nil, "kind: OpsRequest\nmetadata: {name: %s}\nspec: {clusterName: shop, %s}", name, fields)))
	s.rest()
}

func (s *standIn) summaries() []*record.Object {
	return slices.Concat(s.List(record.KindCluster), s.List(record.KindComponent), s.List(record.KindInstanceSet))
}

// play returns the facts of a step's result and of its course.
func (s *standIn) play(step step) facts {
	uids, mark := map[string]types.UID{}, len(s.Journal())
	for _, pod := range s.List(record.KindPod) {
		uids[pod.Name] = types.UID(pod.UID)
	}
	c := course{leader: s.Leader(shop, db.Component), before: s.summaries()}
	c.clusterPhases = []string{string(record.As[appsv1.Cluster](c.before[0]).Status.Phase)}
	step.rehearse(s, step.name)
	s.rest()
	c.status, c.objects = record.As[opsv1.OpsRequest](s.Get(model.Ref(record.KindOpsRequest, step.name))).Status, s.summaries()
	for _, e := range s.Journal()[mark:] {
		switch cluster, op := record.As[appsv1.Cluster](e.Object), record.As[opsv1.OpsRequest](e.Object); {
		case cluster != nil:
			c.clusterPhases = append(c.clusterPhases, string(cluster.Status.Phase))
		case op != nil && op.Name == step.name && op.Status.Phase != "":
			c.opPhases = append(c.opPhases, string(op.Status.Phase))
		case e.Call != nil:
			c.actions = append(c.actions, e.Call.Name+" "+e.Name)
		case e.Pod != nil && slices.Contains([]model.EntryKind{model.Created, model.Deleted, model.Gone, model.ImageChanged}, e.Kind):
			c.pods = append(c.pods, string(e.Kind)+" "+e.Name)
		}
	}
	found := s.result(c.status).facts(uids)
	maps.Copy(found, c.facts())
	return found
}

func (s *standIn) result(status opsv1.OpsRequestStatus) result {
	cluster, _ := s.Stored(model.Ref(record.KindCluster, db.Cluster))
	r := result{status: status, spec: cluster["spec"]}
	for _, o := range s.List(record.KindPod) {
		pod := s.Written(o.Ref).(*corev1.Pod).DeepCopy()
		pod.Spec.Containers[0].Image = strings.TrimPrefix(o.Pod.Containers[0].RunningImage, "docker.io/library/")
		r.pods = append(r.pods, *pod)
	}
	for _, o := range s.List(record.KindClaim) {
		claim := *s.Written(o.Ref).(*corev1.PersistentVolumeClaim)
		claim.Status.Capacity = corev1.ResourceList{corev1.ResourceStorage: o.Claim.Capacity}
		r.claims = append(r.claims, claim)
	}
	for _, o := range s.List(record.KindService) {
		r.services = append(r.services, *s.Written(o.Ref).(*corev1.Service))
	}
	return r
}
