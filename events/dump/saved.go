package dump

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

const (
	// format is raised when an earlier release would misread the file. Each format has a fixture in testdata.
	format      = 1
	formatField = "opslogDump"
)

// Why a kind is unknown.
const (
	Forbidden = "forbidden"
	NoCRD     = "no CRD"
)

// Saved is the file that opslog dump writes.
type Saved struct {
	Format int `json:"opslogDump"`
	// Version is that of the opslog that wrote it.
	Version string    `json:"opslog"`
	Taken   time.Time `json:"taken"`
	// Namespace and Cluster say what was asked for. Each is empty for all.
	Namespace string `json:"namespace,omitempty"`
	Cluster   string `json:"cluster,omitempty"`
	// Kinds were read, so one with no object is empty. Unknown says of the others why they were not.
	Kinds   []record.Kind          `json:"kinds"`
	Unknown map[record.Kind]string `json:"unknown,omitempty"`
	// Objects are as a log would hold them, with digests for secrets.
	Objects []*record.Object `json:"objects"`
}

// Encode returns the file, indented for whoever wants to see what they share.
func (s Saved) Encode() ([]byte, error) {
	s.Format = format
	file, err := json.MarshalIndent(s, "", " ")
	if err != nil {
		return nil, err
	}
	// No key goes into an outline, so anyone could test a guess of the text against it.
	file = record.DigestPattern.ReplaceAllFunc(file, func(digest []byte) []byte {
		keyed, _, _ := bytes.Cut(digest, []byte(record.OutlineMark))
		return keyed
	})
	if len(file) >= MaxBytes {
		return nil, errors.New("the file would pass the limit of 128 MiB that --from reads; dump one namespace, or one Cluster")
	}
	return append(file, '\n'), nil
}

// Gaps words the kinds that whoever took the dump was not allowed to read, or is empty.
func (s Saved) Gaps() string {
	var names []string
	for _, kind := range slices.Sorted(maps.Keys(s.Unknown)) {
		if s.Unknown[kind] == Forbidden {
			names = append(names, kind.Name())
		}
	}
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("The dump was taken without permission to list these kinds, so they are unknown: %.500s.", strings.Join(names, ", "))
}

// readSaved takes the parsed document, so that the file may have been through an editor, jq or yq.
func readSaved(document fields) (*Recording, error) {
	switch found, _ := document[formatField].(int64); {
	case found > format:
		return nil, fmt.Errorf("the dump has format %d and this release reads up to %d: %w", found, format, record.ErrNewerFormat)
	case found < 1:
		return nil, fmt.Errorf("%s must be the number of a format, such as %d", formatField, format)
	}
	var s Saved
	raw, err := json.Marshal(document)
	if err == nil {
		err = json.Unmarshal(raw, &s)
	}
	if err != nil {
		return nil, fmt.Errorf("the dump is damaged: %w", err)
	}
	if s.Taken.IsZero() || !plausible(s.Taken) || s.Objects == nil {
		return nil, errors.New("the dump is cut short or damaged: it lacks its time or its objects")
	}
	// A later release may record more kinds in the same format.
	unrecorded := func(kind record.Kind) bool { return kinds.Get(kind).Kind == "" }
	var objects []*record.Object
	for i, o := range s.Objects {
		listed := o != nil && slices.Contains(s.Kinds, o.Kind)
		if listed && unrecorded(o.Kind) {
			continue
		}
		if !listed || !complete(o) {
			return nil, fmt.Errorf("the dump is damaged: object %d is not as opslog wrote it", i+1)
		}
		if err := checkName(o.Ref); err != nil {
			return nil, err
		}
		if o.Kind == record.KindCluster && o.Cluster != o.Name {
			return nil, fmt.Errorf("the dump is damaged: %s has the cluster %.80q; change a name everywhere or nowhere", o.Ref, o.Cluster)
		}
		o.Parse()
		objects = append(objects, o)
	}
	t := Snapshot(objects, slices.DeleteFunc(s.Kinds, unrecorded), s.Taken.UTC())
	if gaps := s.Gaps(); gaps != "" {
		t.Notes = append(t.Notes, gaps)
	}
	return t, nil
}

// blanks holds what becomes of an object of each kind that has nothing but a name.
var blanks = sync.OnceValue(func() map[record.Kind]*record.Object {
	all := map[record.Kind]*record.Object{record.KindEvent: {Event: &record.Event{}}}
	for _, row := range kinds.All() {
		named := &unstructured.Unstructured{Object: fields{"kind": row.Kind.Name(), "metadata": fields{"name": "blank"}}}
		if o, _ := convert.New(nil).Object(named); o != nil {
			all[row.Kind] = o
		}
	}
	return all
})

// complete reports whether o has the manifest or the summaries that planners expect of its kind.
func complete(o *record.Object) bool {
	if o.UID == "" || kinds.Get(o.Kind).Conversion.Full != (len(o.Manifest) > 0) {
		return false
	}
	blank := blanks()[o.Kind]
	if blank == nil {
		return true
	}
	expected, actual := reflect.ValueOf(*blank), reflect.ValueOf(*o)
	for i := range expected.NumField() {
		if field := expected.Field(i); field.Kind() == reflect.Pointer && !field.IsNil() && actual.Field(i).IsNil() {
			return false
		}
	}
	return true
}
