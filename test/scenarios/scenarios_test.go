// Package scenarios runs the scripts in testdata on the model of Kubernetes.
// Each is compared with its transcript, and then played again beside a stand-in for KubeBlocks.
package scenarios

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/model"
	"github.com/opslog/opslog/test/model/manager"
)

// runLimit is how long a command lets the engine run, unless all goes quiet sooner.
const runLimit = 3 * time.Minute

func TestScenarios(t *testing.T) {
	var unplayed atomic.Int32
	t.Cleanup(func() { checkVersion(t, unplayed.Load() == 0 && !t.Failed()) })
	err := filepath.WalkDir("testdata", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			unplayed.Add(1)
			t.Run(strings.TrimSuffix(strings.TrimPrefix(path, "testdata/"), ".txt"), func(t *testing.T) {
				t.Parallel()
				unplayed.Add(-1)
				// Both go by line numbers, which -rewrite shifts.
				exceptions := readExceptions(t, path)
				playBesideKubeBlocks(t, exceptions, playScript(t, path))
			})
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

// playScript compares a script with its transcript, and returns its stories.
func playScript(t *testing.T, path string) (stories []*story) {
	s := &scenario{t: t}
	end := func() {
		if len(stories) > 0 {
			stories[len(stories)-1].end = s.endState()
			playedMu.Lock()
			defer playedMu.Unlock()
			played.add(s.engine.Log)
		}
	}
	datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
		if d.Cmd == "given" {
			end()
			stories = append(stories, &story{})
		}
		last := stories[len(stories)-1]
		last.commands = append(last.commands, *d)
		return s.command(t, d)
	})
	end()
	s.finish()
	return stories
}

// scenario is the state of a script, from one "given" to the next.
type scenario struct {
	t     *testing.T
	pos   string
	given *datadriven.TestData
	// mode is that of a "given" that names none; default standalone.
	mode record.Mode
	// cluster and component are what ops are for unless they say otherwise.
	cluster   record.Key
	component string

	world  *model.World
	engine *model.Engine
	// manager is nil where there is no KubeBlocks.
	manager *manager.Manager
	rules   *rules
	told    transcript
	past    []*record.Object
}

// actions change something. The engine then runs, and the output is what happened.
var actions = map[string]func(*scenario, *datadriven.TestData){
	"op": (*scenario).submit, "cancel": (*scenario).cancel, "apply": (*scenario).apply, "patch": (*scenario).patch,
	"delete": (*scenario).delete, "fault": (*scenario).fault, "clear": (*scenario).clear, "report": (*scenario).report,
	"fail-over": (*scenario).failOver, "evict": (*scenario).evict, "restart-engine": (*scenario).restartEngine,
	"annotate": (*scenario).annotate, "webhook": (*scenario).webhook, "set-status": (*scenario).setStatus,
	"shut-down": (*scenario).shutDown, "delay-watch": (*scenario).delayWatch, "exit": (*scenario).exit,
	"run": func(*scenario, *datadriven.TestData) {},
}

func (s *scenario) command(_ *testing.T, d *datadriven.TestData) string {
	s.pos = d.Pos
	switch d.Cmd {
	case "given":
		s.finish()
		s.begin(d)
		return s.tell(d.HasArg("trace")) + s.summary()
	case "show":
		return s.show(d)
	case "remember":
		s.remember()
		return ""
	case "crash-everywhere":
		return s.crashEverywhere(d)
	}
	act := actions[d.Cmd]
	if act == nil {
		s.must(fmt.Errorf("unknown command %s", d.Cmd))
	}
	act(s, d)
	s.run(d)
	return s.tell(!d.HasArg("brief"))
}

// run lets the engine go on as a command's arguments say: not at all ("hold"),
// for a time ("for=59s"), or until an op shows a progress or phase ("until=(a,1/3)").
func (s *scenario) run(d *datadriven.TestData) {
	switch until, _ := d.Arg("until"); {
	case d.HasArg("hold"):
	case d.HasArg("for"):
		end := s.world.Now().Add(s.duration(d, "for"))
		s.runUntil(s.duration(d, "for"), func() bool { return false })
		s.world.Advance(end)
	case len(until.Vals) == 2:
		if !s.runUntil(time.Hour, func() bool {
			status := s.status(until.Vals[0])
			return status.Progress == until.Vals[1] || string(status.Phase) == until.Vals[1]
		}) {
			s.must(fmt.Errorf("%v never came:\n%s", until.Vals, s.tell(true)))
		}
	default:
		s.runUntil(runLimit, s.engine.Quiet)
	}
}

func (s *scenario) runUntil(limit time.Duration, done func() bool) bool {
	reached, err := s.engine.RunUntil(limit, func() bool {
		s.rules.checkWaits()
		return done()
	})
	s.must(err)
	s.rules.checkWaits()
	return reached
}

// finish checks the rules that concern a whole run.
func (s *scenario) finish() {
	if s.engine == nil {
		return
	}
	s.rules.checkEnd()
	s.checkWaitsAreData()
	for _, broken := range s.rules.broken {
		s.t.Errorf("%s: %s", s.given.Pos, broken)
	}
	s.engine = nil
}

func (s *scenario) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("%s: %v", s.pos, err)
	}
}

// arg returns the value of key=value, or "".
func arg(d *datadriven.TestData, key string) string {
	found, _ := d.Arg(key)
	return strings.Join(found.Vals, ",")
}

// word returns the nth argument that has no value, or "".
func word(d *datadriven.TestData, n int) string {
	for _, a := range d.CmdArgs {
		if len(a.Vals) == 0 && a.Key != "hold" && a.Key != "brief" {
			if n--; n < 0 {
				return a.Key
			}
		}
	}
	return ""
}

func (s *scenario) duration(d *datadriven.TestData, key string) time.Duration {
	if !d.HasArg(key) {
		return 0
	}
	span, err := time.ParseDuration(arg(d, key))
	s.must(err)
	return span
}
