package model_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor"
	"github.com/opslog/opslog/test/model"
)

// An op's status is written at most once a second, so the count depends on the clock. Here that is virtual.
func TestVerticalScaleWritesLittle(t *testing.T) {
	for _, pace := range []time.Duration{50 * time.Millisecond, time.Second, 3 * time.Second} {
		t.Run(fmt.Sprint("pods start and stop in ", pace), func(t *testing.T) {
			countWrites(t, etcdWith(t, model.Options{PodStart: pace, PodStop: pace}))
		})
	}
}

func countWrites(t *testing.T, e *model.Engine) {
	const most = 16
	e.Debounce = executor.Debounce
	e.Kill(0)
	must(t, e.Run(time.Minute))

	var writes []string
	budgetWrites := 0
	e.Do = func(ctx context.Context, step record.Step) (*record.Object, *record.Failure) {
		switch {
		case step.Verb == record.VerbRead, step.Verb == record.VerbAction, setsRoleLabel(step):
		case step.Target.Kind == record.KindBudget:
			budgetWrites++
		default:
			writes = append(writes, fmt.Sprintf("%s %s %s", e.World.Now().Format("15:04:05.000"), step.Verb, step.Target))
		}
		return e.World.Do(ctx, step)
	}
	mark := len(e.World.Journal())
	if replaced := scale(t, e); len(replaced) != 3 {
		t.Fatalf("replaced %v", replaced)
	}
	for _, entry := range e.World.Journal()[mark:] {
		if entry.Kind == model.Warned {
			writes = append(writes, entry.String())
		}
	}
	t.Logf("%d writes:\n%s", len(writes), strings.Join(writes, "\n"))
	if budgetWrites != 2 {
		t.Errorf("%d writes to the disruption budget, which is to be raised once and lowered once", budgetWrites)
	}
	// The Cluster is edited, three pods are deleted and made, and the op is told.
	if len(writes) < 8 || len(writes) > most {
		t.Errorf("%d writes, want 8 to %d", len(writes), most)
	}
}

// setsRoleLabel reports whether a step only follows a role that the database has reported.
func setsRoleLabel(step record.Step) bool {
	var patch map[string]struct{ Labels map[string]*string }
	if step.Verb != record.VerbPatch || step.Target.Kind != record.KindPod || json.Unmarshal(step.Body, &patch) != nil || len(patch) != 1 {
		return false
	}
	_, found := patch["metadata"].Labels[apis.LabelRole]
	return found && len(patch["metadata"].Labels) == 1
}
