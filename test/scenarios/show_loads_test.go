package scenarios

import (
	"slices"
	"strings"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
)

// loads lists the pods and claims that have a part in a copy of the data.
func (s *scenario) loads(string) (lines []string) {
	for _, o := range slices.Concat(s.world.List(record.KindPod), s.world.List(record.KindClaim)) {
		var facts []string
		if o.Pod != nil && slices.ContainsFunc(o.Pod.Containers, func(c record.Container) bool { return c.Name == apis.AgentLoader }) {
			facts = append(facts, "has a loader")
		}
		if state := o.Annotations[apis.AnnotationData]; state != "" {
			facts = append(facts, "data "+state)
		}
		if source, err := apis.ParseDataSource(o.Annotations[apis.AnnotationLoadFrom]); err == nil {
			facts = append(facts, "from "+source.Pod)
		}
		for entry := range strings.FieldsSeq(o.Annotations[apis.AnnotationDumpTo]) {
			reader, _, _ := strings.Cut(entry, "/")
			facts = append(facts, "dumps to "+reader)
		}
		if len(facts) > 0 {
			lines = append(lines, s.title(o)+": "+strings.Join(facts, ", "))
		}
	}
	return lines
}
