package kubeblocks

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox/node"
)

// course is how an op came to its result, as far as the planners rely on it.
type course struct {
	// leader is that of the component db at the start. The order of a roll follows from it.
	leader string
	// pods and actions hold "VERB POD", in order.
	pods, actions           []string
	opPhases, clusterPhases []string
	status                  opsv1.OpsRequestStatus
	// objects holds the Cluster, its Components and its InstanceSets at the end, and before the same at the start.
	objects, before []*record.Object
}

var shardInGroup = regexp.MustCompile(`^db-\w{3}/`)

func (c course) facts() facts {
	l := lists{}
	for _, component := range c.status.Components {
		for _, d := range component.ProgressDetails {
			l.add("details", d.ObjectKey, shardInGroup.ReplaceAllString(d.Group, "db-*/"), d.Status)
		}
	}
	for _, condition := range c.status.Conditions {
		l.add("conditions", condition.Type, condition.Status, condition.Reason)
	}
	for _, o := range c.objects {
		if w := o.Workload; w != nil {
			l.add(string(o.Kind), o.Name, w.Replicas, w.Phase, w.Roles, c.generations(o))
		}
	}
	found := l.facts()
	found["op phases"] = strings.Join(slices.Compact(c.opPhases), " ")
	found["Cluster phases"] = strings.Join(slices.Compact(c.clusterPhases), " ")
	// Shards move side by side, and have random names.
	if found["leader"] = c.leader; !slices.ContainsFunc(c.objects, func(o *record.Object) bool { return o.Labels[apis.LabelSharding] != "" }) {
		found["order"], found["actions"] = inOrder(c.pods), inOrder(c.actions)
	}
	var last any
	_ = json.Unmarshal(draft.JSON(c.status.LastConfiguration), &last) // It was just encoded.
	found.flatten("lastConfiguration", last)
	return found
}

func find(objects []*record.Object, kind record.Kind, name string) *record.Object {
	if i := slices.IndexFunc(objects, func(o *record.Object) bool { return o.Kind == kind && o.Name == name }); i >= 0 {
		return objects[i]
	}
	return &record.Object{}
}

// generations says how those of a Component or an InstanceSet relate. Their numbers depend on timing.
func (c course) generations(o *record.Object) string {
	parent := find(c.objects, record.KindCluster, db.Cluster)
	if o.Kind == record.KindInstanceSet {
		parent = find(c.objects, record.KindComponent, o.Name)
	}
	return fmt.Sprintf("raised=%t observed=%t current=%t", o.Generation > find(c.before, o.Kind, o.Name).Generation,
		o.Workload.ObservedGeneration == o.Generation, o.Workload.ParentGeneration == parent.Generation)
}

// checkRest says what lags. The Cluster's status can look settled before its Components have begun on a change.
func (c course) checkRest() error {
	phase := record.As[appsv1.Cluster](find(c.objects, record.KindCluster, db.Cluster)).Status.Phase
	if phase != appsv1.ClusterRunning && phase != appsv1.ClusterStopped {
		return fmt.Errorf("the Cluster is %s", phase)
	}
	for _, o := range c.objects {
		if o.Workload == nil {
			continue
		}
		otherPhase := o.Kind == record.KindComponent && o.Workload.Phase != string(phase)
		if otherPhase || o.Workload.ObservedGeneration != o.Generation {
			return fmt.Errorf("%s is at generation %d, with %+v", o.Ref, o.Generation, o.Workload)
		}
	}
	return nil
}

// inOrder lists events without repeats. Pods that are created or joined together come in no order, so they are sorted.
func inOrder(events []string) string {
	for from, to := 0, 1; from < len(events); from, to = to, to+1 {
		verb, _, _ := strings.Cut(events[from], " ")
		for to < len(events) && strings.HasPrefix(events[to], verb+" ") {
			to++
		}
		if verb == string(node.PodCreated) || verb == "memberJoin" {
			slices.Sort(events[from:to])
		}
	}
	return strings.Join(slices.Compact(events), ", ")
}

// followCourse begins to watch. The function that it returns stops, and gives the facts of an op's course.
func followCourse(e *harness.Env) func(op string) facts {
	client, err := dynamic.NewForConfig(e.Config)
	e.Must(err)
	of := func(kind record.Kind) dynamic.ResourceInterface {
		gvr, _ := kinds.Resource(kind)
		return client.Resource(gvr).Namespace(e.Namespace)
	}
	c, mark := course{leader: e.Node.Leader(e.Namespace, db.Cluster, db.Component), before: summaries(e, of)}, e.Node.Mark()
	clusterPhases, opPhases := watchPhases(e, of(record.KindCluster)), watchPhases(e, of(record.KindOpsRequest))
	return func(op string) facts {
		e.Eventually("the manager to come to rest", func() error {
			c.objects = summaries(e, of)
			return c.checkRest()
		})
		c.status = e.Op(op).Status
		c.clusterPhases, c.opPhases = clusterPhases(db.Cluster), opPhases(op)
		for _, entry := range e.Journal(mark) {
			switch entry.Kind {
			case node.PodCreated, node.PodDeleted, node.PodGone, node.ImageChanged:
				c.pods = append(c.pods, string(entry.Kind)+" "+entry.Pod)
			case node.ActionCalled:
				c.actions = append(c.actions, entry.Action+" "+entry.Pod)
			}
		}
		return c.facts()
	}
}

// summaries returns the Cluster, its Components and its InstanceSets as the log would hold them.
func summaries(e *harness.Env, of func(record.Kind) dynamic.ResourceInterface) (all []*record.Object) {
	for _, kind := range []record.Kind{record.KindCluster, record.KindComponent, record.KindInstanceSet} {
		list, err := of(kind).List(e.T.Context(), metav1.ListOptions{})
		// Where opslog runs alone, the last two are not served.
		if apierrors.IsNotFound(err) {
			continue
		}
		e.Must(err)
		for i := range list.Items {
			o, err := convert.New([]byte("key")).Object(&list.Items[i])
			e.Must(err)
			all = append(all, o)
		}
	}
	return all
}

// watchPhases returns a function that gives every phase which an object has had from now until its call.
func watchPhases(e *harness.Env, resource dynamic.ResourceInterface) func(name string) []string {
	start, err := resource.List(e.T.Context(), metav1.ListOptions{})
	e.Must(err)
	return func(name string) (phases []string) {
		note := func(u *unstructured.Unstructured) {
			if phase, _, _ := unstructured.NestedString(u.Object, "status", "phase"); phase != "" && u.GetName() == name {
				phases = append(phases, phase)
			}
		}
		seen := ""
		for i, u := range start.Items {
			if note(&start.Items[i]); u.GetName() == name {
				seen = u.GetResourceVersion()
			}
		}
		last, err := resource.Get(e.T.Context(), name, metav1.GetOptions{})
		e.Must(err)
		history, err := resource.Watch(e.T.Context(), metav1.ListOptions{ResourceVersion: start.GetResourceVersion()})
		e.Must(err)
		defer history.Stop()
		for seen != last.GetResourceVersion() {
			event := <-history.ResultChan()
			u, ok := event.Object.(*unstructured.Unstructured)
			if !ok {
				e.T.Fatalf("the history of %s breaks off: %v", name, event.Object)
			}
			note(u)
			seen = u.GetResourceVersion()
		}
		return phases
	}
}
