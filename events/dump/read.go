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
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

const expected = "expected the output of kubectl get with -o yaml or -o json; " + MakeOne

// errNoObject marks a document that does not even try to be a Kubernetes object.
var errNoObject = errors.New("not a Kubernetes object; " + expected)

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
	// saved is set by a file that opslog dump wrote.
	saved *Recording
	// otherForm is the refusal of the first file that was a paste or a log.
	otherForm     error
	empty         []string
	kbcliVersions []byte
	// unreadable says of a Cluster which of its objects has a bad value. passedOver is the first such value that costs no answer.
	unreadable map[record.Key]error
	passedOver error
}

// Read reads one file, which may be an archive.
func Read(content []byte) (*Recording, error) {
	files, err := Unpack(content)
	if err != nil {
		return nil, err
	}
	return ReadFiles(files)
}

// ReadFiles reads YAML or JSON documents, each an object, a list, a watch event or what opslog dump wrote.
// In an archive or a folder, it passes over the files that hold none of those.
func ReadFiles(files []File) (*Recording, error) {
	// Only someone who has the files, and with them the secrets, can test a guess against a digest.
	key := sha256.New()
	for _, f := range files {
		key.Write(f.Content)
	}
	r := reader{
		converter: convert.New(key.Sum(nil)), kinds: sets.New[record.Kind](), others: sets.New[string](), unreadable: map[record.Key]error{},
	}
	for _, f := range files {
		if err := r.file(f); err != nil {
			return nil, within(f.Name, err)
		}
	}
	t, err := r.finish()
	if err != nil {
		return nil, err
	}
	if len(r.empty) > 0 {
		t.Notes = append(t.Notes, fmt.Sprintf("These files are empty, so objects may be missing: %.300s.", strings.Join(r.empty, ", ")))
	}
	if r.passedOver != nil {
		t.Notes = append(t.Notes, fmt.Sprintf("An object cannot be read, %v.", r.passedOver))
	}
	if r.kbcliVersions != nil {
		t.fromKbcli(r.kbcliVersions)
	}
	return t, t.adapt(r.unreadable)
}

func (r *reader) file(f File) error {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), f.Content)
	if err != nil {
		return err
	}
	switch err, amongOthers := checkForm(text), f.Name != ""; {
	case err != nil:
		r.otherForm = cmp.Or(r.otherForm, within(f.Name, err))
	case !amongOthers:
		_, err := r.documents(text)
		return err
	case path.Base(f.Name) == "version.txt" && bytes.Contains(text, []byte("Kbcli:")):
		r.kbcliVersions = text
	case !mayHoldObjects(f.Name, text):
	// kbcli writes an empty file for an object without Events. Any other may be of a command that failed.
	case len(text) == 0 && !strings.Contains(path.Base(f.Name), "-events."):
		r.empty = append(r.empty, f.Name)
	default:
		// A damaged file is not passed over, or its objects would seem not to exist.
		if read, err := r.documents(text); read > 0 || !errors.Is(err, errNoObject) {
			return err
		}
	}
	return nil
}

var kbcliRelease = regexp.MustCompile(`(?m)^KubeBlocks: v?(\d+\.\d+\.\d+)`)

// fromKbcli adds what is known of a report of kbcli, given its version.txt.
func (t *Recording) fromKbcli(versions []byte) {
	t.Notes = append(t.Notes, "A kbcli report has only the Events of the Cluster and its pods, and only the ops that kbcli made. "+
		"opslog dump collects the rest.")
	if m := kbcliRelease.FindSubmatch(versions); m != nil {
		t.release = string(m[1])
	}
}

// documents also returns how many objects it has read.
func (r *reader) documents(text []byte) (read int, _ error) {
	next := Documents(text)
	for n := 1; ; n++ {
		raw, err := next()
		if errors.Is(err, io.EOF) {
			return read, nil
		} else if err != nil {
			return read, unparsed(text, n, err)
		}
		var document any
		if len(raw) > 0 {
			err = kjson.Unmarshal(raw, &document)
		}
		before := len(r.observations)
		err = cmp.Or(err, r.document(asIntegers(document)))
		if read += len(r.observations) - before; err != nil {
			return read, fmt.Errorf("document %d: %w", n, err)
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
	if errors.Is(err, errAliases) {
		return fmt.Errorf("document %d: %w", n, err)
	}
	reason := strings.TrimPrefix(strings.TrimPrefix(err.Error(), "error converting YAML to JSON: "), "yaml: ")
	if bytes.IndexByte(text, 0) >= 0 {
		return errors.New("it is not text, and no zip, tar or gzip; " + MakeOne)
	}
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("```")) {
		return errors.New("it begins with the ``` of a Markdown block; save only what is inside that")
	}
	if !manifestStart.Match(text) {
		return fmt.Errorf("document %d is neither YAML nor JSON (%s); %s", n, reason, expected)
	}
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
		if strings.EqualFold(kind, "List") {
			kind = "List"
		}
		items, listed := d["items"]
		mayBeList := kind == "" || strings.HasSuffix(kind, "List")
		switch list, _ := items.([]any); {
		case d[formatField] != nil:
			return r.savedDump(d)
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
	return fmt.Errorf("it is plain text, %w", errNoObject)
}

var errMixed = errors.New("it holds a file from opslog dump and other objects, which may be of another time; name only one of them")

func (r *reader) savedDump(document fields) (err error) {
	if r.saved != nil {
		return errMixed
	}
	r.saved, err = readSaved(document)
	return err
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
	if r.saved != nil && len(r.observations) > 0 {
		return nil, errMixed
	} else if r.saved != nil {
		return r.saved, nil
	}
	if !r.kinds.Has(record.KindCluster) && !r.kinds.Has(record.KindOpsRequest) {
		found := slices.Collect(maps.Keys(r.others))
		for kind := range r.kinds {
			found = append(found, string(kind))
		}
		if slices.Sort(found); len(found) == 0 {
			return nil, cmp.Or(r.otherForm, errors.New("it holds no object; "+expected))
		}
		return nil, fmt.Errorf("it holds no KubeBlocks Cluster or OpsRequest, only %.200s; %s", strings.Join(found, ", "), MakeOne)
	}
	r.attachEvents()
	t := &Recording{Kinds: sets.List(r.kinds), Latest: r.latest, Interruptions: r.interruptions}
	t.order(r.observations, r.watched)
	return t, nil
}
