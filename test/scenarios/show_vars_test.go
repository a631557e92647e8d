package scenarios

import (
	"fmt"
	"maps"
	"slices"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
)

// actionVars lists the vars that each call of an action has brought.
func (s *scenario) actionVars(string) (lines []string) {
	for _, e := range s.world.Journal().Of(record.KindPod, model.Action) {
		line := fmt.Sprintf("%s %s:", e.Call.Name, e.Call.Subject)
		for _, name := range slices.Sorted(maps.Keys(e.Call.Vars)) {
			line += fmt.Sprintf(" %s=%s", name, e.Call.Vars[name])
		}
		lines = append(lines, line)
	}
	return lines
}
