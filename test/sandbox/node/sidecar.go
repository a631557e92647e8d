package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/opslog/opslog/events/podkey"
)

const (
	sidecarPort = "3501"

	switchover  = "switchover"
	memberJoin  = "memberJoin"
	memberLeave = "memberLeave"

	currentParameter   = "KB_SWITCHOVER_CURRENT_NAME"
	candidateParameter = "KB_SWITCHOVER_CANDIDATE_NAME"
	joinParameter      = "KB_JOIN_MEMBER_POD_NAME"
	leaveParameter     = "KB_LEAVE_MEMBER_POD_NAME"
)

type actionRequest struct {
	Action     string            `json:"action"`
	Parameters map[string]string `json:"parameters"`
}

type actionReply struct {
	Output  []byte `json:"output,omitempty"`
	Error   string `json:"error,omitempty"`
	Message string `json:"message,omitempty"`
}

func failure(format string, args ...any) actionReply {
	return actionReply{Error: "failed", Message: fmt.Sprintf(format, args...)}
}

// subject names the pod that an action is about, which need not be the one called.
func (r actionRequest) subject() string {
	return cmp.Or(r.Parameters[currentParameter], r.Parameters[joinParameter], r.Parameters[leaveParameter])
}

// connect gives m an address. If it has a sidecar, that is listening before
// anyone can learn the address. The caller holds mu.
func (n *Node) connect(m *member) error {
	ip, err := n.addresses.take()
	if err != nil {
		return err
	}
	if len(m.definition.LifecycleActions) > 0 {
		listener, err := net.Listen("tcp4", net.JoinHostPort(ip, sidecarPort))
		if err != nil {
			n.addresses.release(ip) // the retry takes the next one
			return err
		}
		if secret := keySecret(m.pod); secret != "" {
			listener = tls.NewListener(listener, podkey.ServerTLS(n.keyReader(m.pod.Namespace, secret)))
		}
		pod := m.pod
		mux := http.NewServeMux()
		mux.HandleFunc("POST /v1.0/action", func(w http.ResponseWriter, r *http.Request) {
			if !n.authorised(pod, r) {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(n.serveAction(m, r)) // the caller may have gone
		})
		server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
		go func() { _ = server.Serve(listener) }()
		m.sidecar = server
	}
	m.ip = ip
	return nil
}

func (m *member) closeSidecar() {
	if m.sidecar != nil {
		_ = m.sidecar.Close()
	}
}

func (n *Node) serveAction(m *member, r *http.Request) actionReply {
	var req actionRequest
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		return actionReply{Error: "badRequest", Message: err.Error()}
	}
	n.mu.Lock()
	if name := undeclared(m.pod, req); name != "" {
		n.mu.Unlock()
		return actionReply{Error: "badRequest", Message: fmt.Sprintf("the action %s takes no parameter %q", req.Action, name)}
	}
	n.record(m, Entry{Kind: ActionCalled, Action: req.Action, Parameters: req.Parameters})
	n.mu.Unlock()

	reply := n.act(r.Context(), m, req)

	n.mu.Lock()
	defer n.mu.Unlock()
	n.record(m, Entry{Kind: ActionDone, Action: req.Action, Parameters: req.Parameters, Error: reply.Message})
	return reply
}

func (n *Node) act(ctx context.Context, m *member, req actionRequest) actionReply {
	if err := n.awaitFaults(ctx, func() bool { return !n.actionSuffers(ActionHangs, m, req) }); err != nil {
		return actionReply{Error: "timedOut", Message: "the caller gave up"}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, ok := m.definition.LifecycleActions[req.Action]; !ok {
		return actionReply{Error: "notDefined", Message: fmt.Sprintf("action %q is not defined", req.Action)}
	}
	if n.actionSuffers(ActionFails, m, req) {
		return failure("exit status 1: %s was refused by the database", req.Action)
	}
	switch req.Action {
	case roleProbe:
		return actionReply{Output: []byte(m.role())}
	case switchover:
		return n.switchover(m.db, req.Parameters[currentParameter], req.Parameters[candidateParameter])
	case memberJoin:
		return n.changeMembers(m.db, joinParameter, req, func(name string) { m.db.joined[name] = true })
	case memberLeave:
		return n.changeMembers(m.db, leaveParameter, req, func(name string) { delete(m.db.joined, name) })
	}
	return actionReply{}
}

func (n *Node) actionSuffers(kind FaultKind, called *member, req actionRequest) bool {
	for _, m := range []*member{called, called.db.pods[req.subject()]} {
		if m == nil {
			continue
		}
		if f, ok := n.fault(kind, m.pod); ok && (f.Action == "" || f.Action == req.Action) {
			return true
		}
	}
	return false
}

// switchover takes the lead away from current. If current does not lead there
// is nothing to do, so a repeated call is harmless.
func (n *Node) switchover(db *database, current, candidate string) actionReply {
	if current == "" {
		return failure("%s is not set", currentParameter)
	}
	if db.leader == nil || db.leader.pod.Name != current || candidate == current {
		return actionReply{}
	}
	next := db.successor()
	if candidate != "" {
		if next = db.pods[candidate]; next == nil || !next.canLead() {
			return failure("candidate %s is not a healthy member", candidate)
		}
	}
	if next == nil {
		return failure("no healthy member can take over from %s", current)
	}
	n.promote(db, next)
	return actionReply{}
}

func (n *Node) changeMembers(db *database, parameter string, req actionRequest, change func(name string)) actionReply {
	name := req.Parameters[parameter]
	if name == "" {
		return failure("%s is not set", parameter)
	}
	change(name)
	n.elect(db)
	return actionReply{}
}
