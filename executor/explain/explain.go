// Package explain answers why, timeline and replay from the views. Its types
// are the JSON of the HTTP API and of -o json, so a list in them is never null.
// The terminal and the page only lay out what is worded here.
// It is not a supported API.
package explain

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/dump"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/store"
)

// The errors that are the caller's to fix.
var (
	ErrNotFound = errors.New("not found")
	ErrInvalid  = errors.New("invalid")
)

type requestError struct {
	class error
	text  string
}

func (e requestError) Error() string { return e.text }
func (e requestError) Unwrap() error { return e.class }

func notFound(format string, args ...any) error {
	return requestError{ErrNotFound, fmt.Sprintf(format, args...)}
}

// Invalid returns an ErrInvalid with its own text.
func Invalid(format string, args ...any) error {
	return requestError{ErrInvalid, fmt.Sprintf(format, args...)}
}

// Subject is what a question is about: an op, a Cluster, or all of a namespace.
type Subject struct {
	// Namespace is empty for all. A name must then be unique among them.
	Namespace string
	Op        string
	// Cluster may also be the name in the key of an OpsRollout.
	Cluster string
}

// NamesOpsRollout reports whether the subject is one.
func (s Subject) NamesOpsRollout() bool {
	return s.Op == "" && record.Key{Name: s.Cluster}.IsOpsRollout()
}

// Named reports whether the subject is one op or one Cluster.
func (s Subject) Named() bool { return s.Op != "" || s.Cluster != "" }

// Clock is the time that ages are measured against.
type Clock struct {
	Now time.Time `json:"now"`
	// NowSource is NowEngine, NowFile or NowGiven.
	NowSource string `json:"nowSource"`
}

// Where now came from.
const (
	NowEngine = "clock"
	NowFile   = "file"
	NowGiven  = "given"
)

// Op is the heading of an op.
type Op struct {
	// Site is set only by a hub.
	Site      string         `json:"site,omitempty"`
	Namespace string         `json:"namespace"`
	Name      string         `json:"name"`
	UID       string         `json:"uid"`
	Type      opsv1.OpsType  `json:"type"`
	Cluster   string         `json:"cluster"`
	Phase     opsv1.OpsPhase `json:"phase"`
	Progress  string         `json:"progress"`
	Created   time.Time      `json:"created"`
	// OpsRollout is NAMESPACE/NAME of the one that made it.
	OpsRollout string `json:"opsRollout,omitempty"`
	// Observed says that another controller runs the op.
	Observed bool `json:"observed"`
	// Paused says so even while a step that had begun goes on.
	Paused bool `json:"paused,omitempty"`
	// Deleting says that its deletion was asked for and it still exists, and Deleted that it no longer does.
	Deleting bool    `json:"deleting,omitempty"`
	Deleted  bool    `json:"deleted"`
	Ending   *Ending `json:"ending,omitempty"`
}

// stateOf returns an op's current state and its decision, or nils before the first.
func stateOf(tx *store.Tx, row store.OpRow) (*record.OpState, *record.Record, error) {
	if row.State == 0 {
		return nil, nil, nil
	}
	r, err := tx.Record(row.State)
	if err != nil {
		return nil, nil, err
	}
	return new(wait.WordedState(*replay.StateIn(r, row.UID))), r, nil
}

// Heading says what an op is, and how it ended.
func Heading(tx *store.Tx, row store.OpRow) (Op, error) {
	op := Op{Namespace: row.Cluster.Namespace, Name: row.Name, UID: row.UID, Type: row.Type, Cluster: row.Cluster.Name,
		Phase: cmp.Or(row.Phase, opsv1.OpsPending), Progress: "-/-", Created: row.Created, Deleted: row.Gone}
	op.Deleting = !row.Gone && tx.ObjectAt(row.Object).Terminating()
	op.OpsRollout = MadeBy(tx, tx.ObjectAt(row.First))
	state, decision, err := stateOf(tx, row)
	if state == nil {
		return op, err
	}
	op.Progress, op.Observed = cmp.Or(state.Status.Progress, op.Progress), state.Observed
	op.Paused = !op.Phase.Final() && meta.IsStatusConditionTrue(state.Status.Conditions, opsv1.ConditionPaused)
	if op.Phase.Final() {
		op.Ending, err = ending(tx, row, state, decision)
	}
	return op, err
}

