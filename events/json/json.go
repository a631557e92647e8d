// Package json is the one place that chooses a JSON library for records, views and plans. It reads and
// writes what encoding/json does, in less time; a fuzz test in package record holds it to that.
// It is not a supported API.
package json

import (
	"github.com/goccy/go-json"
	jsonv2 "github.com/goccy/go-json/v2"
)

// RawMessage is JSON that is already encoded.
type RawMessage = json.RawMessage

// Marshal encodes a value.
func Marshal(value any) ([]byte, error) { return json.Marshal(value) }

// Unmarshal decodes data, and matches field names in any letter case.
func Unmarshal(data []byte, value any) error { return json.Unmarshal(data, value) }

var caseSensitive = jsonv2.JoinOptions(json.DefaultOptionsV1(), jsonv2.MatchCaseInsensitiveNames(false))

// UnmarshalCaseSensitive decodes as the API server does: "Stop" is an unknown field, not "stop".
func UnmarshalCaseSensitive(data []byte, value any) error {
	return jsonv2.Unmarshal(data, value, caseSensitive)
}
