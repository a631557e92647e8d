package engine

import (
	"testing"

	"github.com/opslog/opslog/cmd/internal/kube/kubeblocks"
	"github.com/opslog/opslog/events/record"
)

func TestCurrentModeFollowsTheConflictingController(t *testing.T) {
	e := &engine{Options: Options{Mode: record.ModeOperate}}
	is := func(when string, want record.Mode) {
		if got := e.currentMode(); got != want {
			t.Errorf("%s: %s, want %s", when, got, want)
		}
	}
	e.conflict.sawPods(kubeblocks.Managers{On: []string{"manager"}})
	is("with the ops controller on", record.ModeObserve)
	e.conflict.sawPods(kubeblocks.Managers{})
	is("once it has gone", record.ModeOperate)
	e.conflict.update(func() { e.conflict.wrote = "prod/restart" })
	is("once it has written an op", record.ModeObserve)
}
