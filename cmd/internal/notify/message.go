package notify

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/plan/diagnose"
)

// Kind says what a message tells of.
type Kind string

// The kinds of message. An OpFailed is never resolved.
const (
	NeedsPerson    Kind = "NeedsPerson"
	AwaitsApproval Kind = "AwaitsApproval"
	OpFailed       Kind = "OpFailed"
)

// The bounds of a message, in characters and in entries.
const (
	maxName     = 253
	maxText     = 600
	maxAffected = 10
)

// Message is what every format says, and the data of a CloudEvent. Each text is one line.
type Message struct {
	// ID is the same at every try, for every receiver, and in the message that resolves this one.
	ID   string    `json:"id"`
	Kind Kind      `json:"kind"`
	Time time.Time `json:"time"`
	// Resolved is absent while the trouble lasts.
	Resolved time.Time `json:"resolved,omitzero"`
	Site     string    `json:"site"`
	// Affected is the op or the Cluster that the rest is about. It is empty if that is the site.
	Affected
	Reason string `json:"reason"`
	// Outage says that a component as a whole cannot serve, or that a site's log is in doubt.
	Outage bool `json:"outage,omitempty"`
	// Flapping says that the cause keeps coming back, and is resolved only after flapQuietFor.
	Flapping bool   `json:"flapping,omitempty"`
	Cause    string `json:"cause"`
	Trigger  string `json:"trigger,omitempty"`
	Next     string `json:"next,omitempty"`
	Command  string `json:"command"`
	Link     string `json:"link"`
	// Failed are the first ops that have failed or timed out for this cause. They get no message of their own.
	Failed []Affected `json:"failed,omitempty"`
	// Others have the same cause, and More counts those that did not fit.
	Others []Affected `json:"others,omitempty"`
	More   int        `json:"more,omitempty"`
}

// Affected is a Cluster, one of its ops, or an OpsRollout.
type Affected struct {
	Namespace string `json:"namespace,omitempty"`
	Cluster   string `json:"cluster,omitempty"`
	Op        string `json:"op,omitempty"`
	OpType    string `json:"opType,omitempty"`
	// OpsRollout is a name in Namespace. It is set in place of Cluster and Op.
	OpsRollout string `json:"opsRollout,omitempty"`
}

func affectedOp(op explain.Op) Affected {
	return Affected{Namespace: name(op.Namespace), Cluster: name(op.Cluster), Op: name(op.Name), OpType: name(string(op.Type))}
}

func affectedItem(item *explain.Item) Affected {
	if item.Kind == record.KindCluster {
		return Affected{Namespace: name(item.Namespace), Cluster: name(item.Cluster)}
	}
	if item.Kind == explain.KindOpsRollout {
		return Affected{Namespace: name(item.Namespace), OpsRollout: name(item.Name)}
	}
	return affectedOp(item.Op)
}

func (a Affected) who() string {
	if a.OpsRollout != "" {
		return "OpsRollout " + a.Namespace + "/" + a.OpsRollout
	}
	cluster := "Cluster " + a.Namespace + "/" + a.Cluster
	if a.Op == "" {
		return cluster
	}
	return explain.Join(" ", a.OpType, "op", a.Op, "of", cluster)
}

func (m *Message) affect(other Affected) {
	switch {
	case other == m.Affected, slices.Contains(m.Others, other):
	case len(m.Others) < maxAffected:
		m.Others = append(m.Others, other)
	default:
		m.More++
	}
}

func (m *Message) fail(op Affected) {
	if len(m.Failed) < maxAffected {
		m.Failed = append(m.Failed, op)
	}
}

func (m Message) resolved(at time.Time) Message {
	m.Resolved = at.UTC()
	return m
}

func (m Message) isResolved() bool { return !m.Resolved.IsZero() }

// eventID tells a message from the one that resolves it.
func (m Message) eventID() string {
	if m.isResolved() {
		return m.ID + "-resolved"
	}
	return m.ID
}

func (m Message) eventTime() time.Time { return cmp.Or(m.Resolved, m.Time) }

// title holds only names, so no format takes any of it for markup.
func (m Message) title() string {
	who := "Site " + m.Site
	if m.Cluster != "" || m.OpsRollout != "" {
		who = m.who() + " at site " + m.Site
	}
	if others := len(m.Others) + m.More; others > 0 {
		who += fmt.Sprintf(", and %d more", others)
	}
	state := map[Kind]string{NeedsPerson: "Needs a person", AwaitsApproval: "Awaits approval", OpFailed: "Failed"}[m.Kind]
	if m.isResolved() {
		state = "Resolved"
	}
	reason := m.Reason
	if m.Outage && m.Cluster != "" {
		reason += ", an outage"
	}
	return fmt.Sprintf("%s: %s (%s)", state, who, reason)
}

// lines says the rest in words, less the link.
func (m Message) lines() (lines []string) {
	add := func(label, text string) {
		if text != "" {
			lines = append(lines, label+": "+text)
		}
	}
	if m.isResolved() {
		add("Was", m.Cause)
		add("Lasted", explain.Duration(m.Resolved.Sub(m.Time))+" after it was first posted")
	} else {
		add("Cause", m.Cause)
		add("Set off by", m.Trigger)
		add("Next", m.Next)
	}
	if m.Flapping {
		add("Flapping", "it keeps coming back, so it counts as over only after "+explain.Duration(flapQuietFor)+" without it")
	}
	add("Failed", listed(m.Failed, 0))
	add("Same cause", listed(m.Others, m.More))
	add("Run", m.Command)
	return lines
}

