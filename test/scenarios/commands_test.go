package scenarios

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/datadriven"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/deploy"
	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
	"github.com/opslog/opslog/test/scenarios/standard"
)

const (
	user = "kubectl"
	// givenStop is the op with which "given stopped" begins.
	givenStop = "given-stop"
)

// begin starts afresh, from the standard cluster, a shipped example or nothing.
func (s *scenario) begin(d *datadriven.TestData) {
	var given struct {
		standard.Changes
		Definition standard.Fields
		// Sharding is a merge patch of the ShardingDefinition's spec.
		Sharding standard.Fields
		// Ops holds the specs of OpsDefinitions, by name.
		Ops map[string]standard.Fields
	}
	s.must(yaml.UnmarshalStrict([]byte(d.Input), &given))
	options := model.Options{Converter: convert.New([]byte("key")), PodStart: s.duration(d, "pod-start"), NodeCPU: resource.MustParse("4")}
	s.given, s.world = new(*d), model.New(options)
	s.engine = model.NewEngine(s.world)
	s.rules, s.told, s.manager = newRules(s.engine), transcript{}, nil
	s.setMode(cmp.Or(record.Mode(arg(d, "mode")), s.mode, record.ModeStandalone))
	s.cluster, s.component = record.Key{Namespace: model.Namespace, Name: cmp.Or(arg(d, "name"), "c")}, "db"
	if d.HasArg("fault") {
		s.world.SetFault(model.Fault{Kind: s.faultKind(arg(d, "fault"))})
	}
	s.engine.Epoch.InPlaceResize = !d.HasArg("no-resize")
	if d.HasArg("no-pod-deletion") {
		s.engine.Epoch.Forbidden = []record.Permission{{Verb: "delete", Kind: record.KindPod}}
	}
	if d.HasArg("tools") {
		s.engine.Epoch.Tools = &record.Tools{Image: "tools:1", Namespace: "system", Account: "exec"}
	}
	s.furnish(d)

	if example := arg(d, "example"); example != "" {
		for _, folder := range []fs.FS{deploy.Definitions, deploy.Examples} {
			manifest, err := fs.ReadFile(folder, example+".yaml")
			s.must(err)
			s.must(s.world.Apply(user, manifest))
		}
		s.cluster = s.world.List(record.KindCluster)[0].Key()
		s.component = s.spec().ComponentSpecs[0].Name
	} else {
		s.must(s.world.Apply(user, standard.Definitions))
		if d.HasArg("tunable") {
			s.must(s.world.Apply(user, []byte(tunableManifests)))
			s.must(s.world.Patch(user, model.Ref(record.KindComponentDefinition, "db"), []byte(tunableDefinition)))
		}
		if given.Definition != nil {
			s.must(s.world.Patch(user, model.Ref(record.KindComponentDefinition, "db"), s.json(standard.Fields{"spec": given.Definition})))
		}
		if given.Sharding != nil {
			s.must(s.world.Patch(user, model.Ref(record.KindShardingDefinition, "db-shards"), s.json(standard.Fields{"spec": given.Sharding})))
		}
		for _, name := range slices.Sorted(maps.Keys(given.Ops)) {
			s.must(s.world.Put(user, standard.OpsDefinition(name, given.Ops[name])))
		}
		if given.Shards > 0 {
			s.component = "s"
		}
		if !d.HasArg("no-cluster") {
			cluster, err := standard.Cluster(s.cluster.Name, given.Changes)
			s.must(err)
			s.must(s.world.Put(user, cluster))
		}
	}
	s.runUntil(time.Hour, s.engine.Quiet)
	if d.HasArg("stopped") {
		s.submitOp(givenStop, "stop: []")
		s.runUntil(time.Hour, s.engine.Quiet)
	}
	s.told.start = s.world.Now()
}

func (s *scenario) json(value any) []byte {
	raw, err := json.Marshal(value)
	s.must(err)
	return raw
}

// submit creates an op, or one for each name given.
func (s *scenario) submit(d *datadriven.TestData) {
	for i := 0; word(d, i) != ""; i++ {
		s.submitOp(word(d, i), d.Input)
	}
}

