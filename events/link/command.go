package link

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/opslog/opslog/events/record"
)

const (
	// commandHeading keeps anything else that a key has signed from passing for a command.
	commandHeading = "opslog command 1\n"

	// MaxCommandBytes bounds a signed command.
	MaxCommandBytes = 256 << 10
	// MaxLifetime bounds how long a command is valid.
	MaxLifetime = 24 * time.Hour
)

// Command asks one site to submit or to cancel an op. Its sender signs it, so
// the hub only carries it.
type Command struct {
	Site string `json:"site"`
	// Log is the log that will remember it. Another would not know it for a replay.
	Log     string    `json:"log"`
	Expires time.Time `json:"expires"`
	Nonce   string    `json:"nonce"`

	Verb    record.CommandVerb `json:"verb"`
	Cluster record.Key         `json:"cluster"`
	Op      string             `json:"op"`
	// Request is the OpsRequest to submit, and UID that of the one to cancel.
	Request json.RawMessage `json:"request,omitempty"`
	UID     string          `json:"uid,omitempty"`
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
	signature, command := opened.Sigs[0], Command{}
	sender := record.Actor{Name: record.SenderPrefix + signature.Name, Verified: true}
	body, ours := strings.CutPrefix(opened.Text, commandHeading)
	if !ours || json.Unmarshal([]byte(body), &command) != nil || !command.whole() {
		return Command{}, sender, Refuse(record.DeliveryMalformed, "it is no command that this release knows")
	}
	for _, namespace := range command.namespaces() {
		if !s.find(signature.Name, signature.Hash).allows(namespace) {
			return command, sender, Refuse(record.DeliveryForbidden, "the site does not list namespace %.63q for this sender", namespace)
		}
	}
	return command, sender, nil
}

// namespaces returns the op's own, and that of a Backup whose data it would read.
func (c Command) namespaces() []string {
	// It is decoded as it will be submitted, where a struct would also take other spellings.
	var request map[string]any
	_ = json.Unmarshal(c.Request, &request) // One that does not decode is refused later.
	backup, _, _ := unstructured.NestedString(request, "spec", "restore", "backupNamespace")
	return []string{c.Cluster.Namespace, cmp.Or(backup, c.Cluster.Namespace)}
}

func (c Command) whole() bool {
	return validation.IsDNS1123Label(c.Cluster.Namespace) == nil && validation.IsDNS1123Subdomain(c.Cluster.Name) == nil && validation.IsDNS1123Subdomain(c.Op) == nil &&
		(c.Verb == record.CommandSubmit && len(c.Request) > 0 || c.Verb == record.CommandCancel && c.UID != "")
}
