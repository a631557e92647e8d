package render

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"math/rand/v2"
	"text/template"

	"github.com/google/uuid"
)

// random gives each file a stream of its own, which is the same each time that it is rendered with the same seed.
type random struct {
	seed   func() string
	file   string
	stream *rand.ChaCha8
}

func (r *random) begin(file string) { r.file, r.stream = file, nil }

func (r *random) source() *rand.ChaCha8 {
	if r.seed == nil {
		// A panic in a function is the template's error.
		panic(errors.New("an expression has no random functions, as its value would keep changing"))
	}
	if r.stream == nil {
		r.stream = rand.NewChaCha8(sha256.Sum256([]byte(r.seed() + "/" + r.file)))
	}
	return r.stream
}

func (r *random) functions() template.FuncMap {
	const (
		digits  = "0123456789"
		letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
		symbols = " !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"
	)
	return template.FuncMap{
		"randNumeric":  r.textOf(digits),
		"randAlpha":    r.textOf(letters),
		"randAlphaNum": r.textOf(letters + digits),
		"randAscii":    r.textOf(letters + digits + symbols),
		"randInt":      func(from, below int) int { return from + rand.New(r.source()).IntN(below-from) },
		"randBytes": func(count int) (string, error) {
			bytes := make([]byte, count)
			_, err := r.source().Read(bytes)
			return base64.StdEncoding.EncodeToString(bytes), err
		},
		"uuidv4": func() (string, error) {
			id, err := uuid.NewRandomFromReader(r.source())
			return id.String(), err
		},
		"shuffle": func(text string) string {
			runes := []rune(text)
			rand.New(r.source()).Shuffle(len(runes), func(i, j int) { runes[i], runes[j] = runes[j], runes[i] })
			return string(runes)
		},
	}
}

func (r *random) textOf(alphabet string) func(int) string {
	return func(length int) string {
		text, numbers := make([]byte, max(length, 0)), rand.New(r.source())
		for i := range text {
			text[i] = alphabet[numbers.IntN(len(alphabet))]
		}
		return string(text)
	}
}
