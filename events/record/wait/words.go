package wait

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
)

// Worded returns a wait with its Detail and Next. One that was recorded in words keeps them.
func Worded(w record.Wait) record.Wait {
	if w.Cause == "" {
		return w
	}
	words, known := templates[w.Cause]
	if !known {
		w.Detail, w.Next = fmt.Sprint(w.Cause, " ", w.Facts), "a later release of opslog recorded this wait, and can say more"
		return w
	}
	var next []string
	for _, line := range AdviceOn(w) {
		if line.Command {
			line.Text = see + line.Text
		}
		next = append(next, line.Text)
	}
	w.Detail, w.Next = render(words.seen, w), strings.Join(next, "; ")
	return w
}

// Advice is one line of what would end a wait.
type Advice struct {
	Text string `json:"text"`
	// Command says that Text is a command to run.
	Command bool `json:"command,omitempty"`
	// Run is the part of Text that is a command, in a line that also has words.
	Run string `json:"run,omitempty"`
}

// AdviceOn returns a wait's Next line by line, or nothing if it has no known cause.
func AdviceOn(w record.Wait) (advice []Advice) {
	lines, paused := templates[w.Cause].advice, w.Facts[FactPaused] != ""
	if paused {
		lines = append(slices.Clip(lines), alsoPaused...)
	}
	for _, line := range lines {
		text := render(line.text, w)
		if rest, promises := strings.CutPrefix(text, "continues "); promises && paused {
			text = "this wait ends " + rest
		}
		_, rest, _ := strings.Cut(text, runMark)
		run, _, _ := strings.Cut(rest, runMark)
		if text = strings.ReplaceAll(text, runMark, ""); text != "" {
			advice = append(advice, Advice{Text: text, Command: line.command, Run: strings.TrimSpace(run)})
		}
	}
	return advice
}

var alsoPaused = parseAdvice(`the op is also paused, and goes on only after opslog resume -n {{.namespace}} {{.paused}}`)

var shortNames = map[record.Kind]string{
	record.KindClaim: "pvc", record.KindComponent: "cmp", record.KindInstanceSet: "its", record.KindOpsRequest: "ops",
}

func render(words *template.Template, w record.Wait) string {
	kind, name, _ := strings.Cut(w.Object, "/")
	facts := Facts{"kind": strings.ToLower(kind), "name": name}
	maps.Copy(facts, w.Facts)
	for key, value := range facts {
		facts[key] = strings.ReplaceAll(value, runMark, "")
	}
	resource := arg(cmp.Or(shortNames[record.Kind(kind)], facts["kind"]))
	facts["describe"] = fmt.Sprintf("kubectl describe %s -n %s %s", resource, arg(facts["namespace"]), arg(name))
	if facts["namespace"] == "" {
		facts["describe"] = fmt.Sprintf("kubectl describe %s %s", resource, arg(name))
	}
	var text strings.Builder
	if err := words.Execute(&text, facts); err != nil {
		return err.Error()
	}
	return text.String()
}

// AllWorded returns a copy of waits, each with its words.
func AllWorded(waits []record.Wait) []record.Wait {
	waits = slices.Clone(waits)
	for i, w := range waits {
		waits[i] = Worded(w)
	}
	return waits
}

// Sentence puts a wait on one line.
func Sentence(w record.Wait) string {
	return fmt.Sprintf("%s: %s since %s: %s", w.Object, w.Reason, w.Since.UTC().Format(time.RFC3339), Worded(w).Detail)
}

// WordedState returns an op's state with the words of its waits, and its status as the OpsRequest shows it.
func WordedState(state record.OpState) record.OpState {
	state.Waits = AllWorded(state.Waits)
	if state.Shown == nil || len(state.Status.Conditions) == 0 {
		return state
	}
	shown, status := *state.Shown, &state.Status
	state.Shown, status.Conditions = nil, slices.Clone(status.Conditions)
	waiting := meta.FindStatusCondition(status.Conditions, opsv1.ConditionWaiting)
	if waiting == nil {
		ending := &status.Conditions[len(status.Conditions)-1]
		ending.Message = record.ClipMessage(ending.Message + " It was waiting for " + strings.TrimSuffix(Sentence(shown), ".") + ".")
		return state
	}
	message := Sentence(shown) + "; " + Worded(shown).Next
	if state.NeedsPerson {
		message = "Needs a person. " + message
	}
	waiting.Message = record.ClipMessage(message)
	status.Extras = append(slices.Clip(status.Extras), map[string]string{ExtraObject: shown.Object})
	return state
}

// WordedStep returns a step with the words of its waits in the place of each Placeholder.
func WordedStep(step record.Step) record.Step {
	fingerprint := Fingerprint(step.Waits)
	for key, waits := range step.Waits {
		var lines []string
		for _, w := range AllWorded(waits) {
			if key == InMessage {
				lines = append(lines, Sentence(w))
			} else {
				lines = append(lines, w.Object+": "+w.Detail+"; "+w.Next)
			}
		}
		// A string always encodes.
		placeholder, _ := json.Marshal(Placeholder(key, fingerprint))
		words, _ := json.Marshal(strings.Join(lines, "\n"))
		step.Body = bytes.ReplaceAll(step.Body, placeholder, words)
	}
	step.Waits = nil
	return step
}
