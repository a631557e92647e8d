package executor_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor"
	"github.com/opslog/opslog/test/rig"
)

// mirroring is a mirror on a virtual clock, with one op whose API server keeps what it is sent.
type mirroring struct {
	*rig.Rig
	*actor
	t       *testing.T
	mirror  *executor.StatusWriter
	elapsed time.Duration
}

func newMirroring(t *testing.T) *mirroring {
	m := &mirroring{Rig: rig.New(t), actor: &actor{}, t: t}
	m.mirror = &executor.StatusWriter{Views: m.Views, Log: m.Gate, Actor: m.actor, Now: func() time.Time { return rig.Start.Add(m.elapsed) }}
	m.do = func(step record.Step) (*record.Object, *record.Failure) {
		return rig.Op("x", 10+len(m.steps), func(op *opsv1.OpsRequest) { m.Must(json.Unmarshal(step.Body, op)) }), nil
	}
	m.Observe(rig.Op("x", 10))
	return m
}

func (m *mirroring) decide(status opsv1.OpsRequestStatus) {
	decision := &record.Decision{Cluster: rig.Cluster, Plan: record.Plan{Ops: []record.OpState{{UID: "x", Status: status}}}}
	_, err := m.Gate.Append(m.t.Context(), &record.Record{Decision: decision})
	m.Must(err)
}

// turnAt returns when the mirror asks for its next turn, or 0.
func (m *mirroring) turnAt(elapsed time.Duration) time.Duration {
	m.t.Helper()
	m.elapsed = elapsed
	wake, err := m.mirror.Turn(m.t.Context(), rig.Cluster)
	m.Must(err)
	return max(wake.Sub(rig.Start), 0)
}

func running(progress string) opsv1.OpsRequestStatus {
	return opsv1.OpsRequestStatus{Phase: opsv1.OpsRunning, Progress: progress}
}

func TestMirrorCoalescesProgress(t *testing.T) {
	m := newMirroring(t)
	m.decide(running("0/3"))
	due := m.turnAt(0)
	if due <= 0 || due > time.Second {
		t.Fatalf("the write is due after %s, want within a second", due)
	}
	m.decide(running("1/3"))
	if again := m.turnAt(due - 1); again != due {
		t.Errorf("a second change moved the write from %s to %s", due, again)
	}
	m.wantVerbs(t)
	m.turnAt(due)
	m.wantVerbs(t, record.VerbStatus)
	if body := string(m.steps[0].Body); !strings.Contains(body, "1/3") {
		t.Errorf("wrote %s, want the latest progress", body)
	}

	m.decide(running("2/3"))
	if next := m.turnAt(due); next != 2*due {
		t.Errorf("the next write is due at %s, want %s", next, 2*due)
	}
	m.turnAt(2 * due)
	if wake := m.turnAt(time.Hour); wake != 0 {
		t.Errorf("with nothing to write, it wakes at %s", wake)
	}
	m.wantVerbs(t, record.VerbStatus, record.VerbStatus)
}

func TestMirrorShowsTheEndAtOnceAndOnce(t *testing.T) {
	m := newMirroring(t)
	m.decide(opsv1.OpsRequestStatus{Phase: opsv1.OpsFailed, Conditions: []metav1.Condition{{Reason: "Timeout"}}})
	for range 2 {
		m.turnAt(0)
		m.wantVerbs(t, record.VerbStatus)
	}
	if !slices.Equal(m.warnings, []string{"Timeout"}) {
		t.Errorf("warnings: %v", m.warnings)
	}
}

func TestMirrorDoesNotRepeatAWriteThatIsNotKept(t *testing.T) {
	m := newMirroring(t)
	m.do = func(record.Step) (*record.Object, *record.Failure) { return rig.Op("x", 11), nil }
	m.decide(running("0/3"))
	for hour := range 4 {
		m.turnAt(time.Duration(hour) * time.Hour)
	}
	m.wantVerbs(t, record.VerbStatus)
}

func TestMirrorLeavesAnOpThatWasReplaced(t *testing.T) {
	m := newMirroring(t)
	m.do = func(record.Step) (*record.Object, *record.Failure) {
		return rig.Op("y", 20), &record.Failure{Class: record.FailureStale}
	}
	m.decide(opsv1.OpsRequestStatus{Phase: opsv1.OpsSucceed})
	m.turnAt(0)
	m.turnAt(time.Hour)
	m.wantVerbs(t, record.VerbStatus)
}

// A control plane restored from a backup answers with versions that the views have passed.
func TestMirrorBacksOffFromAnOlderVersion(t *testing.T) {
	m := newMirroring(t)
	m.do = func(record.Step) (*record.Object, *record.Failure) {
		return rig.Op("x", 5), &record.Failure{Class: record.FailureStale}
	}
	m.decide(opsv1.OpsRequestStatus{Phase: opsv1.OpsSucceed})
	m.Appended()
	if _, err := m.mirror.Turn(t.Context(), rig.Cluster); err == nil || len(m.Appended()) > 0 {
		t.Fatalf("got error %v; want one, and nothing appended", err)
	}
}
