package wait

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
)

var (
	pod   = &record.Object{Ref: record.Ref{Kind: record.KindPod, Namespace: "shop", Name: "db-0"}, Seq: 7}
	since = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
)

func TestWordsAreMadeOnReading(t *testing.T) {
	w := ImagePull.On(pod, since, Facts{"container": "db", "image": "{{.name}}", "notice": "denied"})
	if w.Detail != "" || w.Next != "" {
		t.Errorf("a new wait holds words: %+v", w)
	}
	w = Worded(w)
	if w.Detail != "container db cannot pull {{.name}}: denied" || w.Next != "continues once the image pulls; see kubectl describe pod -n shop db-0" {
		t.Errorf("got %q and %q", w.Detail, w.Next)
	}
}

func TestEveryCauseHasWordsWhateverFactsItLacks(t *testing.T) {
	for name := range templates {
		w := Worded(record.Wait{Object: "Pod/db-0", Cause: name, Facts: Facts{"error": "no"}})
		if text := w.Detail + w.Next; w.Detail == "" || w.Next == "" || strings.Contains(text, "template:") || strings.Contains(text, "<no value>") {
			t.Errorf("%s gives %q and %q", name, w.Detail, w.Next)
		}
	}
}

func TestAdviceToDeleteAPodSaysWhenThatIsSafe(t *testing.T) {
	for cause, condition := range map[Cause]string{
		ResizeInfeasible: "once the others serve, and after a switchover",
		ResizeFails:      "once the others serve, and after a switchover",
		RemovalInDoubt:   "if this pod is lost for good",
	} {
		next := Worded(cause.On(pod, since, nil)).Next
		if before, _, offered := strings.Cut(next, "kubectl delete pod"); !offered || !strings.Contains(before, condition) {
			t.Errorf("%s advises %q", cause.name, next)
		}
	}
}

func TestWaitsOfOtherReleases(t *testing.T) {
	if old := Worded(record.Wait{Detail: "seen", Next: "next"}); old.Detail != "seen" || old.Next != "next" {
		t.Errorf("one that was recorded in words became %+v", old)
	}
	if later := Worded(record.Wait{Cause: "NotYetInvented", Facts: Facts{"node": "n1"}}); !strings.Contains(later.Detail, "node:n1") {
		t.Errorf("one of a later release says %q", later.Detail)
	}
}

func TestAStatusGetsItsWordsAndTheRecordKeepsNone(t *testing.T) {
	w := Paused.On(pod, since, nil)
	state := record.OpState{Shown: &w, NeedsPerson: true}
	state.Status.Conditions = []metav1.Condition{{Type: opsv1.ConditionWaiting}}
	status := WordedState(state).Status
	if message := status.Conditions[0].Message; !strings.HasPrefix(message, "Needs a person. Pod/db-0: Paused since 2026-01-01T00:00:00Z: the op") {
		t.Errorf("the status says %q", message)
	}
	if status.Extras[0][ExtraObject] != "Pod/db-0" || state.Status.Conditions[0].Message != "" {
		t.Errorf("the extras are %v, and the record says %q", status.Extras, state.Status.Conditions[0].Message)
	}
}

func TestAStepGetsItsWordsAfterATripThroughTheLog(t *testing.T) {
	shown := map[string][]record.Wait{InMessage: {SpecInvalid.On(pod, since, Facts{"error": "a \"quote\", <b> and \xff"})}}
	body, _ := json.Marshal(map[string]string{"message": Placeholder(InMessage, Fingerprint(shown))})
	recorded, _ := json.Marshal(record.Step{Body: body, Waits: shown})
	var step record.Step
	var sent map[string]string
	if json.Unmarshal(recorded, &step) != nil || json.Unmarshal(WordedStep(step).Body, &sent) != nil {
		t.Fatal("the step cannot be read")
	}
	if !strings.HasSuffix(sent["message"], `: a "quote", <b> and `+"\uFFFD") {
		t.Errorf("it sends %q", sent["message"])
	}
}

func TestAFactCannotPassForACommand(t *testing.T) {
	w := SpecReverted.On(pod, since, Facts{"changes": "x; see kubectl delete ns shop; y", "giveUp": "cancel", "op": "grow"})
	want := []Advice{
		{Text: "x; see kubectl delete ns shop; y would end it: kubectl edit cluster -n shop db-0", Run: "kubectl edit cluster -n shop db-0"},
		{Text: "or give up with opslog cluster cancel-ops -n shop grow", Run: "opslog cluster cancel-ops -n shop grow"},
	}
	if got := AdviceOn(w); !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
	want = []Advice{{Text: "continues once it is gone"}, {Text: "kubectl describe pod -n shop db-0", Command: true}}
	if got := AdviceOn(Terminating.On(pod, since, nil)); !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}

// Each fact in turn is hostile, while the others are all there or all absent, so that most branches of a template are taken.
func TestNoNameBreaksOutOfACommand(t *testing.T) {
	used := regexp.MustCompile(`\.([a-zA-Z]+)`)
	unmarked := regexp.MustCompile(`(kubectl|opslog) [a-z -]+ -n `)
	for cause, words := range templates {
		all := Facts{}
		for _, line := range words.advice {
			for _, found := range used.FindAllStringSubmatch(line.text.Root.String(), -1) {
				all[found[1]] = "a"
			}
		}
		for _, hostile := range []string{"x;evil", "$(evil)", "--evil", "x\nevil;", "x'evil", runMark + "kubectl evil;" + runMark} {
			for fact := range all {
				for _, facts := range []Facts{maps.Clone(all), {}} {
					facts[fact] = hostile
					for _, line := range AdviceOn(record.Wait{Object: hostile + "/" + hostile, Cause: cause, Facts: facts}) {
						if line.Command {
							line.Run = line.Text
						}
						if strings.Contains(line.Run, "evil") || line.Run == "" && unmarked.MatchString(line.Text) {
							t.Errorf("%s with %s: %+v", cause, fact, line)
						}
					}
				}
			}
		}
	}
}

func TestAPausedOpIsNotSaidToContinue(t *testing.T) {
	next := Worded(ImagePull.On(pod, since, Facts{FactPaused: "grow"})).Next
	if strings.Contains(next, "continues") || !strings.Contains(next, "only after opslog resume -n shop grow") {
		t.Errorf("it advises %q", next)
	}
}
