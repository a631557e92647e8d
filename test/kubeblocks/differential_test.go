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
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// documented lists every difference that is meant, with words from its row in docs/adoption.md.
var documented = []struct{ difference, row string }{
	{`\S+ spec\.\S+\.podUpdatePolicy: stock "PreferInPlace", operate "PreferInPlace", standalone ""`, "`podUpdatePolicy` left out"},
	{`\S+/upgrade new pods: stock "", operate "", standalone ".+"`, "An upgrade's pods"},
	{`\S+ spec\.\S+\.nodePort: stock "\d+", operate "\d+", standalone ""`, "An exposed Service's node port"},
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
		t.Run("alone", func(t *testing.T) { standalone = play(alone(t), "standalone") })
	})
	stock := play(k.Env, "stock")
	k.restartManager(false)
	k.StartEngineIn("operate")
	operate := play(k.Env, "operate")
	k.Replay("-A")
	aside.Wait()

	table, err := os.ReadFile("../../docs/adoption.md")
	k.Must(err)
	all := maps.Clone(stock)
	maps.Copy(all, operate)
	maps.Copy(all, standalone)
	var differences []string
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if stock[key] != operate[key] || stock[key] != standalone[key] {
			differences = append(differences, fmt.Sprintf("%s: stock %q, operate %q, standalone %q", key, stock[key], operate[key], standalone[key]))
		}
	}
	t.Logf("%d facts compared, of which %d differ", len(all), len(differences))
	for _, d := range documented {
		before := len(differences)
		if differences = slices.DeleteFunc(differences, regexp.MustCompile("^"+d.difference+"$").MatchString); len(differences) == before {
			t.Errorf("no longer differs: %s", d.difference)
		}
		if !strings.Contains(string(table), d.row) {
			t.Errorf("docs/adoption.md lacks %q", d.row)
		}
	}
	for _, difference := range differences {
		t.Error(difference)
	}
}

func play(site *harness.Env, controller string) facts {
	var mu sync.Mutex
	all, tests := facts{}, map[string]func(*harness.Env){}
	for name, s := range scripts {
		tests[name] = func(e *harness.Env) {
			create(e, s.cluster)
			for _, step := range s.steps {
				before := e.PodUIDs(db)
				step.run(e, step.name)
				status := e.AwaitEnd(step.name).Status
				awaitRest(e)
				found := inspect(e, before)
				found["phase"], found["progress"] = string(status.Phase), status.Progress
				e.T.Logf("%s %s/%s left %s", controller, name, step.name, draft.JSON(found))
				mu.Lock()
				for fact, value := range found {
					all[name+"/"+step.name+" "+fact] = value
				}
				mu.Unlock()
			}
		}
	}
	together(site, controller, tests)
	return all
}

// Shards get random names.
var shardSuffix = regexp.MustCompile(`shop-db-[bcdfghjklmnpqrstvwxz2456789]{3}\b`)

func inspect(e *harness.Env, before map[string]types.UID) facts {
	lists := map[string][]string{}
	add := func(fact, name string, detail ...any) {
		lists[fact] = append(lists[fact], strings.TrimSpace(shardSuffix.ReplaceAllString(name, "shop-db-*")+" "+fmt.Sprintln(detail...)))
	}
	for _, pod := range e.Pods(db) {
		c := pod.Spec.Containers[0]
		add("pods", pod.Name)
		// KubeBlocks spells out the registry that a short name implies.
		add("images", pod.Name, path.Base(c.Image))
		add("resources", pod.Name, c.Resources.Requests.Cpu(), c.Resources.Requests.Memory(), c.Resources.Limits.Cpu(), c.Resources.Limits.Memory())
		if before[pod.Name] != pod.UID {
			add("new pods", pod.Name)
		}
	}
	claims, err := e.Claims(e.T.Context(), e.Namespace, db.Cluster)
	e.Must(err)
	for _, claim := range claims {
		add("claims", claim.Name, claim.Spec.Resources.Requests.Storage(), claim.Status.Capacity.Storage())
	}
	var services corev1.ServiceList
	e.Must(e.Client.List(e.T.Context(), &services, client.InNamespace(e.Namespace)))
	for _, service := range services.Items {
		if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
			add("load balancers", service.Name, service.Spec.Ports[0].Port, service.Spec.Selector[apis.LabelRole])
		}
	}
	found := facts{}
	for fact, list := range lists {
		found[fact] = strings.Join(slices.Sorted(slices.Values(list)), ", ")
	}
	found.flatten("spec", e.AwaitObject(record.KindCluster, db.Cluster).Object["spec"])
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
		f[path] = timestamp.ReplaceAllString(fmt.Sprint(value), "TIME")
	}
}
