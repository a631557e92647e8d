package proof

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/opslog/opslog/events/disk"
)

const (
	keyName       = "opslog"
	privatePrefix = "PRIVATE+KEY+"
)

// ErrUntrusted means that none of the keys signed a note.
var ErrUntrusted = errors.New("it is signed by none of the keys")

// Keys are a site's public keys and, for the site itself, the private ones that sign.
type Keys struct {
	public  []publicKey
	signers []note.Signer
}

type publicKey struct {
	text string
	// site is the only one for which the key counts, or empty.
	site     string
	verifier note.Verifier
}

// ParseKeys reads one key a line, in the format of sumdb/note. Lines that begin with # are skipped.
// A key that follows the name of a site counts for that site alone.
func ParseKeys(texts ...string) (*Keys, error) {
	k := &Keys{}
	for i, line := range strings.Split(strings.Join(texts, "\n"), "\n") {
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
	site := ""
	if fields := strings.Fields(key); len(fields) == 2 && !strings.Contains(fields[0], "+") {
		site, key = fields[0], fields[1]
	}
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
	if err == nil && !slices.ContainsFunc(k.public, func(p publicKey) bool { return p.text == key && p.site == site }) {
		k.public = append(k.public, publicKey{key, site, verifier})
	}
	return err
}

// Rotated returns the text of a key file with a new private key, and the
// public halves of the old ones, which may be nil.
func Rotated(old *Keys) (string, error) {
	private, _, err := note.GenerateKey(rand.Reader, keyName)
	lines := []string{private}
	if old != nil {
		lines = append(lines, old.Lines()...)
	}
	return strings.Join(lines, "\n") + "\n", err
}

// Public returns every public key.
func (k *Keys) Public() []string {
	texts := []string{}
	for _, key := range k.public {
		if !slices.Contains(texts, key.text) {
			texts = append(texts, key.text)
		}
	}
	return texts
}

// Lines returns the public keys as a file has them, each with any site that it is for.
func (k *Keys) Lines() (lines []string) {
	for _, key := range k.public {
		lines = append(lines, strings.TrimSpace(key.site+" "+key.text))
	}
	return lines
}

// Of returns the keys that count for a site.
func (k *Keys) Of(site string) *Keys {
	return k.without(func(key publicKey) bool { return key.site != "" && key.site != site })
}

// Unassigned reports whether a key names no site.
func (k *Keys) Unassigned() bool {
	return slices.ContainsFunc(k.public, func(key publicKey) bool { return key.site == "" })
}

// Except drops the keys that name no site and are among others.
func (k *Keys) Except(others []string) *Keys {
	return k.without(func(key publicKey) bool { return key.site == "" && slices.Contains(others, key.text) })
}

func (k *Keys) without(drop func(publicKey) bool) *Keys {
	if k == nil {
		return nil
	}
	return &Keys{public: slices.DeleteFunc(slices.Clone(k.public), drop), signers: k.signers}
}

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
		for i, key := range k.public {
			// A key that is listed twice would be ambiguous.
			if slices.IndexFunc(k.public, func(p publicKey) bool { return p.text == key.text }) == i {
				verifiers = append(verifiers, key.verifier)
			}
		}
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

// maxFileBytes bounds a file of keys, or a checkpoint.
const maxFileBytes = 64 << 10

// ReadText returns a file of keys or a checkpoint as it was before an editor or a mail saved it.
func ReadText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err == nil && len(raw) > maxFileBytes {
		err = fmt.Errorf("%s is larger than %d KiB, so it holds neither keys nor a checkpoint", path, maxFileBytes>>10)
	}
	return Tidy(string(raw)), err
}

// Tidy undoes what pasting does to a checkpoint: other line ends, indentation, a lost last newline.
func Tidy(pasted string) string {
	var text strings.Builder
	for line := range strings.Lines(strings.TrimSpace(pasted)) {
		text.WriteString(strings.TrimSpace(line) + "\n")
	}
	return text.String()
}

// ReadKeys reads a file of keys.
func ReadKeys(path string) (*Keys, error) {
	text, err := ReadText(path)
	if err != nil {
		return nil, err
	}
	keys, err := ParseKeys(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return keys, nil
}

// RotateFile gives a file of keys a new private key in place of those it had. It creates a file that is absent.
func RotateFile(path string) (*Keys, error) {
	old, err := ReadKeys(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	text, err := Rotated(old)
	if err != nil {
		return nil, err
	}
	// A running engine may read the file at any moment.
	if err := disk.WriteFile(path, []byte(text)); err != nil {
		return nil, err
	}
	return ParseKeys(text)
}
