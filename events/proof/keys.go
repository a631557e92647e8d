package proof

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/note"
)

const (
	keyName       = "opslog"
	privatePrefix = "PRIVATE+KEY+"
)

// ErrUntrusted means that none of the keys signed a note.
var ErrUntrusted = errors.New("it is signed by none of the keys")

// Keys are a site's public keys and, for the site itself, the private ones that sign.
type Keys struct {
	public    []string
	verifiers []note.Verifier
	signers   []note.Signer
}

// ParseKeys reads one key a line, in the format of sumdb/note. Lines that begin with # are skipped.
func ParseKeys(text string) (*Keys, error) {
	k := &Keys{}
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		// The line may be a private key, so no error quotes it.
		if err := k.add(line); err != nil {
			return nil, fmt.Errorf("line %d is not a key such as opslog+1a2b3c4d+AbC...: %w", i+1, err)
		}
	}
	if len(k.public) == 0 {
		return nil, errors.New("it holds no key")
	}
	return k, nil
}

func (k *Keys) add(key string) error {
	if strings.HasPrefix(key, privatePrefix) {
		signer, err := note.NewSigner(key)
		if err != nil {
			return err
		}
		// NewSigner has checked the form: an algorithm byte and a seed.
		seed, _ := base64.StdEncoding.DecodeString(strings.SplitN(key, "+", 5)[4])
		if key, err = note.NewEd25519VerifierKey(signer.Name(), ed25519.NewKeyFromSeed(seed[1:]).Public().(ed25519.PublicKey)); err != nil {
			return err
		}
		k.signers = append(k.signers, signer)
	}
	verifier, err := note.NewVerifier(key)
	if err == nil && !slices.Contains(k.public, key) {
		k.public, k.verifiers = append(k.public, key), append(k.verifiers, verifier)
	}
	return err
}

// Rotated returns the text of a key file with a new private key, and the
// public halves of the old ones, which may be nil.
func Rotated(old *Keys) (string, error) {
	private, _, err := note.GenerateKey(rand.Reader, keyName)
	lines := []string{private}
	if old != nil {
		lines = append(lines, old.public...)
	}
	return strings.Join(lines, "\n") + "\n", err
}

// Public returns every public key.
func (k *Keys) Public() []string { return slices.Clone(k.public) }

// CanSign reports whether there is a private key.
func (k *Keys) CanSign() bool { return len(k.signers) > 0 }

// Sign signs text, which ends in a newline, with every private key.
func (k *Keys) Sign(text string) (string, error) {
	if !k.CanSign() {
		return "", errors.New("there is no private key to sign with")
	}
	signed, err := note.Sign(&note.Note{Text: text}, k.signers...)
	return string(signed), err
}

// Open returns the text of a signed note. It does so with ErrUntrusted too.
// Nil keys trust nothing.
func (k *Keys) Open(signed string) (string, error) {
	var verifiers []note.Verifier
	if k != nil {
		verifiers = k.verifiers
	}
	n, err := note.Open([]byte(signed), note.VerifierList(verifiers...))
	if unknown, ok := errors.AsType[*note.UnverifiedNoteError](err); ok {
		signature := unknown.Note.UnverifiedSigs[0]
		return unknown.Note.Text, fmt.Errorf("%w, but by %s+%08x", ErrUntrusted, signature.Name, signature.Hash)
	}
	if err != nil {
		return "", err
	}
	return n.Text, nil
}