func (s *scenario) submitOp(name, text string) {
	op, err := standard.Op(name, s.cluster.Name, s.component, text)
	s.must(err)
	// The model has no schema to refuse it with, and the engine would pass it over.
	if err := json.Unmarshal(s.json(op), &opsv1.OpsRequest{}); err != nil {
		s.must(fmt.Errorf("op %s is no OpsRequest (the short form works for the types in standard.go): %w", name, err))
	}
	s.must(s.world.Put(user, op))
}

func (s *scenario) cancel(d *datadriven.TestData) {
	s.must(s.world.Patch(user, model.Ref(record.KindOpsRequest, word(d, 0)), []byte(`{"spec": {"cancel": true}}`)))
}

func (s *scenario) apply(d *datadriven.TestData) {
	s.must(s.world.Apply(cmp.Or(arg(d, "as"), user), []byte(d.Input)))
}

// patch takes a merge patch or a JSON patch, in YAML, for an object. With no object, it sets fields of the first component.
func (s *scenario) patch(d *datadriven.TestData) {
	patch, err := yaml.YAMLToJSON([]byte(d.Input))
	s.must(err)
	target := model.Ref(record.KindCluster, s.cluster.Name)
	if word(d, 0) != "" {
		target = s.ref(word(d, 0))
	} else {
		var fields standard.Fields
		var edits []standard.Fields
		s.must(json.Unmarshal(patch, &fields))
		for name, value := range fields {
			edit := standard.Fields{"op": "add", "path": "/spec/componentSpecs/0/" + name, "value": value}
			if value == nil {
				edit["op"] = "remove"
			}
			edits = append(edits, edit)
		}
		patch = s.json(edits)
	}
	s.must(s.world.Patch(cmp.Or(arg(d, "as"), user), target, patch))
}

func (s *scenario) ref(text string) record.Ref {
	kind, name, _ := strings.Cut(text, "/")
	short := map[string]record.Kind{"PVC": record.KindClaim, "Job": record.KindJob, "OpsDefinition": record.KindOpsDefinition}
	if full, found := short[kind]; found {
		return model.Ref(full, name)
	}
	return model.Ref(record.Kind(kind), name)
}

func (s *scenario) existing(ref record.Ref) *record.Object {
	o := s.world.Get(ref)
	if o == nil {
		s.must(fmt.Errorf("there is no %s", ref))
	}
	return o
}

func (s *scenario) delete(d *datadriven.TestData) {
	remove := s.world.Delete
	if arg(d, "cascade") == "orphan" {
		remove = s.world.Orphan
	}
	s.must(remove(user, s.ref(word(d, 0))))
}

func (s *scenario) evict(d *datadriven.TestData) { s.world.Evict(s.ref("Pod/" + word(d, 0))) }

func (s *scenario) shutDown(d *datadriven.TestData) {
	s.world.End(s.ref("Pod/"+word(d, 0)), corev1.PodSucceeded)
}

// exit has a container end and start again, with no change in the pod's readiness. One that the pod lacks is taken to be injected.
func (s *scenario) exit(d *datadriven.TestData) {
	next := *s.existing(s.ref("Pod/" + word(d, 0)))
	pod, name := *next.Pod, cmp.Or(arg(d, "container"), next.Pod.Containers[0].Name)
	pod.Containers, next.Pod = slices.Clone(pod.Containers), &pod
	i := slices.IndexFunc(pod.Containers, func(c record.Container) bool { return c.Name == name })
	if i < 0 {
		i, pod.Containers = len(pod.Containers), append(pod.Containers, record.Container{Name: name})
	}
	c := &pod.Containers[i]
	c.Restarts, c.Waiting = c.Restarts+1, nil
	c.LastRun = &record.Run{Started: next.Created, Ended: s.world.Now(), Reason: cmp.Or(arg(d, "reason"), "Error"), ExitCode: 1}
	s.world.Set(next)
	s.world.Settle()
}

func (s *scenario) failOver(d *datadriven.TestData) { s.world.FailOver(s.ref("Pod/" + word(d, 0))) }

