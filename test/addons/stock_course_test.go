package addons

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

const (
	stageCreate = "create"
	stageDelete = "delete"

	// patience is for a stage in which nothing happens to any pod.
	patience = sandbox.Timeout * 3 / 4
)

// A refusal is an error that will not pass.
type refusal struct{ error }

// A course takes one example through its life on one side.
type course struct {
	*side
	t   *testing.T
	ctx context.Context
	stockExample
	recording
	mark   int    // of the node's journal, at the start of the stage
	copies []call // that the stage has played
	// switched says that the switchover has been asked for.
	switched bool
	resting  rest
	patience time.Duration
}

// A group is the pods of a component, or of one shard.
type group struct {
	cluster, component string
	specName           string // that of the component or the sharding
	def                *podDefinition
	pods               []string
	roles              map[string]string // the pods' labels
}

func (g group) pod(ordinal int) string {
	return fmt.Sprintf("%s-%s-%d", g.cluster, g.component, ordinal)
}

func (s *side) record(t *testing.T, e stockExample, patience time.Duration) *recording {
	c := &course{side: s, t: t, ctx: t.Context(), stockExample: e, patience: patience}
	c.recording = recording{Namespace: e.namespace, ClusterUIDs: map[string]types.UID{}, Definitions: map[string]*podDefinition{}}
	must(t, s.Client.Create(c.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.namespace}}))
	if !c.stage(stageCreate, c.create) {
		_ = c.deleteClusters() // only to stop the retries
		return &c.recording
	}
	groups, err := c.groups(c.own())
	must(t, err)
	scaled := slices.DeleteFunc(slices.Clone(groups), func(g group) bool {
		atLimit := g.def.ReplicasLimit != nil && int64(len(g.pods)) >= g.def.ReplicasLimit.MaxReplicas
		return atLimit || !g.def.has("memberJoin", "memberLeave", "dataLoad", "switchover")
	})
	switched := slices.DeleteFunc(slices.Clone(groups), func(g group) bool {
		return len(g.pods) < 2 || len(g.def.Roles) < 2 || !g.def.has("switchover")
	})
	going := len(scaled) == 0 ||
		c.stage("scale-out", func() error { return c.scale(scaled, "scaleOut", "memberJoin") }) &&
			c.stage("scale-in", func() error { return c.scale(scaled, "scaleIn", "memberLeave") })
	if going && len(switched) > 0 {
		c.stage("switchover", func() error { return c.switchOver(switched) })
	}
	c.stage(stageDelete, c.delete)
	return &c.recording
}

// stage runs and records one, and reports whether it came to an end.
func (c *course) stage(name string, run func() error) bool {
	st := stage{Name: name}
	c.mark, c.copies = c.Node.Mark(), nil
	if err := run(); err != nil {
		st.Stuck = err.Error() + "\n" + c.diagnosis()
	}
	st.Calls = c.calls()
	must(c.t, c.capture(c.ctx, c.namespace, &st))
	for i := range st.Pods {
		def, err := c.definitionOf(c.ctx, &st.Pods[i])
		must(c.t, err)
		c.Definitions[st.Pods[i].Labels[apis.LabelDefinition]] = def
	}
	c.Stages = append(c.Stages, st)
	return st.Stuck == ""
}

func (c *course) journal() node.Journal {
	return c.Node.Journal()[c.mark:].Where(func(e node.Entry) bool { return e.Namespace == c.namespace })
}

func (c *course) calls() []call {
	calls := slices.Clone(c.copies)
	for _, e := range c.journal().Kind(node.ActionDone) {
		if e.Action != "roleProbe" {
			calls = append(calls, call{Action: e.Action, Pod: e.Pod, Role: e.Role, Parameters: e.Parameters})
		}
	}
	return calls
}

// await returns the last error of a check that does not pass while nothing happens to the pods.
func (c *course) await(check func() error) error {
	seen, since := -1, time.Now()
	for {
		err := check()
		if happened := len(c.journal().Kind(node.PodCreated, node.PodReady, node.PodGone)); happened != seen {
			seen, since = happened, time.Now()
		}
		if err == nil || errors.As(err, &refusal{}) || time.Since(since) > c.patience {
			return err
		}
		time.Sleep(400 * time.Millisecond)
	}
}

