package agent

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

const (
	// pollTime is how long a call that must not block waits for its result. Most actions then need no second call.
	pollTime = time.Second
	// resultLife is how long a result waits for its caller. A later call may be for new work, and runs the action again.
	resultLife = 5 * time.Minute
)

// A job is an action that runs apart from the calls that ask after it.
type job struct {
	done   chan struct{}
	answer reply
	ended  time.Time
	// overtaken says that another action, which may undo this one, has been asked for since the last call for this one.
	overtaken bool
}

// lapsed reports whether a job's result can no longer stand for a new call.
func (j *job) lapsed() bool {
	return !j.ended.IsZero() && (j.overtaken || time.Since(j.ended) > resultLife)
}

// jobName tells apart the runs of an action by what they are about. Vars play no part, since they may change meanwhile.
func jobName(asked request) string {
	var subjects []string
	for name, value := range asked.Parameters {
		isSubject := strings.HasSuffix(name, "_NAME") || name == "KB_CLUSTER_COMPONENT_IS_SCALING_IN"
		if isSubject && apis.ActionTakes(asked.Action, nil, name) {
			subjects = append(subjects, name+"="+value)
		}
	}
	slices.Sort(subjects)
	return asked.Action + " " + strings.Join(subjects, " ")
}

// poll starts an action unless it has been started, and hands out its result once.
func (a *agent) poll(asked request, action appsv1.Action, env []string, epoch int64) reply {
	name := jobName(asked)
	a.mu.Lock()
	j := a.jobs[name]
	if j == nil || j.lapsed() {
		a.overtake()
		j = &job{done: make(chan struct{})}
		a.jobs[name] = j
		a.running.Go(func() {
			_, answer := a.runInTurn(context.Background(), asked.Action, action, env, epoch, taskTimeout(action.TimeoutSeconds))
			a.mu.Lock()
			defer a.mu.Unlock()
			j.answer, j.ended = answer, time.Now()
			close(j.done)
		})
	}
	j.overtaken = false
	a.mu.Unlock()

	select {
	case <-time.After(pollTime):
		return failure(apis.AgentInProgress, "the action is still running")
	case <-j.done:
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.jobs[name] == j {
		delete(a.jobs, name)
	}
	return j.answer
}

// overtake is called, with mu held, for each new action.
func (a *agent) overtake() {
	for name, j := range a.jobs {
		if j.overtaken = true; j.lapsed() {
			delete(a.jobs, name)
		}
	}
}

// taskTimeout is that of an action for which no caller waits. It has no upper bound, and is zero for none.
func taskTimeout(seconds int32) time.Duration {
	if seconds == 0 {
		return apis.ActionTimeout(0)
	}
	return max(0, time.Duration(seconds)*time.Second)
}
