package kubeblocks

import (
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// documented lists every difference that is meant, with words from its row in docs/reference/kubeblocks.md.
var documented = []struct{ difference, row string }{
	{`\S+ spec\.\S+\.podUpdatePolicy: kubeblocks "PreferInPlace", operate "PreferInPlace", standalone ""`, "`podUpdatePolicy` left out"},
	{`\S+/upgrade new pods: kubeblocks "", operate ".+", standalone ".+"`, "An upgrade's pods"},
	{`\S+ spec\.\S+\.nodePort: kubeblocks "\d+", operate "\d+", standalone ""`, "An exposed Service's node port"},
	{`shard-members/(remove|out) kept claims: kubeblocks "", operate "", standalone ".+"`, "A shard must be drained before it is deleted"},
}

// facts maps "script/step fact" to its value.
type facts map[string]string

// TestSameOpsSameResults runs the scripts under each controller, and compares what each op leaves.
func TestSameOpsSameResults(t *testing.T) {
	k := install(t, sandbox.Options{})
	var standalone facts
	var aside sync.WaitGroup
	defer aside.Wait()
	aside.Go(func() {
		t.Run("alone", func(t *testing.T) { standalone, _ = play(alone(t), "standalone") })
	})
	kubeBlocks, course := play(k.Env, "kubeblocks")
	t.Run("stand-in", func(t *testing.T) { compareStandIn(t, kubeBlocks, course) })
	t.Run("opslog", func(t *testing.T) {
		k.restartManager(false)
		k.StartEngineIn("operate")
		operate, _ := play(k.With(t), "operate")
		k.Replay("-A")
		aside.Wait()
		compareOpslog(t, kubeBlocks, operate, standalone)
	})
}

func compareOpslog(t *testing.T, kubeBlocks, operate, standalone facts) {
	table, err := os.ReadFile("../../docs/reference/kubeblocks.md")
	if err != nil {
		t.Fatal(err)
	}
	all := maps.Clone(kubeBlocks)
	maps.Copy(all, operate)
	maps.Copy(all, standalone)
	var differences []string
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if kubeBlocks[key] != operate[key] || kubeBlocks[key] != standalone[key] {
			const format = "%s: kubeblocks %q, operate %q, standalone %q"
			differences = append(differences, fmt.Sprintf(format, key, kubeBlocks[key], operate[key], standalone[key]))
		}
	}
	t.Logf("%d facts compared, of which %d differ", len(all), len(differences))
	for _, d := range documented {
		before := len(differences)
		if differences = slices.DeleteFunc(differences, regexp.MustCompile("^"+d.difference+"$").MatchString); len(differences) == before {
			t.Errorf("no longer differs: %s", d.difference)
		}
		if !strings.Contains(string(table), d.row) {
			t.Errorf("docs/reference/kubeblocks.md lacks %q", d.row)
		}
	}
	for _, difference := range differences {
		t.Error(difference)
	}
}

// play returns what each op left, and the course that it took.
func play(site *harness.Env, controller string) (results, course facts) {
	var mu sync.Mutex
	results, course = facts{}, facts{}
	tests := map[string]func(*harness.Env){}
	for name, s := range scripts {
		tests[name] = func(e *harness.Env) {
			create(e, s.cluster)
			for _, step := range s.steps {
				before, courseSince := e.PodUIDs(db), followCourse(e)
				step.run(e, step.name)
				e.AwaitEnd(step.name)
				awaitRest(e)
				took := courseSince(step.name)
				left := inspect(e, step.name).facts(before)
				e.T.Logf("%s %s/%s left %s", controller, name, step.name, draft.JSON([]facts{left, took}))
				mu.Lock()
				results.add(name+"/"+step.name, left)
				course.add(name+"/"+step.name, took)
				mu.Unlock()
			}
		}
	}
	together(site, controller, tests)
	return results, course
}

func (f facts) add(step string, found facts) {
	for fact, value := range found {
		f[step+" "+fact] = value
	}
}

// Shards get random names.
var shardSuffix = regexp.MustCompile(`shop-db-[bcdfghjklmnpqrstvwxz2456789]{3}\b`)

func anyShard(text string) string { return shardSuffix.ReplaceAllString(text, "shop-db-*") }

// result is what an op has left.
type result struct {
	status   opsv1.OpsRequestStatus
	spec     any
	pods     []corev1.Pod
	claims   []corev1.PersistentVolumeClaim
	services []corev1.Service
}

func inspect(e *harness.Env, op string) result {
	claims, err := e.Claims(e.T.Context(), e.Namespace, db.Cluster)
	e.Must(err)
	var services corev1.ServiceList
	e.Must(e.Client.List(e.T.Context(), &services, client.InNamespace(e.Namespace)))
	return result{e.Op(op).Status, e.AwaitObject(record.KindCluster, db.Cluster).Object["spec"], e.Pods(db), claims, services.Items}
}

// lists gathers facts that are a list each, in no order.
type lists map[string][]string

func (l lists) add(fact, name string, detail ...any) {
	l[fact] = append(l[fact], strings.TrimSpace(anyShard(name)+" "+fmt.Sprintln(detail...)))
}

func (l lists) facts() facts {
	found := facts{}
	for fact, list := range l {
		found[fact] = strings.Join(slices.Sorted(slices.Values(list)), ", ")
	}
	return found
}

func (r result) facts(before map[string]types.UID) facts {
	l := lists{}
	for _, pod := range r.pods {
		c := pod.Spec.Containers[0]
		l.add("pods", pod.Name)
		// KubeBlocks spells out the registry that a short name implies.
		l.add("images", pod.Name, path.Base(c.Image))
		requests, limits := c.Resources.Requests, c.Resources.Limits
		l.add("resources", pod.Name, requests.Cpu(), requests.Memory(), limits.Cpu(), limits.Memory())
		if before[pod.Name] != pod.UID {
			l.add("new pods", pod.Name)
		}
	}
	for _, claim := range r.claims {
		fact := "claims"
		if kept(claim) {
			fact = "kept claims"
		}
		l.add(fact, claim.Name, claim.Spec.Resources.Requests.Storage(), claim.Status.Capacity.Storage())
	}
	for _, service := range r.services {
		if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
			l.add("load balancers", service.Name, service.Spec.Ports[0].Port, service.Spec.Selector[apis.LabelRole])
		}
	}
	found := l.facts()
	found["phase"], found["progress"] = string(r.status.Phase), r.status.Progress
	found.flatten("spec", r.spec)
	return found
}

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:]{8}(Z|[+-][\d:]{5})`)

// flatten adds a fact for each value beneath a path. An empty map or list is the same as none.
func (f facts) flatten(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			f.flatten(path+"."+key, child)
		}
	case []any:
		for i, child := range value {
			f.flatten(fmt.Sprint(path, ".", i), child)
		}
	default:
		// The CRD of KubeBlocks 1.1 spells this default out.
		if strings.HasSuffix(path, ".flatInstanceOrdinal") && value == false {
			return
		}
		f[path] = timestamp.ReplaceAllString(fmt.Sprint(value), "TIME")
	}
}
