package dump

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

// MaxBytes is the size of the largest file that is read.
const MaxBytes = 128 << 20

// ErrTooLarge is returned for a file of more than MaxBytes.
var ErrTooLarge = errors.New("it is larger than the limit of 128 MiB; " +
	"narrow it to one namespace, or to one Cluster with -l app.kubernetes.io/instance=NAME")

const expected = "expected the output of kubectl get with -o yaml or -o json"

type fields = map[string]any

// An observation is an entry as the file has it, before it is put in order.
type observation struct {
	Entry
	// own is the latest time that the object itself tells of. Time is zero unless the file gives one.
	own time.Time
}

type reader struct {
	converter    *convert.Converter
	observations []observation
	kinds        sets.Set[record.Kind]
	// others holds the kinds that are not recorded.
	others        sets.Set[string]
	latest        time.Time
	watched       bool
	interruptions int
}

// Read reads YAML or JSON documents, each an object, a list or a watch event.
func Read(file []byte) (*Recording, error) {
	if len(file) > MaxBytes {
		return nil, ErrTooLarge
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	if err != nil {
		return nil, err
	}
	// Only someone who has the file, and with it the secrets, can test a guess against a digest.
	key := sha256.Sum256(text)
	r := reader{converter: convert.New(key[:]), kinds: sets.New[record.Kind](), others: sets.New[string]()}
	next := Documents(text)
	for n := 1; ; n++ {
		raw, err := next()
		if errors.Is(err, io.EOF) {
			return r.finish()
		} else if err != nil {
			return nil, unparsed(text, n, err)
		}
		var document any
		if len(raw) > 0 {
			err = kjson.Unmarshal(raw, &document)
		}
		if err = cmp.Or(err, r.document(asIntegers(document))); err != nil {
			return nil, fmt.Errorf("document %d: %w", n, err)
		}
	}
}

// unparsed words the failure to parse document n, with its line where that is known.
func unparsed(text []byte, n int, err error) error {
	lineAt := func(offset int64) int {
		return 1 + bytes.Count(bytes.TrimRight(text[:min(offset, int64(len(text)))], "\r\n"), []byte("\n"))
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("line %d: the file is cut short, in the middle of document %d", lineAt(int64(len(text))), n)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: document %d is not JSON: %w", lineAt(syntax.Offset), n, syntax)
	}
	reason := strings.TrimPrefix(strings.TrimPrefix(err.Error(), "error converting YAML to JSON: "), "yaml: ")
	return fmt.Errorf("document %d is cut short, or is neither YAML nor JSON (%s); %s", n, reason, expected)
}

func (r *reader) document(document any) error {
	switch d := document.(type) {
	case nil:
		return nil
	case []any:
		return r.items(d, "", "")
	case fields:
		kind, _ := d["kind"].(string)
		items, listed := d["items"]
		mayBeList := kind == "" || strings.HasSuffix(kind, "List")
		switch list, _ := items.([]any); {
		case kind == "" && d["object"] != nil:
			return r.watchEvent(d)
		// kubectl writes the items first, so this is how a YAML dump shows that it is cut short.
		case listed && d["apiVersion"] != nil && kind != "List" && strings.HasPrefix("List", kind):
			return fmt.Errorf("the file is cut short in or after item %d: a list ends with kind: List", len(list))
		case listed && mayBeList:
			version, _ := d["apiVersion"].(string)
			return r.items(list, version, strings.TrimSuffix(kind, "List"))
		}
		return r.object(d, time.Time{}, false)
	}
	return errors.New("it is plain text, not a Kubernetes object; " + expected)
}

// items reads a list. In the API server's own, such as a PodList, the items do not repeat their kind.
func (r *reader) items(items []any, version, kind string) error {
	if row, recorded := kinds.Find(version, kind); recorded && len(items) == 0 {
		r.kinds.Insert(row.Kind)
	}
	for i, item := range items {
		if object, ok := item.(fields); ok && kind != "" && object["kind"] == nil {
			object["apiVersion"], object["kind"] = version, kind
		}
		if _, nested := item.([]any); nested {
			return fmt.Errorf("item %d is a list within a list; %s", i+1, expected)
		}
		if err := r.document(item); err != nil {
			return fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	return nil
}

func (r *reader) watchEvent(event fields) error {
	at, err := seenAt(event["time"])
	if err != nil {
		return err
	}
	r.watched, r.latest = true, later(r.latest, at)
	verb, _ := event["type"].(string)
	switch verb = strings.ToUpper(verb); verb {
	case "BOOKMARK":
		return nil
	case "ERROR":
		r.interruptions++
		return nil
	case "ADDED", "MODIFIED", "DELETED":
		object, _ := event["object"].(fields)
		return r.object(object, at, verb == "DELETED")
	}
	return fmt.Errorf("the type of a watch event is ADDED, MODIFIED or DELETED, not %.40q", verb)
}

func (r *reader) finish() (*Recording, error) {
	if !r.kinds.Has(record.KindCluster) && !r.kinds.Has(record.KindOpsRequest) {
		found := slices.Collect(maps.Keys(r.others))
		for kind := range r.kinds {
			found = append(found, string(kind))
		}
		if slices.Sort(found); len(found) == 0 {
			return nil, errors.New("it holds no object; " + expected)
		}
		return nil, fmt.Errorf("it holds no KubeBlocks Cluster or OpsRequest, only %.200s; "+
			"make one with kubectl get cluster,cmp,its,ops,pods,pvc,events -o yaml", strings.Join(found, ", "))
	}
	r.attachEvents()
	t := &Recording{Kinds: sets.List(r.kinds), Latest: r.latest, Interruptions: r.interruptions}
	t.order(r.observations, r.watched)
	return t, nil
}

// object converts one object, unless its kind is not recorded.
func (r *reader) object(content fields, at time.Time, gone bool) error {
	u := &unstructured.Unstructured{Object: content}
	if u.GetKind() == "" {
		return errors.New("it has no kind, so it is not a Kubernetes object; " + expected)
	}
	if u.GetAPIVersion() == "events.k8s.io/v1" {
		asCoreEvent(u)
	}
	row, recorded := kinds.Find(u.GetAPIVersion(), u.GetKind())
	if !recorded {
		r.others.Insert(u.GroupVersionKind().GroupKind().String())
		return nil
	}
	kind := row.Kind
	u.SetKind(kind.Name())
	if u.SetName(cmp.Or(u.GetName(), strings.TrimRight(u.GetGenerateName(), "-."))); u.GetName() == "" {
		return fmt.Errorf("the %s has no metadata.name; is the file cut short?", kind)
	}
	if !row.ClusterScoped && u.GetNamespace() == "" {
		u.SetNamespace("default")
	}
	// Names go into the commands that an answer suggests.
	badName := len(validation.IsDNS1123Subdomain(u.GetName())) > 0
	badNamespace := len(validation.IsDNS1123Label(cmp.Or(u.GetNamespace(), "default"))) > 0
	if invalid := badName || badNamespace; invalid && kind != record.KindEvent {
		return fmt.Errorf("no API server accepts a %s named %.80q in namespace %.80q", kind, u.GetName(), u.GetNamespace())
	}
	own := readTimes(content)
	o, err := r.converter.Object(u)
	if err != nil {
		return err
	}
	r.kinds.Insert(kind)
	if o != nil {
		// A tidied dump has no UIDs.
		o.UID, o.Gone, own = cmp.Or(o.UID, o.Namespace+"/"+o.String()), gone, later(own, o.Deleting)
		r.observations = append(r.observations, observation{Entry{at, o}, own})
	}
	r.latest = later(r.latest, own)
	return nil
}

// asCoreEvent renames the fields of what `kubectl get events.events.k8s.io` prints.
func asCoreEvent(u *unstructured.Unstructured) {
	u.SetAPIVersion("v1")
	for from, to := range map[string]string{"regarding": "involvedObject", "note": "message",
		"deprecatedFirstTimestamp": "firstTimestamp", "deprecatedLastTimestamp": "lastTimestamp"} {
		u.Object[to] = u.Object[from]
	}
}

// attachEvents gives each Event the Cluster of the object that it is about,
// wherever in the file that is, and drops the secrets of that Cluster from it.
func (r *reader) attachEvents() {
	subjects := map[record.Ref]*record.Object{}
	for _, s := range r.observations {
		subjects[s.Object.Ref] = s.Object
	}
	for _, s := range r.observations {
		e := s.Object.Event
		if e == nil {
			continue
		}
		e.Message, e.About.Namespace = r.converter.Scrub(e.Message), cmp.Or(e.About.Namespace, s.Object.Namespace)
		if subject := subjects[e.About]; subject != nil && subject.Namespace == s.Object.Namespace {
			s.Object.Cluster = subject.Cluster
			if e.AboutUID == "" || subject.UID == subject.Namespace+"/"+subject.String() {
				e.AboutUID = subject.UID
			}
		}
	}
}
