package dryrun

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/test/model"
	"github.com/opslog/opslog/test/scenarios/standard"
)

// A site is the standard cluster c on the model, whose log the plans are made from.
type site struct {
	*model.Engine
	t         *testing.T
	component string
}

func newSite(t *testing.T, changes string) *site {
	t.Helper()
	options := model.Options{Converter: convert.New([]byte("key")), Webhook: true, PodStart: 20 * time.Second}
	s := &site{Engine: model.NewEngine(model.New(options)), t: t, component: "db"}
	var given standard.Changes
	s.must(yaml.UnmarshalStrict([]byte(changes), &given))
	if given.Shards > 0 {
		s.component = "s"
	}
	cluster, err := standard.Cluster("c", given)
	s.must(err)
	s.must(s.World.Apply("alice", standard.Definitions))
	s.must(s.World.Put("alice", cluster))
	s.settle()
	s.must(s.Run(time.Minute))
	return s
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) settle() {
	s.t.Helper()
	_, err := s.Settle(time.Hour)
	s.must(err)
}

func (s *site) clock() explain.Clock { return explain.Clock{Now: s.World.Now()} }

func (s *site) manifest(name, spec string) standard.Fields {
	op, err := standard.Op(name, "c", s.component, spec)
	s.must(err)
	return op
}

func (s *site) tryPlan(spec string) (Plan, error) {
	raw, err := json.Marshal(s.manifest("new", spec))
	s.must(err)
	return OfRequest(s.t.Context(), s.Views, "", raw, s.clock())
}

func (s *site) plan(spec string) Plan {
	s.t.Helper()
	p, err := s.tryPlan(spec)
	s.must(err)
	return p
}

func (s *site) run(name, spec string) {
	s.t.Helper()
	s.must(s.World.Put("alice", s.manifest(name, spec)))
	s.settle()
}

func (s *site) patch(user string, kind record.Kind, name, text string) {
	s.t.Helper()
	patch, err := yaml.YAMLToJSON([]byte(text))
	s.must(err)
	s.must(s.World.Patch(user, model.Ref(kind, name), patch))
	s.must(s.Run(time.Second))
}

func (s *site) phase(op string) opsv1.OpsPhase {
	return record.As[opsv1.OpsRequest](s.World.Get(model.Ref(record.KindOpsRequest, op))).Status.Phase
}

// restartIn makes the log that of an engine beside KubeBlocks.
func (s *site) restartIn(mode record.Mode) {
	s.Epoch.Mode = mode
	s.Kill(0)
	s.must(s.Run(time.Second))
}

func steps(p Plan) string {
	var all []string
	for _, step := range p.Steps {
		for _, hold := range step.After {
			all = append(all, "("+string(hold.Reason)+")")
		}
		all = append(all, step.Verb+" "+step.Object[strings.Index(step.Object, "/")+1:])
	}
	return strings.Join(all, ", ")
}

func equal(t *testing.T, what string, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("%s:\n got %v\nwant %s", what, got, want)
	}
}

func contains(t *testing.T, what string, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Errorf("%s: %v lacks %q", what, got, want)
	}
}