func (s *scenario) report(d *datadriven.TestData) {
	s.world.ReportRole(s.ref("Pod/"+word(d, 0)), word(d, 1), s.world.Now().Add(-s.duration(d, "ago")))
}

func (s *scenario) faultKind(name string) model.FaultKind {
	if name != "" && !slices.Contains(model.FaultKinds, model.FaultKind(name)) {
		s.must(fmt.Errorf("unknown fault %s", name))
	}
	return model.FaultKind(name)
}

// fault takes a kind and maybe a name. The input, if any, is the error's text.
func (s *scenario) fault(d *datadriven.TestData) {
	f := model.Fault{
		Kind: s.faultKind(word(d, 0)), Name: word(d, 1), Of: record.Kind(arg(d, "of")),
		Image: arg(d, "image"), Action: arg(d, "action"), Verb: record.Verb(arg(d, "verb")), Message: d.Input,
	}
	switch arg(d, "pod") {
	case "current":
		f.OnlyUID = s.existing(s.ref("Pod/" + f.Name)).UID
	case "next":
		f.ExceptUID = s.existing(s.ref("Pod/" + f.Name)).UID
	}
	s.world.SetFault(f)
}

func (s *scenario) clear(d *datadriven.TestData) {
	s.world.ClearFaults(s.faultKind(word(d, 0)), word(d, 1))
}

// delayWatch makes the news of one kind arrive late from now on.
func (s *scenario) delayWatch(d *datadriven.TestData) {
	kind, by := record.Kind(word(d, 0)), s.duration(d, "by")
	s.engine.Watch = func(o *record.Object) (delay time.Duration, lost bool) {
		if o.Kind == kind {
			delay = by
		}
		return delay, false
	}
}

// remember keeps the state of the moment, for a later "restart-engine stale=".
func (s *scenario) remember() {
	s.past = nil
	for _, kind := range s.engine.Epoch.Kinds {
		s.past = append(s.past, s.world.List(kind)...)
	}
}

func (s *scenario) restartEngine(d *datadriven.TestData) {
	// A story that began without KubeBlocks stays without it.
	if mode := record.Mode(arg(d, "mode")); mode != "" && s.manager != nil {
		s.setMode(mode)
	} else if mode != "" {
		s.engine.Epoch.Mode = mode
	}
	if d.HasArg("registry") {
		s.engine.Epoch.Registry = arg(d, "registry")
	}
	if word(d, 0) == "lose-log" {
		s.rules.checkReplay()
		s.engine.LoseLog(s.duration(d, "down"))
	} else {
		s.engine.Kill(s.duration(d, "down"))
	}
	if d.HasArg("stale") {
		s.readThePast(s.duration(d, "stale"))
	}
}

// readThePast makes the engine's lists and reads show the remembered state for a while. Its writes reach the present.
func (s *scenario) readThePast(span time.Duration) {
	then := func(ref record.Ref, uid string) *record.Object {
		if i := slices.IndexFunc(s.past, func(o *record.Object) bool { return o.Ref == ref }); i >= 0 {
			return s.past[i]
		}
		if uid == "" {
			return nil
		}
		return &record.Object{Ref: ref, UID: uid, Gone: true}
	}
	s.runUntil(0, s.engine.Up)
	var present []*record.Object
	for _, kind := range []record.Kind{record.KindCluster, record.KindOpsRequest, record.KindPod, record.KindClaim} {
		for _, o := range s.world.List(kind) {
			s.engine.Observe(then(o.Ref, o.UID))
			present = append(present, o)
		}
	}
	s.engine.Do = func(ctx context.Context, step record.Step) (*record.Object, *record.Failure) {
		object, failure := s.world.Do(ctx, step)
		if step.Verb == record.VerbRead || failure != nil && step.Action == nil {
			object = then(step.Target, step.UID)
		}
		return object, failure
	}
	s.must(s.engine.Run(span))
	s.engine.Do = nil
	for _, o := range present {
		s.engine.Observe(cmp.Or(s.world.Get(o.Ref), o))
	}
}
