package project

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
)

// ErrUnknownDigest means that no live object that a step may draw on holds the value of a digest.
var ErrUnknownDigest = errors.New("no live object holds the value")

var digestPattern = regexp.MustCompile(fmt.Sprintf("%s[0-9a-f]{%d}", regexp.QuoteMeta(record.DigestPrefix), digestLength))

func wholeDigest(text string) bool {
	return len(text) == len(record.DigestPrefix)+digestLength && digestPattern.MatchString(text)
}

// Fill returns a JSON body with the values back in place of their digests,
// whether a digest is a whole string or part of one. Anyone can type a digest,
// so it knows only the values that the step may draw on.
//
// Digests stay in opslog.io/ annotations and in the text of messages: those are
// recorded as they are, so a value put there would come back into the log.
func (v *Vault) Fill(step record.Step, body []byte) ([]byte, error) {
	filled, unknown, err := v.fill(step, body)
	if err != nil {
		return nil, err
	}
	if unknown != "" {
		return nil, fmt.Errorf("%w of %s", ErrUnknownDigest, unknown)
	}
	return filled, nil
}

// FillKnown is Fill that leaves what it cannot fill.
func (v *Vault) FillKnown(step record.Step, body []byte) []byte {
	filled, _, err := v.fill(step, body)
	if err != nil {
		return body
	}
	return filled
}

// fill also returns the lowest digest that it does not know.
func (v *Vault) fill(step record.Step, body []byte) (filled []byte, unknown string, err error) {
	if !bytes.Contains(body, []byte(record.DigestPrefix)) {
		return body, "", nil
	}
	if !json.Valid(body) {
		return nil, "", errors.New("fill in secrets: the body is not JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	var document any
	if err := decoder.Decode(&document); err != nil {
		return nil, "", fmt.Errorf("fill in secrets: %w", err)
	}
	f := &filler{vault: v, scopes: scopesOfStep(step)}
	filled, err = json.Marshal(f.value(document))
	return filled, f.unknown, err
}

type filler struct {
	vault   *Vault
	scopes  []scope
	unknown string
}

func (f *filler) value(value any) any {
	switch value := value.(type) {
	case map[string]any:
		// In a JSON patch, the field's name is the end of the path.
		if path, ok := value["path"].(string); ok && value["op"] != nil &&
			keepsDigests(strings.ReplaceAll(path[strings.LastIndex(path, "/")+1:], "~1", "/"), value["value"]) {
			return value
		}
		for key, child := range value {
			if text, isText := child.(string); isText && key == apis.AnnotationRestoreFrom {
				value[key] = f.restoreAnnotation(text)
			} else if !keepsDigests(key, child) {
				value[key] = f.value(child)
			}
		}
	case []any:
		for i, element := range value {
			value[i] = f.value(element)
		}
	case string:
		return f.text(value)
	}
	return value
}

func keepsDigests(field string, value any) bool {
	text, isText := value.(string)
	return isText && (strings.HasPrefix(field, ownPrefix) || field == "message" && !wholeDigest(text))
}

func (f *filler) text(text string) any {
	if !strings.Contains(text, record.DigestPrefix) {
		return text
	}
	if s, known := f.vault.lookUpIn(f.scopes, text); known && s.number {
		return json.Number(s.value)
	}
	// A sidecar is given its actions as JSON inside a variable.
	holdsJSON := json.Valid([]byte(text))
	return digestPattern.ReplaceAllStringFunc(text, func(digest string) string {
		s, known := f.vault.lookUpIn(f.scopes, digest)
		switch {
		case !known:
			if f.unknown == "" || digest < f.unknown {
				f.unknown = digest
			}
			return digest
		case holdsJSON:
			return jsonEscaped(s.value)
		}
		return s.value
	})
}

// jsonEscaped returns text as it stands between the quotes of a JSON string.
func jsonEscaped(text string) string {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return string(quoted[1 : len(quoted)-1])
}
