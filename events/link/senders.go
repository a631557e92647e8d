package link

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/mod/sumdb/note"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/opslog/opslog/events/proof"
)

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
