package agent

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

const maxRequest = 1 << 20

type request struct {
	Action      string            `json:"action"`
	Parameters  map[string]string `json:"parameters"`
	NonBlocking bool              `json:"nonBlocking"`
}

type reply struct {
	Output  []byte `json:"output,omitempty"`
	Error   string `json:"error,omitempty"`
	Message string `json:"message,omitempty"`
	stderr  []byte
}

func failure(code, format string, args ...any) reply {
	return reply{Error: code, Message: fmt.Sprintf(format, args...)}
}

func (a *agent) serveAction(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxRequest)
	status, answer := a.answer(r)
	if status != http.StatusOK {
		a.Logger.Warn("refused a caller", "address", r.RemoteAddr, "why", answer.Message)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer) // The caller may have gone.
}

// answer refuses a caller with an HTTP status. All else is told under status 200, as the protocol has it.
func (a *agent) answer(r *http.Request) (int, reply) {
	if !a.authorised(r) {
		return http.StatusUnauthorized, failure("preconditionFailed", "the caller does not have this pod's token")
	}
	epoch, err := strconv.ParseInt(r.Header.Get(apis.AgentEpochHeader), 10, 64)
	if err != nil {
		return http.StatusBadRequest, failure("badRequest",
			"the header %s must hold the start of the caller's epoch, in Unix microseconds", apis.AgentEpochHeader)
	}
	if err := a.fence.admit(epoch); err != nil {
		return http.StatusConflict, failure("preconditionFailed", "%v", err)
	}
	var asked request
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
		return http.StatusOK, failure("badRequest", "read the request: %v", err)
	}
	action, defined := a.actions[asked.Action]
	if !defined {
		return http.StatusOK, failure("notDefined", "the action %q is not defined", asked.Action)
	}
	if asked.Action == apis.ActionDataDump || asked.Action == apis.ActionDataLoad {
		return http.StatusOK, failure("badRequest", "the action %s runs only to fill a new member", asked.Action)
	}
	var env []string
	for name, value := range asked.Parameters {
		if name == "" || strings.Contains(name, "=") || strings.Contains(name+value, "\x00") {
			return http.StatusOK, failure("badRequest", "the parameter %q cannot be an environment variable", name)
		}
		if !a.takes(asked.Action, name) {
			return http.StatusOK, failure("badRequest", "the action %s takes no parameter %q", asked.Action, name)
		}
		env = append(env, name+"="+value)
	}
	if asked.NonBlocking {
		return http.StatusOK, a.poll(asked, action.Action, env, epoch)
	}
	a.mu.Lock()
	a.overtake()
	a.mu.Unlock()
	return a.runInTurn(r.Context(), asked.Action, action.Action, env, epoch, apis.ActionTimeout(action.TimeoutSeconds))
}

// runInTurn runs an action once no other does, unless ctx has ended by then.
func (a *agent) runInTurn(
	ctx context.Context, name string, action appsv1.Action, env []string, epoch int64, timeout time.Duration,
) (int, reply) {
	select {
	case a.turn <- struct{}{}:
		defer func() { <-a.turn }()
	case <-ctx.Done():
		return http.StatusOK, failure("busy", "another action was running")
	}
	// A newer engine may have called while this one waited.
	if err := a.fence.admit(epoch); err != nil {
		return http.StatusConflict, failure("preconditionFailed", "%v", err)
	}
	// Half a switchover is worse than a whole one, so the action goes on if its caller dies.
	began := time.Now()
	answer := run(context.WithoutCancel(ctx), action, env, timeout)
	// The message stays out of the container's log, since it may quote a password.
	a.Logger.Info("ran an action", "action", name, "error", answer.Error, "took", time.Since(began))
	select {
	case a.acted <- struct{}{}:
	default:
	}
	return http.StatusOK, answer
}

// takes reports whether a call may set a variable. A pod without a key was never told the names of its vars.
func (a *agent) takes(action, name string) bool {
	if !a.Keyed {
		return !apis.LoadsCode(name)
	}
	return apis.ActionTakes(action, a.Vars, name)
}

// authorised reads the token each time, since the kubelet replaces the file when the Secret changes.
func (a *agent) authorised(r *http.Request) bool {
	token, err := os.ReadFile(filepath.Join(a.Inputs, apis.AgentTokenKey))
	if err != nil {
		a.Logger.Error("cannot read the token", "error", err)
	}
	shown, bearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	return bearer && len(token) > 0 && subtle.ConstantTimeCompare([]byte(shown), token) == 1
}