// settle waits until some Clusters run, done passes, and each group has its leader. Pod 0 leads until the switchover.
func (c *course) settle(objects []*unstructured.Unstructured, done func() error) error {
	return c.await(func() error {
		for _, check := range []func() error{
			func() error { return c.checkRunning(objects) }, done, func() error { return c.checkLeaders(objects) }, c.checkKubeBlocksRests,
		} {
			if err := check(); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *course) checkLeaders(objects []*unstructured.Unstructured) error {
	groups, err := c.groups(objects)
	for _, g := range groups {
		if len(g.def.Roles) < 2 || !g.def.has("roleProbe") {
			continue
		}
		// KubeBlocks may have rolled the pods.
		if !c.switched {
			c.Node.Elect(c.namespace, g.cluster, g.component, g.pod(0))
		}
		leader := c.Node.Leader(c.namespace, g.cluster, g.component)
		for _, pod := range g.pods {
			if role := g.roles[pod]; (pod == leader) != (role == g.def.highestRole()) {
				err = cmp.Or(err, fmt.Errorf("%s leads, and %s has the role %s", leader, pod, role))
			}
		}
	}
	return err
}

func (c *course) create() error {
	for _, objects := range c.stages {
		for _, o := range objects {
			o = o.DeepCopy()
			switch err := c.Client.Create(c.ctx, o); {
			case meta.IsNoMatchError(err):
				c.t.Logf("left out the %s %s, which is for another operator", o.GetKind(), o.GetName())
			case err != nil:
				return err
			case isCluster(o):
				c.ClusterUIDs[o.GetName()] = o.GetUID()
			}
		}
		if err := c.settle(objects, func() error { return c.checkProvisioned(objects) }); err != nil {
			return err
		}
	}
	return nil
}

// cluster is what the test needs of one.
type cluster struct {
	Metadata struct{ Generation int64 }
	Spec     struct {
		ComponentSpecs []struct{ Replicas int }
		Shardings      []struct {
			Shards   int
			Template struct{ Replicas int }
		}
	}
	Status struct {
		ObservedGeneration int64
		Phase, Message     string
	}
}

func (c *course) get(kind, name string, into any) error {
	o := &unstructured.Unstructured{}
	if o.SetGroupVersionKind(appsv1.GroupVersion.WithKind(kind)); kind == "OpsRequest" {
		o.SetGroupVersionKind(opsv1.GroupVersion.WithKind(kind))
	}
	if err := c.Client.Get(c.ctx, client.ObjectKey{Namespace: c.namespace, Name: name}, o); err != nil {
		return err
	}
	return recode(o.Object, into)
}

func (c *course) checkRunning(objects []*unstructured.Unstructured) error {
	for _, o := range objects {
		if isCluster(o) {
			if err := c.checkCluster(o.GetName()); err != nil {
				return fmt.Errorf("the Cluster %s: %w", o.GetName(), err)
			}
		}
	}
	return nil
}

func (c *course) checkCluster(name string) error {
	var cl cluster
	if err := c.get("Cluster", name, &cl); err != nil {
		return err
	}
	if strings.Contains(cl.Status.Message, "not support") {
		return refusal{errors.New(cl.Status.Message)}
	}
	if cl.Status.Phase != "Running" || cl.Status.ObservedGeneration != cl.Metadata.Generation {
		return cmp.Or(c.checkKubeBlocksRefuses(), fmt.Errorf("its phase is %q", cl.Status.Phase))
	}
	wanted := 0
	for _, component := range cl.Spec.ComponentSpecs {
		wanted += component.Replicas
	}
	for _, sharding := range cl.Spec.Shardings {
		wanted += sharding.Shards * sharding.Template.Replicas
	}
	pods, err := c.Pods(c.ctx, name)
	if err != nil || len(pods) < wanted {
		return cmp.Or(err, fmt.Errorf("it has %d of %d pods", len(pods), wanted))
	}
	for _, pod := range pods {
		def, err := c.definitionOf(c.ctx, &pod)
		if err != nil {
			return err
		}
		if !sandbox.Ready(&pod) || def.has("roleProbe") && len(def.Roles) > 0 && pod.Labels[apis.LabelRole] == "" {
			return fmt.Errorf("%s is not Ready, or has no role", pod.Name)
		}
	}
	return nil
}

// Pods returns those of a Cluster in the example's namespace.
func (c *course) Pods(ctx context.Context, cluster string) ([]corev1.Pod, error) {
	return c.Sandbox.Pods(ctx, c.namespace, cluster)
}

func (c *course) groups(objects []*unstructured.Unstructured) (all []group, err error) {
	for _, o := range objects {
		if !isCluster(o) {
			continue
		}
		pods, err := c.Pods(c.ctx, o.GetName())
		if err != nil {
			return nil, err
		}
		byName, roles := map[string]group{}, map[string]string{}
		for _, pod := range pods {
			name := pod.Labels[apis.LabelComponent]
			g := group{cluster: o.GetName(), component: name, specName: cmp.Or(pod.Labels[apis.LabelSharding], name)}
			if g.def, err = c.definitionOf(c.ctx, &pod); err != nil {
				return nil, err
			}
			g.pods, g.roles = append(byName[name].pods, pod.Name), roles
			roles[pod.Name] = pod.Labels[apis.LabelRole]
			byName[name] = g
		}
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			all = append(all, byName[name])
		}
	}
	return all, nil
}

// checkCalled says so if a group's pods have yet to get a call of an action that their definition has.
func (c *course) checkCalled(g group, action, account string) error {
	if !g.def.has(action) || slices.ContainsFunc(c.calls(), func(made call) bool {
		named := account == "" || made.Parameters["KB_ACCOUNT_NAME"] == account
		return made.Action == action && named && strings.HasPrefix(made.Pod, g.cluster+"-"+g.component+"-")
	}) {
		return nil
	}
	return fmt.Errorf("%s got no call of %s %s", g.component, action, account)
}

func (c *course) checkProvisioned(objects []*unstructured.Unstructured) error {
	groups, err := c.groups(objects)
	for _, g := range groups {
		err = cmp.Or(err, c.checkCalled(g, "postProvision", ""))
		for _, account := range g.def.SystemAccounts {
			if !account.InitAccount && account.Statement.Create != "" {
				err = cmp.Or(err, c.checkCalled(g, "accountProvision", account.Name))
			}
		}
	}
	return err
}

// scale adds or removes one pod in each group.
func (c *course) scale(groups []group, direction, action string) error {
	entries := map[string][]fields{}
	for i, g := range groups {
		if sameSharding := i > 0 && g.cluster == groups[i-1].cluster && g.specName == groups[i-1].specName; !sameSharding {
			entries[g.cluster] = append(entries[g.cluster], fields{"componentName": g.specName, direction: fields{"replicaChanges": 1}})
		}
	}
	return c.operate(strings.ToLower(direction), opsv1.TypeHorizontalScaling, "horizontalScaling", entries, func() (err error) {
		for _, g := range groups {
			err = cmp.Or(err, c.playDataCopy(g), c.checkCalled(g, action, ""))
		}
		return err
	})
}

func (c *course) switchOver(groups []group) error {
	c.switched = true
	entries := map[string][]fields{}
	for _, g := range groups {
		entry := fields{"componentName": g.component, "instanceName": g.pod(0), "candidateName": g.pod(1)}
		if g.specName != g.component {
			delete(entry, "componentName")
			entry["componentObjectName"] = g.cluster + "-" + g.component
		}
		entries[g.cluster] = append(entries[g.cluster], entry)
	}
	return c.operate("switchover", opsv1.TypeSwitchover, "switchover", entries, func() (err error) {
		for _, g := range groups {
			if c.Node.Leader(c.namespace, g.cluster, g.component) != g.pod(1) {
				err = fmt.Errorf("%s does not lead", g.pod(1))
			}
		}
		return err
	})
}

// operate submits an op to each Cluster that has entries, and waits until they have succeeded and done passes.
func (c *course) operate(name string, kind opsv1.OpsType, field string, entries map[string][]fields, done func() error) error {
	for cluster, list := range entries {
		manifest, err := json.Marshal(fields{
			"apiVersion": opsv1.GroupVersion.String(), "kind": "OpsRequest", "metadata": fields{"name": cluster + "-" + name},
			"spec": fields{"clusterName": cluster, "type": kind, field: list, "preConditionDeadlineSeconds": 600},
		})
		must(c.t, err)
		if _, err := c.Apply(c.ctx, c.namespace, manifest); err != nil {
			return err
		}
	}
	err := c.await(func() error {
		// The op may need what done plays.
		pending := done()
		for cluster := range entries {
			var op struct{ Status opsv1.OpsRequestStatus }
			if err := c.get("OpsRequest", cluster+"-"+name, &op); err != nil {
				return err
			}
			if op.Status.Phase != opsv1.OpsSucceed {
				status, _ := json.Marshal(op.Status) // It has just been decoded.
				err := fmt.Errorf("the op has the status %s", status)
				if op.Status.Phase.Final() {
					return refusal{err}
				}
				return err
			}
		}
		return pending
	})
	if err != nil {
		return err
	}
	return c.settle(c.own(), done)
}

func (c *course) deleteClusters() (err error) {
	for _, o := range slices.Concat(c.own(), c.stages[0]) {
		if isCluster(o) {
			err = errors.Join(err, client.IgnoreNotFound(c.Client.Delete(c.ctx, o.DeepCopy())))
		}
	}
	return err
}

// delete removes the Clusters, each before those that it refers to.
func (c *course) delete() error {
	refers := func(o *unstructured.Unstructured) bool {
		return strings.Contains(fmt.Sprint(o.Object), "serviceRefs:")
	}
	all := slices.Concat(c.own(), c.stages[0])
	users := slices.DeleteFunc(slices.Clone(all), func(o *unstructured.Unstructured) bool { return !refers(o) })
	for _, o := range append(users, slices.DeleteFunc(all, refers)...) {
		if !isCluster(o) {
			continue
		}
		if err := c.Client.Delete(c.ctx, o.DeepCopy()); err != nil {
			return err
		}
		err := c.await(func() error {
			if err := c.get("Cluster", o.GetName(), &cluster{}); !apierrors.IsNotFound(err) {
				return cmp.Or(err, fmt.Errorf("the Cluster %s is still there", o.GetName()))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
