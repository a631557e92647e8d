package model_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/yaml"

	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
	"github.com/opslog/opslog/test/scenarios/standard"
)

// A change is the OpsRollout "patch" in the default namespace, by alice, and the Clusters that it may find.
type change struct {
	*model.Engine
	t *testing.T
}

const (
	restartAll = "selector: {matchLabels: {tier: gold}}, template: {spec: {type: Restart, restart: [{componentName: db}]}}"
	// restartAndVanish has its ops removed as soon as they end.
	restartAndVanish = "selector: {}, template: {spec: {type: Restart, restart: [{componentName: db}], ttlSecondsAfterSucceed: 1}}"
	// restartOrGiveUp has an op end once it has been stuck for long enough to need a person.
	restartOrGiveUp = "selector: {}, template: {spec: {type: Restart, restart: [{componentName: db}], timeoutSeconds: 120}}"
)

var patchRef = model.Ref(record.KindOpsRollout, "patch")

// newChange makes Clusters of one pod, each named NAME or NAMESPACE/NAME.
func newChange(t *testing.T, clusters ...string) *change {
	world := model.New(model.Options{Converter: convert.New([]byte("key")), Webhook: true})
	c := &change{Engine: model.NewEngine(world), t: t}
	must(t, world.Apply("kubectl", standard.Definitions))
	for _, name := range clusters {
		c.addCluster(name, "gold")
	}
	settle(t, c.Engine)
	t.Cleanup(func() { checkReplay(t, c.Engine) })
	return c
}

func clusterRef(name string) record.Ref {
	if namespace, name, qualified := strings.Cut(name, "/"); qualified {
		return record.Ref{Kind: record.KindCluster, Namespace: namespace, Name: name}
	}
	return model.Ref(record.KindCluster, name)
}

func (c *change) addCluster(name, tier string) {
	ref := clusterRef(name)
	cluster, err := standard.Cluster(ref.Name, standard.Changes{Component: standard.Fields{"replicas": 1}})
	must(c.t, err)
	cluster["metadata"] = standard.Fields{"namespace": ref.Namespace, "name": ref.Name, "labels": standard.Fields{"tier": tier}}
	must(c.t, c.World.Put("kubectl", cluster))
}

func (c *change) apply(spec string) {
	c.t.Helper()
	must(c.t, c.World.Apply("alice", []byte("apiVersion: opslog.io/v1\nkind: OpsRollout\nmetadata: {name: patch}\nspec: {"+spec+"}")))
}

func (c *change) annotate(ref record.Ref, key, value string) {
	c.t.Helper()
	must(c.t, c.World.Patch("bob", ref, fmt.Appendf(nil, `{"metadata": {"annotations": {"opslog.io/%s": %q}}}`, key, value)))
}

func (c *change) forgeStatus(text string) {
	c.t.Helper()
	body, err := yaml.YAMLToJSON([]byte("status: " + text))
	must(c.t, err)
	must(c.t, c.World.Write("mallory", record.Step{Verb: record.VerbStatus, Target: patchRef, Body: body}))
}

func (c *change) forgeTarget(name string) {
	o := c.World.Get(clusterRef(name))
	c.forgeStatus(fmt.Sprintf("{targets: [{namespace: %s, clusterName: %s, clusterUID: %s, phase: Pending}]}", o.Namespace, o.Name, o.UID))
}

func (c *change) run(span time.Duration) {
	c.t.Helper()
	must(c.t, c.Run(span))
}

func (c *change) until(done func() bool) {
	c.t.Helper()
	reached, err := c.RunUntil(time.Hour, done)
	if must(c.t, err); !reached {
		c.t.Fatalf("it never came to that: %+v", c.status())
	}
}

func (c *change) status() opslogv1.OpsRolloutStatus {
	return record.As[opslogv1.OpsRollout](c.World.Get(patchRef)).Status
}

// made returns the creation of each op, in order.
func (c *change) made() model.Journal {
	return c.World.Journal().Of(record.KindOpsRequest, model.Created)
}

func (c *change) wantOps(clusters ...string) {
	c.t.Helper()
	var got []string
	for _, e := range c.made() {
		got = append(got, strings.TrimPrefix(e.Key().String(), model.Namespace+"/"))
	}
	if !slices.Equal(got, clusters) {
		c.t.Fatalf("ops were made for %v, want %v; the status is %+v", got, clusters, c.status())
	}
}

// want checks the status: its phase, its progress, and some words of its Ready condition, which repeats any wait.
func (c *change) want(phase opslogv1.RolloutPhase, progress, words string) {
	c.t.Helper()
	s := c.status()
	ready := apimeta.FindStatusCondition(s.Conditions, opslogv1.ConditionReady)
	if s.Phase != phase || s.Progress != progress || ready == nil || !strings.Contains(ready.Message, words) {
		c.t.Fatalf("got %s %s with %+v, want %s %s with %q", s.Phase, s.Progress, ready, phase, progress, words)
	}
	stalled := phase == opslogv1.RolloutStopped || phase.Final() && phase != opslogv1.RolloutSucceed
	healthFits := apimeta.IsStatusConditionTrue(s.Conditions, opslogv1.ConditionReady) == (phase == opslogv1.RolloutSucceed) &&
		apimeta.IsStatusConditionTrue(s.Conditions, opslogv1.ConditionStalled) == stalled
	if !healthFits {
		c.t.Errorf("%s has the conditions %+v", phase, s.Conditions)
	}
}

func (c *change) wantTargets(want string) {
	c.t.Helper()
	var got []string
	for _, target := range c.status().Targets {
		got = append(got, fmt.Sprintf("%s:%d:%s", target.ClusterName, target.Batch, target.Phase))
	}
	if strings.Join(got, " ") != want {
		c.t.Errorf("the targets are %v, want %s", got, want)
	}
}

// breakAfterRestart has the next pod of a Cluster fail to pull its image.
func (c *change) breakAfterRestart(cluster string) {
	c.World.SetFault(model.Fault{Kind: model.ImagePull, Name: cluster + "-db-0"})
}
