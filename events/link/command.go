package link

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/mod/sumdb/note"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/opslog/opslog/events/proof"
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
	if !ours || json.Unmarshal([]byte(body), &command) != nil || !command.valid() {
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
	namespaces := []string{c.Cluster.Namespace, cmp.Or(backup, c.Cluster.Namespace)}
	scalings, _, _ := unstructured.NestedSlice(request, "spec", "horizontalScaling")
	for _, scaling := range scalings {
		fields, _ := scaling.(map[string]any)
		backup, _, _ := unstructured.NestedString(fields, "scaleOut", "fromBackup", "namespace")
		namespaces = append(namespaces, cmp.Or(backup, c.Cluster.Namespace))
	}
	return namespaces
}

func (c Command) valid() bool {
	named := validation.IsDNS1123Label(c.Cluster.Namespace) == nil &&
		validation.IsDNS1123Subdomain(c.Cluster.Name) == nil && validation.IsDNS1123Subdomain(c.Op) == nil
	submits, cancels := c.Verb == record.CommandSubmit && len(c.Request) > 0, c.Verb == record.CommandCancel && c.UID != ""
	return named && (submits || cancels)
}

// A bound on the length here would cost 10 MB and 50 ms at each start.
var senderName = regexp.MustCompile(`^[\pL\pN][\pL\pN._@:/-]*$`)

// NewSender returns a private key that signs commands under a name, and its line for a site's list.
func NewSender(name string) (private, public string, err error) {
	if !senderName.MatchString(name) || utf8.RuneCountInString(name) > 253 {
		return "", "", fmt.Errorf("sender %q: use letters, digits and . _ @ : / -", name)
	}
	return note.GenerateKey(rand.Reader, name)
}

// ReadSender reads a private key that NewSender gave.
func ReadSender(path string) (note.Signer, error) {
	text, err := proof.ReadText(path)
	if err != nil {
		return nil, err
	}
	signer, err := note.NewSigner(strings.TrimSpace(text))
	if err != nil {
		return nil, fmt.Errorf("%s is not the private key that opslog hub sender wrote", path)
	}
	return signer, nil
}

// Senders are those whose commands a site runs.
type Senders []sender

type sender struct {
	note.Verifier
	// namespaces is empty for all.
	namespaces []string
}

func (s *sender) allows(namespace string) bool {
	return len(s.namespaces) == 0 || slices.Contains(s.namespaces, namespace)
}

// ReadSenders reads a public key a line, each followed by any namespaces that it is confined to.
func ReadSenders(path string) (senders Senders, err error) {
	text, err := proof.ReadText(path)
	if err != nil {
		return nil, err
	}
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(strings.ReplaceAll(line, ",", " "))
		if len(words) == 0 {
			continue
		}
		// The line may hold a private key, so no error quotes it.
		key, err := note.NewVerifier(words[0])
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s: key line %d is not what opslog hub sender printed", path, i+1)
		case senders.find(key.Name(), key.KeyHash()) != nil:
			return nil, fmt.Errorf("%s: the key of %s stands twice; list all its namespaces on one line", path, key.Name())
		case slices.ContainsFunc(words[1:], func(word string) bool { return validation.IsDNS1123Label(word) != nil }):
			return nil, fmt.Errorf("%s: only names of namespaces may follow the key of %s", path, key.Name())
		}
		senders = append(senders, sender{key, words[1:]})
	}
	return senders, nil
}

func (s Senders) find(name string, hash uint32) *sender {
	if i := slices.IndexFunc(s, func(s sender) bool { return s.Name() == name && s.KeyHash() == hash }); i >= 0 {
		return &s[i]
	}
	return nil
}

// Verifier implements note.Verifiers.
func (s Senders) Verifier(name string, hash uint32) (note.Verifier, error) {
	if found := s.find(name, hash); found != nil {
		return found, nil
	}
	return nil, &note.UnknownVerifierError{Name: name, KeyHash: hash}
}