func listed(affected []Affected, more int) string {
	var names []string
	for _, a := range affected {
		names = append(names, a.who())
	}
	if more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, "; ")
}

// wording makes messages.
type wording struct {
	page  string
	atHub bool
}

// about words a trouble by one of its waits.
func (w wording) about(t trouble, root explain.Wait, affected []Affected) Message {
	m := Message{Kind: NeedsPerson, Site: name(t.site), Reason: name(string(root.Reason)), Next: text(root.Next),
		Cause: text(root.Object + ": " + root.Detail), Command: w.command(t.site, "why -A"), Link: w.link(t.site, nil)}
	if t.item == nil {
		if m.Outage = root.Reason != record.ReasonSiteSilent; w.atHub {
			m.Command, m.Link = "opslog hub sites", w.page+"/#/"
		}
		return m
	}
	w.point(&m, t.site, affectedItem(t.item), t.item.UID)
	if i := slices.IndexFunc(t.waits, func(w explain.Wait) bool { return diagnose.Outage(w.Reason) }); i >= 0 {
		if m.Outage = true; !diagnose.Outage(root.Reason) {
			m.Cause = text(t.waits[i].Detail) + "; " + m.Cause
		}
	}
	if t.item.Trigger != nil {
		m.Trigger = text(t.item.Trigger.Text)
	}
	if root.Reason == record.ReasonAwaitingApproval {
		m.Kind = AwaitsApproval
	}
	if wait.Unapproved.Is(root.Wait) {
		// An approval goes to the site's Kubernetes cluster, never through a hub.
		m.Command = "opslog approve -n " + m.Namespace + " " + name(root.Op)
	}
	for _, other := range affected {
		m.affect(other)
	}
	return m
}

func (w wording) failure(site string, op explain.Op) Message {
	cause := cmp.Or(op.Ending.Message, strings.Join(op.Ending.Failures, "; "), "its status gives none")
	if waited := op.Ending.Waited; waited != nil && !strings.Contains(cause, waited.Object) {
		cause += " It was waiting for " + wait.Sentence(*waited)
	}
	m := Message{Kind: OpFailed, Site: name(site), Reason: name(cmp.Or(op.Ending.Reason, string(op.Phase))), Cause: text(cause)}
	if timedOut(op) {
		m.Reason = reasonTimedOut
	}
	w.point(&m, site, affectedOp(op), op.UID)
	return m
}

func (w wording) opsRolloutFailure(site string, key record.Key, state *record.OpsRolloutState) Message {
	ref, _ := key.OpsRollout()
	m := Message{Kind: OpFailed, Site: name(site), Reason: "OpsRolloutFailed", Cause: text(state.Ending)}
	w.point(&m, site, Affected{Namespace: name(ref.Namespace), OpsRollout: name(ref.Name)}, state.UID)
	return m
}

func (w wording) tooMany(site string) Message {
	return Message{Kind: NeedsPerson, Site: name(site), Reason: "TooManyCauses",
		Cause:   fmt.Sprintf("%d causes are open already, so this message stands for all further ones", maxOpen),
		Command: w.command(site, "why -A"), Link: w.link(site, nil)}
}

// point makes a message that of an op or a Cluster.
func (w wording) point(m *Message, site string, a Affected, uid string) {
	m.Affected = a
	if a.OpsRollout != "" {
		m.Command = w.command(site, "why -n "+a.Namespace+" rollout/"+a.OpsRollout)
		m.Link = w.link(site, nil, "rollout", a.Namespace, a.OpsRollout)
		return
	}
	if a.Op == "" {
		m.Command = w.command(site, "why -n "+a.Namespace+" cluster/"+a.Cluster)
		m.Link = w.link(site, nil, "cluster", a.Namespace, a.Cluster)
		return
	}
	m.Command = w.command(site, "why -n "+a.Namespace+" "+a.Op)
	m.Link = w.link(site, url.Values{"cluster": {a.Cluster}, "uid": {name(uid)}}, "op", a.Namespace, a.Op)
}

func (w wording) command(site, arguments string) string {
	if w.atHub {
		arguments += " --site " + name(site)
	}
	return "opslog " + arguments
}

// link takes a path of names, which need no escaping.
func (w wording) link(site string, query url.Values, path ...string) string {
	parts := []string{query.Encode()}
	if w.atHub {
		parts = append(parts, "site="+name(site))
	}
	return explain.Join("?", w.page+"/#/"+strings.Join(path, "/"), explain.Join("&", parts...))
}

var notOfName = regexp.MustCompile(`[^A-Za-z0-9.-]`)

// name keeps what Kubernetes allows in a name. An op's spec or another site's log can hold anything.
func name(s string) string { return notOfName.ReplaceAllString(clip(s, maxName), "-") }

// text puts words from the cluster on one line of printable characters.
func text(s string) string {
	printable := strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, explain.Readable(s))
	return clip(strings.Join(strings.Fields(printable), " "), maxText)
}

// clip cuts out the middle, since a container's last words and a wrapped error end with their cause.
func clip(s string, limit int) string {
	if runes := []rune(s); len(runes) > limit {
		head := limit / 2
		return string(runes[:head]) + "…" + string(runes[len(runes)-(limit-head-1):])
	}
	return s
}