// Resolve finds the op, which may be nil, and the Cluster that a subject names.
func (s Subject) Resolve(tx *store.Tx) (*store.OpRow, record.Key, error) {
	if s.Op == "" {
		cluster, err := s.findCluster(tx)
		return nil, cluster, err
	}
	op, err := s.findOp(tx)
	if err == nil && s.Cluster != "" && s.Cluster != op.Cluster.Name {
		err = Invalid("op %q is of Cluster %q, not %q", s.Op, op.Cluster.Name, s.Cluster)
	}
	return &op, op.Cluster, err
}

func (s Subject) namespaces(tx *store.Tx) []string {
	if s.Namespace == "" {
		return tx.Namespaces()
	}
	return []string{s.Namespace}
}

func (s Subject) findOp(tx *store.Tx) (op store.OpRow, err error) {
	// With its Cluster, a UID finds an op whose name a later one has taken.
	if row, found := tx.Op(record.Key{Namespace: s.Namespace, Name: s.Cluster}, s.Op); found {
		return row, nil
	}
	var foundIn []string
	for _, namespace := range s.namespaces(tx) {
		if row, found := tx.OpNamed(namespace, s.Op); found {
			op, foundIn = row, append(foundIn, namespace)
		}
	}
	if len(foundIn) == 0 {
		if _, err := (Subject{Namespace: s.Namespace, Cluster: s.Op}).findCluster(tx); err == nil {
			return op, notFound("%q is a Cluster, not an op: ask about cluster/%s", s.Op, s.Op)
		}
	}
	return op, s.unique("op", s.Op, foundIn)
}

func (s Subject) findCluster(tx *store.Tx) (cluster record.Key, err error) {
	var foundIn []string
	for _, namespace := range s.namespaces(tx) {
		if key := (record.Key{Namespace: namespace, Name: s.Cluster}); tx.HasHistory(key) {
			cluster, foundIn = key, append(foundIn, key.Namespace)
		}
	}
	if ref, is := (record.Key{Name: s.Cluster}).OpsRollout(); is {
		return cluster, s.unique("OpsRollout", ref.Name, foundIn)
	}
	return cluster, s.unique("Cluster", s.Cluster, foundIn)
}

func (s Subject) unique(what, name string, foundIn []string) error {
	switch {
	case len(foundIn) > 1:
		return Invalid("%s %q is in several namespaces (%s): choose one", what, name, strings.Join(foundIn, ", "))
	case len(foundIn) == 0:
		return notFound("the log has no %s %q in %s", what, name, Scope(s.Namespace))
	}
	return nil
}

// Scope puts a namespace, or all, in words.
func Scope(namespace string) string {
	if namespace == "" {
		return "any namespace"
	}
	return "namespace " + namespace
}

// Point is a place in the log, given by a sequence or by a time. The zero Point is none.
type Point struct {
	Seq  uint64
	Time time.Time
}

// ParsePoint reads a sequence, with or without #, or a time.
func ParsePoint(text string) (Point, error) {
	if seq, err := strconv.ParseUint(strings.TrimPrefix(text, "#"), 10, 63); err == nil && seq > 0 {
		return Point{Seq: seq}, nil
	}
	t, err := ParseTime(text)
	if err != nil {
		return Point{}, Invalid("%q is neither a record number nor a time such as 2026-01-31T09:30:00Z", text)
	}
	return Point{Time: t}, nil
}

// ParseTime reads a date and time. One without a zone is UTC, as in all our output.
func ParseTime(text string) (time.Time, error) {
	t, err := dump.ParseTime(text)
	if err != nil {
		return t, Invalid("%s", err)
	}
	return t, nil
}

// Stamp words a time.
func Stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Duration words a length of time in at most two units.
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = max(d, 0); {
	case d < 10*time.Second:
		return strconv.FormatFloat(d.Round(100*time.Millisecond).Seconds(), 'f', -1, 64) + "s"
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < 2*day:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd%02dh", d/day, d%day/time.Hour)
}

// Count words a number of things.
func Count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// Join is strings.Join without the parts that are empty.
func Join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}
