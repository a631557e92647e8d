// Package wait lists the causes of waits, and puts a wait in words.
//
// A decision records a cause and its facts, never a sentence. The words are made when someone reads
// the wait, so they can change without changing a decision. A planner makes waits with Cause.On,
// and may not call what words.go holds.
package wait

import (
	"maps"
	"strings"
	"text/template"
	"time"

	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
)

// Cause is one way in which a wait reason comes about.
type Cause struct {
	reason record.Reason
	name   string
}

// Facts are the values that a cause's words are made from.
type Facts = map[string]string

// words are the templates of one cause.
type words struct {
	seen   *template.Template
	advice []adviceLine
}

type adviceLine struct {
	text    *template.Template
	command bool
}

// templates holds the words of each cause, by name.
var templates = map[string]words{}

// see marks a template of advice as a command to run.
const see = "see "

func define(reason record.Reason, name, seen string, advice ...string) Cause {
	if _, taken := templates[name]; taken {
		panic("two wait causes are named " + name)
	}
	templates[name] = words{parse(seen), parseAdvice(advice...)}
	return Cause{reason, name}
}

func parse(text string) *template.Template {
	return template.Must(template.New("wait").Option("missingkey=zero").Funcs(functions).Parse(text))
}

func parseAdvice(lines ...string) (advice []adviceLine) {
	for _, line := range lines {
		if text, isCommand := strings.CutPrefix(line, see); isCommand {
			advice = append(advice, adviceLine{parse(guardFacts(text)), true})
		} else {
			advice = append(advice, adviceLine{parse(markCommands(line)), false})
		}
	}
	return advice
}

// On returns a wait on an object, with that object's record as its evidence. A zero since means now.
func (c Cause) On(o *record.Object, since time.Time, facts Facts) record.Wait {
	return c.OnName(o.Ref, since, facts, o.Seq)
}

// OnName returns a wait on an object of which the view may hold no record.
func (c Cause) OnName(ref record.Ref, since time.Time, facts Facts, evidence ...uint64) record.Wait {
	all := Facts{"namespace": ref.Namespace}
	maps.Copy(all, facts)
	for key, value := range all {
		// A fact reads back from the log as it is here.
		if all[key] = strings.ToValidUTF8(value, "\uFFFD"); value == "" {
			delete(all, key)
		}
	}
	return record.Wait{Reason: c.reason, Object: ref.String(), Since: since, Cause: c.name, Facts: all, Evidence: evidence}
}

// Is reports whether a wait has this cause.
func (c Cause) Is(w record.Wait) bool { return w.Cause == c.name }

// Facts that any wait may have.
const (
	// FactRoot is the Kind/name of what a person must touch, where many waits share that and it is not their object.
	FactRoot = "root"
	// FactPaused names the op that waits, if that is also paused.
	FactPaused = "paused"
)

// ExtraObject is the key, in an op's status.extras, of the object that its Waiting condition is about.
const ExtraObject = "waitsFor"

// InMessage is the key in Step.Waits of those for a Cluster's status.message. Any other key is the type of a condition.
const InMessage = "message"

// Fingerprint identifies the waits that a status shows.
func Fingerprint(shown map[string][]record.Wait) string {
	if len(shown) == 0 {
		return ""
	}
	raw, _ := json.Marshal(shown) // A wait always encodes.
	return record.ShortHash(raw)
}

// Placeholder stands in a step's body for the words of the waits under one key.
func Placeholder(key, fingerprint string) string { return "opslog-waits:" + key + ":" + fingerprint }
