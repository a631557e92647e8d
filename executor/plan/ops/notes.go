package ops

import (
	"strconv"
	"strings"
	"time"

	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/executor/plan/draft"
)

// A note is one thing that an op remembers from decision to decision. Notes are stored as text, in
// the op's state and in its marker, so never change the key or the encoding of one.
type note[T any] struct {
	key    string
	encode func(T) string
	decode func(string) T
}

func textNote(key string) note[string] {
	same := func(text string) string { return text }
	return note[string]{key, same, same}
}

func flagNote(key string) note[bool] {
	return note[bool]{key, strconv.FormatBool, func(text string) bool { return text == "true" }}
}

func listNote(key string) note[[]string] {
	join := func(names []string) string { return strings.Join(names, ",") }
	split := func(text string) []string { return strings.FieldsFunc(text, func(r rune) bool { return r == ',' }) }
	return note[[]string]{key, join, split}
}

// timeNote reads as the zero time if it is missing.
func timeNote(key string) note[time.Time] {
	return note[time.Time]{key, formatTime, parseTime}
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func parseTime(text string) time.Time {
	t, _ := time.Parse(time.RFC3339, text)
	return t
}

// jsonNote reads as the zero value if it is missing.
func jsonNote[T any](key string) note[T] {
	encode := func(value T) string { return string(draft.JSON(value)) }
	decode := func(text string) (value T) {
		_ = json.Unmarshal([]byte(text), &value)
		return value
	}
	return note[T]{key, encode, decode}
}

// of returns the note for one component, pod or Service.
func (n note[T]) of(name string) note[T] {
	n.key += "/" + name
	return n
}

func (n note[T]) get(o *op) T { return n.decode(o.state.Notes[n.key]) }

func (n note[T]) isSet(o *op) bool {
	_, set := o.state.Notes[n.key]
	return set
}

func (n note[T]) set(o *op, value T) {
	if o.state.Notes == nil {
		o.state.Notes = map[string]string{}
	}
	o.state.Notes[n.key] = n.encode(value)
}

func (n note[T]) clear(o *op) { delete(o.state.Notes, n.key) }
