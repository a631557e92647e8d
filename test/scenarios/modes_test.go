package scenarios

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model/manager"
)

// story is a script from one "given" to the next, and how it ended in standalone mode.
type story struct {
	commands []datadriven.TestData
	end      []string
}

// exception is a comment that says why a story is not played in some modes, or ends otherwise there.
type exception struct {
	pos, modes string
	skip       bool
	// given is the position of the story that follows it, or empty if it is for the whole file.
	given string
	// needed holds the modes in which a story did end otherwise.
	needed []record.Mode
}

var (
	besideKubeBlocks = []record.Mode{record.ModeOperate, record.ModeObserve}
	exceptionComment = regexp.MustCompile(`^# (Skipped|Differs) in (operate|observe|operate and observe)( throughout)?: \S`)
)

func readExceptions(t *testing.T, path string) (all []*exception) {
	script, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var pending []*exception
	for i, line := range strings.Split(string(script), "\n") {
		pos := fmt.Sprintf("%s:%d", path, i+1)
		if match := exceptionComment.FindStringSubmatch(line); match != nil {
			e := &exception{pos: pos, skip: match[1] == "Skipped", modes: match[2]}
			if all = append(all, e); match[3] == "" {
				e.given, pending = "none", append(pending, e)
			}
		}
		if strings.HasPrefix(line, "given") {
			for _, e := range pending {
				e.given = pos
			}
			pending = nil
		}
	}
	return all
}

func (e *exception) names(mode record.Mode) bool { return strings.Contains(e.modes, string(mode)) }

func exceptionFor(all []*exception, given string, mode record.Mode) (found *exception) {
	for _, e := range all {
		switch {
		case !e.names(mode):
		case e.given == given:
			return e
		case e.given == "":
			found = e
		}
	}
	return found
}

// playBesideKubeBlocks plays stories again in the other modes. They must keep the rules, and end as they did.
func playBesideKubeBlocks(t *testing.T, exceptions []*exception, stories []*story) {
	for _, mode := range besideKubeBlocks {
		t.Run(string(mode), func(t *testing.T) {
			for _, story := range stories {
				given := &story.commands[0]
				e := exceptionFor(exceptions, given.Pos, mode)
				if skipped := e != nil && e.skip; skipped || given.HasArg("mode") {
					continue
				}
				switch end := story.playIn(t, mode); {
				case slices.Equal(end, story.end):
				case e != nil:
					e.needed = append(e.needed, mode)
				default:
					t.Errorf("%s ends with %q, and in standalone mode with %q", given.Pos, without(end, story.end), without(story.end, end))
				}
			}
			for _, e := range exceptions {
				if e.names(mode) && !e.skip && !slices.Contains(e.needed, mode) {
					t.Errorf("%s: nothing differs", e.pos)
				}
			}
		})
	}
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

func (story *story) playIn(t *testing.T, mode record.Mode) (end []string) {
	_, line, _ := strings.Cut(story.commands[0].Pos, ":")
	t.Run(line, func(t *testing.T) {
		s := &scenario{t: t, mode: mode}
		var told []string
		for _, d := range story.commands {
			if d.Cmd != "show" {
				told = append(told, "> "+d.Cmd+" "+word(&d, 0)+"\n"+s.command(t, &d))
			}
		}
		end = s.endState()
		t.Log("\n" + strings.Join(told, "") + "> all faults end\n" + s.tell(true))
		s.finish()
	})
	// A story that broke off has failed already, and one that -run leaves out cannot.
	if end == nil {
		return story.end
	}
	return end
}

// endState ends all faults, lets things settle, and returns the ops' phases, the pods and the claims.
func (s *scenario) endState() []string {
	s.rules.checkEndings()
	s.world.ClearFaults("", "")
	s.runUntil(time.Hour, s.engine.Quiet)
	state := []string{}
	for _, op := range s.world.List(record.KindOpsRequest) {
		if op.Name != givenStop {
			state = append(state, fmt.Sprint(op.Name, " ", s.status(op.Name).Phase))
		}
	}
	for _, pod := range s.world.List(record.KindPod) {
		main := pod.Pod.Containers[0]
		state = append(state, fmt.Sprint(pod.Name, " ", main.Image, " ", amounts(main.Resources), " ", s.world.Serving(pod.Ref)))
	}
	for _, claim := range s.world.List(record.KindClaim) {
		state = append(state, claim.Name+" "+quantity(claim.Claim.Capacity))
	}
	return state
}

// setMode gives the engine's next start a mode, and KubeBlocks' manager the flags that go with it.
func (s *scenario) setMode(mode record.Mode) {
	switch s.engine.SetMode(mode); {
	case mode == record.ModeStandalone && s.manager != nil:
		s.manager.Uninstall()
		s.manager = nil
	case mode == record.ModeStandalone:
	case s.manager == nil:
		s.manager = manager.Start(s.world, mode == record.ModeObserve)
	default:
		s.manager.SetOperations(mode == record.ModeObserve)
	}
}
