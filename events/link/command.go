package link

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/opslog/opslog/apis"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/record"
)

const (
	// commandHeading keeps anything else that a key has signed from passing for a command.
	commandHeading = "opslog command 1\n"

	// MaxCommandBytes bounds a signed command.
	MaxCommandBytes = 256 << 10
	// MaxLifetime bounds how long a command is valid.
	MaxLifetime = 24 * time.Hour
	// MaxReleaseLifetime does so for a release, which can only start a rollout that was sent already.
	MaxReleaseLifetime = 30 * 24 * time.Hour
)

// Command asks one site to submit or to steer an op or a rollout. Its sender
// signs it, so the hub only carries it.
type Command struct {
	Site string `json:"site"`
	// Log is the log that will remember it. Another would not know it for a replay.
	Log     string    `json:"log"`
	Expires time.Time `json:"expires"`
	Nonce   string    `json:"nonce"`

	Verb record.CommandVerb `json:"verb"`
	// Kind is empty for an op. For an OpsRollout, Op is its name and Cluster has only its namespace.
	Kind    record.Kind `json:"kind,omitempty"`
	Cluster record.Key  `json:"cluster"`
	Op      string      `json:"op"`
	// Request is the object to submit, and UID that of the one to steer.
	Request json.RawMessage `json:"request,omitempty"`
	UID     string          `json:"uid,omitempty"`
	// ID names a rollout by its spec.id instead, which is known before the site has it.
	ID string `json:"id,omitempty"`
	// After is the site that a release waits for.
	After string `json:"after,omitempty"`
	// Reason is that of an abort. Past lists the targets that a resume lets a rollout go past.
	Reason string   `json:"reason,omitempty"`
	Past   []string `json:"past,omitempty"`

	// sender is set by Open.
	sender *sender
}

// Lifetime returns how long the command may be valid.
func (c Command) Lifetime() time.Duration {
	if c.Verb == record.CommandRelease {
		return MaxReleaseLifetime
	}
	return MaxLifetime
}

// Sign returns the command as a signed note.
func (c Command) Sign(sender note.Signer) ([]byte, error) {
	c.Nonce = rand.Text()
	body, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	return note.Sign(&note.Note{Text: commandHeading + string(body) + "\n"}, sender)
}

// CommandID names a command by what was signed, whichever signatures come with it.
func CommandID(signed []byte) string {
	text, _, _ := strings.Cut(string(signed), "\n\n")
	return record.Hash([]byte(strings.TrimSuffix(text, "\n")))
}

// Refusal says why a command does not run.
type Refusal struct {
	Reason record.DeliveryReason
	Detail string
}

func (r *Refusal) Error() string { return string(r.Reason) + ": " + r.Detail }

// Refuse returns a Refusal.
func Refuse(reason record.DeliveryReason, format string, args ...any) *Refusal {
	return &Refusal{reason, fmt.Sprintf(format, args...)}
}

// Open returns a command and who sent it. With a refusal, it returns as much as
// is known: the command only if its signature holds, and a name that was claimed.
func (s Senders) Open(signed []byte) (Command, record.Actor, *Refusal) {
	if len(signed) > MaxCommandBytes {
		return Command{}, record.Actor{}, Refuse(record.DeliveryMalformed, "it is larger than %d KiB", MaxCommandBytes>>10)
	}
	opened, err := note.Open(signed, s)
	if stranger, ok := errors.AsType[*note.UnverifiedNoteError](err); ok {
		claim := stranger.Note.UnverifiedSigs[0]
		return Command{}, record.Actor{Name: fmt.Sprintf("%s%.253s", record.SenderPrefix, claim.Name)},
			Refuse(record.DeliveryUnknownSender, "the site does not list the key %08x that signed it", claim.Hash)
	}
	if err != nil {
		return Command{}, record.Actor{}, Refuse(record.DeliveryUnsigned, "it has no signature, or was changed after it was signed")
	}
	signature := opened.Sigs[0]
	sender := record.Actor{Name: record.SenderPrefix + signature.Name, Verified: true}
	command, known := parse(opened.Text)
	if !known {
		return Command{}, sender, Refuse(record.DeliveryMalformed, "it is no command that this release knows")
	}
	command.sender = s.find(signature.Name, signature.Hash)
	// It is decoded as it will be submitted, where a struct would also take other spellings.
	var request map[string]any
	_ = json.Unmarshal(command.Request, &request) // One that does not decode is refused later.
	return command, sender, command.CheckReach(request)
}

// Peek returns what a command claims to be. Nothing has checked its signature, so it may only decide when to deliver it.
func Peek(signed []byte) (command Command, known bool) {
	text, _, _ := strings.Cut(string(signed), "\n\n")
	return parse(text)
}

func parse(text string) (command Command, known bool) {
	body, ours := strings.CutPrefix(text, commandHeading)
	if !ours || json.Unmarshal([]byte(body), &command) != nil || !command.valid() {
		return Command{}, false
	}
	return command, true
}

func (c Command) valid() bool {
	if validation.IsDNS1123Label(c.Cluster.Namespace) != nil || validation.IsDNS1123Subdomain(c.Op) != nil {
		return false
	}
	if c.Kind == record.KindOpsRollout {
		return c.Cluster.Name == "" && c.validForRollout()
	}
	return c.Kind == "" && validation.IsDNS1123Subdomain(c.Cluster.Name) == nil && c.validForOp()
}

func (c Command) validForOp() bool {
	switch c.Verb {
	case record.CommandSubmit:
		return len(c.Request) > 0
	case record.CommandCancel:
		return c.UID != ""
	case record.CommandAbort:
		return c.UID != "" && strings.TrimSpace(c.Reason) != ""
	}
	return false
}

func (c Command) validForRollout() bool {
	bound := c.UID != "" || c.ID != ""
	switch c.Verb {
	case record.CommandSubmit:
		return len(c.Request) > 0
	case record.CommandRelease:
		return c.ID != "" && c.After != ""
	case record.CommandPause, record.CommandResume:
		return bound
	case record.CommandAbort:
		return bound && strings.TrimSpace(c.Reason) != ""
	}
	return false
}

// Annotations returns those that a steering command writes over an object's own. An empty value removes one.
func (c Command) Annotations(own map[string]string) map[string]string {
	switch c.Verb {
	case record.CommandRelease:
		return map[string]string{opslogv1.AnnotationReleased: "after " + c.After}
	case record.CommandPause:
		return map[string]string{apis.AnnotationPaused: "true"}
	case record.CommandAbort:
		return map[string]string{apis.AnnotationAbort: c.Reason}
	case record.CommandResume:
		annotations := map[string]string{apis.AnnotationPaused: ""}
		if len(c.Past) > 0 {
			past := sets.New(opslogv1.ResumedPast(own)...).Insert(c.Past...)
			annotations[opslogv1.AnnotationResumePast] = strings.Join(sets.List(past), ",")
		}
		return annotations
	}
	return map[string]string{}
}
