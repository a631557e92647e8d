// Package link is what a hub and a site agree on: the subjects and messages of
// the leaf connection between them, a site's credentials, and signed commands.
//
// The hub asks and the site answers. NATS checks no permission on a reply
// subject, so the hub never replies to a site, and a site only within Replies.
// It is not a supported API.
package link

import (
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/events/record"
)

// Subjects are those of the site with this name.
type Subjects string

// Asked holds every subject on which a site is asked something.
func (s Subjects) Asked() string { return s.ask(">") }

// Poll takes a Poll, and gives a Report.
func (s Subjects) Poll() string { return s.ask("poll") }

// Records takes a record's number, and gives the records from there on, one a line.
func (s Subjects) Records() string { return s.ask("records") }

// Command takes a signed command. The answer is empty, and comes once its result is in the log.
func (s Subjects) Command() string { return s.ask("command") }

// Control is what the hub's mirror takes for the site's JetStream API.
func (s Subjects) Control() string { return s.ask("mirror") }

func (s Subjects) ask(what string) string { return "opslog.site." + string(s) + "." + what }

// Feed carries the log to the mirror with this ID.
func (s Subjects) Feed(mirror string) string { return "opslog.log." + string(s) + "." + mirror }

// Inbox is the prefix of the hub's reply subjects.
func (s Subjects) Inbox() string { return "_INBOX_hub." + string(s) }

// Replies holds every subject on which a site answers: the hub's inboxes, and its mirror's.
func (s Subjects) Replies() []string { return []string{s.Inbox() + ".>", "$JSC.R.>"} }

// IsReply reports whether a subject is among Replies.
func (s Subjects) IsReply(subject string) bool {
	return slices.ContainsFunc(s.Replies(), func(filter string) bool { return strings.HasPrefix(subject, strings.TrimSuffix(filter, ">")) })
}

// FlowControl holds the subjects on which a mirror says how far it has come.
const FlowControl = "$JS.FC.>"

// Private holds what a site keeps from the hub, whatever the hub permits itself.
// NATS adds the JetStream API.
var Private = []string{"ops.>", "$JS.ACK.>", "$SYS.>", "_INBOX.>"}

// The headers of a request and of an answer.
const (
	// HeaderParcel names one sending of a command, which the hub may deliver more than once.
	HeaderParcel = "Opslog-Parcel"
	// HeaderError is set in an answer that is a failure. The body says why.
	HeaderError = "Opslog-Error"
)

// Timeout is how long either side gives a request.
const Timeout = 10 * time.Second

// Cursor names a record of a log.
type Cursor struct {
	Log  string
	Seq  uint64
	Hash string
}

// Poll tells a site how much of its log the hub has.
type Poll struct {
	// Held is the last record that the hub has stored and checked.
	Held Cursor `json:"held"`
	// Mirror is the ID of the mirror that is to be fed, or empty for none.
	Mirror string `json:"mirror,omitempty"`
}

// Report is a site's answer to a Poll.
type Report struct {
	// Checkpoint is the head of the log, signed by one of Keys.
	Checkpoint string   `json:"checkpoint"`
	Keys       []string `json:"keys"`
	// First and Last bound the records in the stream.
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
	// Hash is that of the site's record with the number of Poll.Held, if it has one.
	Hash     string      `json:"hash,omitempty"`
	Mode     record.Mode `json:"mode"`
	Version  string      `json:"version"`
	Commands bool        `json:"commands"`
}
