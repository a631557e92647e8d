package scenarios

import (
	"cmp"
	"strings"

	"github.com/cockroachdb/datadriven"
	"sigs.k8s.io/yaml"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
	"github.com/opslog/opslog/test/scenarios/standard"
)

// annotate sets opslog.io/ annotations of an op or, with no name, of the Cluster. $UID is the object's.
// With refused=WORD, the write has to fail with that word in its error.
func (s *scenario) annotate(d *datadriven.TestData) {
	target := model.Ref(record.KindCluster, s.cluster.Name)
	if name := word(d, 0); name != "" {
		target = model.Ref(record.KindOpsRequest, name)
	}
	var given standard.Fields
	s.must(yaml.Unmarshal([]byte(strings.ReplaceAll(d.Input, "$UID", s.existing(target).UID)), &given))
	annotations := standard.Fields{}
	for key, value := range given {
		annotations["opslog.io/"+key] = value
	}
	err := s.world.Patch(cmp.Or(arg(d, "as"), user), target, s.json(standard.Fields{"metadata": standard.Fields{"annotations": annotations}}))
	if refusal := arg(d, "refused"); refusal == "" {
		s.must(err)
	} else if err == nil || !strings.Contains(err.Error(), refusal) {
		s.t.Errorf("%s: want a refusal with %q, got %v", s.pos, refusal, err)
	}
}

// setStatus merges the input into an op's status, as another controller would.
func (s *scenario) setStatus(d *datadriven.TestData) {
	var status standard.Fields
	s.must(yaml.Unmarshal([]byte(d.Input), &status))
	ref := model.Ref(record.KindOpsRequest, word(d, 0))
	if strings.Contains(ref.Name, "/") {
		ref = s.ref(ref.Name)
	}
	s.must(s.world.Write(user, record.Step{Verb: record.VerbStatus, Target: ref, Body: s.json(standard.Fields{"status": status})}))
}

func (s *scenario) webhook(d *datadriven.TestData) { s.world.Webhook = word(d, 0) == "on" }
