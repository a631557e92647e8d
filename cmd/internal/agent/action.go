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
	switch {
	case !defined:
		return http.StatusOK, failure("notDefined", "the action %q is not defined", asked.Action)
	case asked.NonBlocking:
		return http.StatusOK, failure("notImplemented", "nonBlocking is not supported")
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

	select {
	case a.turn <- struct{}{}:
		defer func() { <-a.turn }()
	case <-r.Context().Done():
		return http.StatusOK, failure("busy", "another action was running")
	}
	// A newer engine may have called while this one waited.
	if err := a.fence.admit(epoch); err != nil {
		return http.StatusConflict, failure("preconditionFailed", "%v", err)
	}
	// Half a switchover is worse than a whole one, so the action goes on if its caller dies.
	began := time.Now()
	answer := run(context.WithoutCancel(r.Context()), action.Action, env)
	// The message stays out of the container's log, since it may quote a password.
	a.Logger.Info("ran an action", "action", asked.Action, "error", answer.Error, "took", time.Since(began))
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
