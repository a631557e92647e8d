package history

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/opslog/opslog/events/dump"
	"github.com/opslog/opslog/executor/replay"
)

// savedForms are ways of saving any text file.
var savedForms = map[string]func([]byte) []byte{
	"CRLF":             func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("\n"), []byte("\r\n")) },
	"BOM":              func(b []byte) []byte { return slices.Concat([]byte("\ufeff"), b) },
	"no final newline": bytes.TrimSpace,
	"blank lines":      func(b []byte) []byte { return slices.Concat([]byte("\n\n"), b, []byte("\n\n")) },
	"PowerShell's UTF-16": func(b []byte) []byte {
		b, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(b)
		return b
	},
}

// joinEach writes each value, and a separator after it.
func joinEach(t testing.TB, values []any, marshal func(any) ([]byte, error), separator string) (file []byte) {
	for _, value := range values {
		text, err := marshal(value)
		must(t, err)
		file = append(append(file, text...), separator...)
	}
	return file
}

func indentedJSON(value any) ([]byte, error) { return json.MarshalIndent(value, "", "\t") }

// keysBackwards writes JSON with the keys of every object in falling order.
func keysBackwards(value any) ([]byte, error) {
	object, isObject := value.(map[string]any)
	if !isObject {
		return json.Marshal(value)
	}
	var members []string
	for key, member := range object {
		text, err := keysBackwards(member)
		if err != nil {
			return nil, err
		}
		members = append(members, fmt.Sprintf("%q:%s", key, text))
	}
	slices.Sort(members)
	slices.Reverse(members)
	return []byte("{" + strings.Join(members, ",") + "}"), nil
}

func TestVariantsGiveTheSameAnswer(t *testing.T) {
	s := newScene(t, "healthy", "vscale", "unschedulable")
	var list struct{ Items []any }
	must(t, yaml.Unmarshal(s.dump(), &list))
	var events []any
	for line := range bytes.Lines(s.stream) {
		events = append(events, nil)
		must(t, json.Unmarshal(line, &events[len(events)-1]))
	}
	for name, source := range map[string]struct {
		clean     []byte
		documents []any
	}{"dump": {s.dump(), list.Items}, "stream": {s.stream, events}} {
		variants := map[string][]byte{
			"indented JSON":               joinEach(t, source.documents, indentedJSON, "\n"),
			"key order":                   joinEach(t, source.documents, keysBackwards, "\n"),
			"several documents":           joinEach(t, source.documents, yaml.Marshal, "---\n# nothing\n---\n"),
			"a JSON List":                 joinEach(t, []any{map[string]any{"kind": "List", "items": source.documents}}, indentedJSON, "\n"),
			"a JSON array":                joinEach(t, []any{source.documents}, json.Marshal, "\n"),
			"times as Python writes them": regexp.MustCompile(`(\d{4}-\d\d-\d\d)T([\d:.]+)Z`).ReplaceAll(source.clean, []byte("$1 $2+00:00")),
			"kinds in lower case":         regexp.MustCompile(`kind"?: ?"?(Cluster|OpsRequest)\b`).ReplaceAllFunc(source.clean, bytes.ToLower),
		}
		for form, save := range savedForms {
			variants[form] = save(source.clean)
		}
		for _, command := range []string{"why", "timeline", "replay"} {
			want := opslog(t.Context(), source.clean, command, "--from", "-")
			mentions(t, want.stdout, "grow")
			for form, file := range variants {
				if got := opslog(t.Context(), file, command, "--from", "-"); got != want {
					t.Errorf("%s of a %s with %s:\n%swant:\n%s", command, name, form, got, want)
				}
			}
		}
	}
}

func TestVariantsOfAWhatIf(t *testing.T) {
	s, path := newScene(t, "healthy", "vscale", "unschedulable"), filepath.Join(t.TempDir(), "patch")
	suppose := func(patch []byte) result {
		must(t, os.WriteFile(path, patch, 0o600))
		return opslog(t.Context(), s.stream, "replay", "grow", "--from", "-", "--what-if", path)
	}
	clean := []byte("kind: Pod\nmetadata:\n  name: meta-etcd-2\npod:\n  node: node-c\n  unschedulable: null\n")
	asJSON, err := yaml.YAMLToJSON(clean)
	must(t, err)
	variants := map[string][]byte{"JSON": asJSON, "a List": fmt.Appendf(nil, `{"items": [%s]}`, asJSON), "an array": fmt.Appendf(nil, `[%s]`, asJSON),
		"empty documents": fmt.Appendf(nil, "---\n---\n%s---\n", clean), "lower case": bytes.ToLower(clean)}
	for form, save := range savedForms {
		variants[form] = save(clean)
	}
	want := suppose(clean)
	mentions(t, want.stdout, "NotReady")
	for form, patch := range variants {
		if got := suppose(patch); got != want {
			t.Errorf("with %s:\n%swant:\n%s", form, got, want)
		}
	}
	if r := suppose(bytes.Repeat([]byte("#\n"), replay.MaxPatchBytes)); r.status != 2 || !strings.Contains(r.stderr, "1 MiB") {
		t.Errorf("past the limit: %s", r)
	}
}

func TestBadFilesAreNamed(t *testing.T) {
	s := newScene(t, "healthy", "vscale")
	dumped, lines := s.dump(), slices.Collect(bytes.Lines(s.stream))
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, err := zipper.Write(dumped)
	must(t, err)
	must(t, zipper.Close())
	for name, c := range map[string]struct {
		file []byte
		want string
	}{
		"empty":              {nil, "it holds no object"},
		"a cut stream":       {slices.Concat(lines[0], lines[1], lines[2][:40]), "line 3: the file is cut short"},
		"a cut dump":         {dumped[:bytes.LastIndex(dumped, []byte("- apiVersion"))], "cut short in or after item 7"},
		"a damaged line":     {slices.Concat(lines[0], lines[1], lines[2], []byte("{oops}\n"), lines[3]), "line 4: document 4 is not JSON"},
		"a table":            {[]byte("NAME   STATUS\ngrow   Running\n"), "a table from kubectl get"},
		"a cut gzip":         {zipped.Bytes()[:zipped.Len()/2], "the gzip is cut short"},
		"other JSON":         {[]byte(`{"size": 3}`), "document 1: it has no kind"},
		"another operator":   {[]byte("{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {name: a}}"), "only Cluster.postgresql.cnpg.io"},
		"an ambiguous time":  {[]byte(`{"type": "ADDED", "time": "01/02/2026", "object": {}}`), `"01/02/2026" is not a time`},
		"a name with a hook": {[]byte(`{"kind": "OpsRequest", "metadata": {"name": "a; rm x"}}`), "no API server accepts"},
	} {
		if r := opslog(t.Context(), c.file, "why", "--from", "-"); r.status != 2 || r.stdout != "" || !strings.Contains(r.stderr, c.want) {
			t.Errorf("%s: want %q, got %s", name, c.want, r)
		}
	}

	// A dump that kubectl did not finish must never pass for one in which pods are missing.
	for cut := len(bytes.TrimSpace(dumped)) - 1; cut > 0; cut -= 7 {
		if _, err := dump.Read(dumped[:cut]); err == nil {
			t.Errorf("the first %d bytes of a dump are taken for all of it", cut)
		}
	}

	huge := filepath.Join(t.TempDir(), "huge")
	must(t, os.WriteFile(huge, nil, 0o600))
	must(t, os.Truncate(huge, dump.MaxBytes+1))
	mentions(t, opslog(t.Context(), nil, "why", "--from", huge).stderr, huge, "limit of 128 MiB", "opslog dump")
}

func TestClusterTextCannotDriveATerminal(t *testing.T) {
	const hostile = `"x\e]0;title\a\e[2J\r\n\u009b\u202ey"`
	s := newScene(t, "healthy", "vscale", "unschedulable")
	s.see(time.Second, strings.ReplaceAll(`{kind: Pod, metadata: {name: meta-etcd-2}, spec: {containers: [{name: TEXT, image: TEXT}]},
  status: {conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: TEXT}]}}
---
{kind: Event, metadata: {name: e}, involvedObject: {kind: Pod, name: meta-etcd-2}, reason: TEXT, message: TEXT}
---
{kind: OpsRequest, metadata: {name: grow}, status: {progress: TEXT}}`, "TEXT", hostile))
	for _, command := range []string{"why", "timeline", "timeline -v", "replay --at 2030-01-01"} {
		for _, format := range []string{"", "json"} {
			r := opslog(t.Context(), s.stream, append(strings.Fields(command), "--from", "-", "-o", format)...)
			if !strings.Contains(r.stdout, "[2J") || strings.ContainsAny(r.String(), "\x1b\a\r\u009b\u202e") {
				t.Errorf("%s -o %q: %q", command, format, r)
			}
		}
	}
}

// growingFiles are the ways in which real files get large, by name.
var growingFiles = map[string]func(t testing.TB, n int) []byte{
	"a dump of many Clusters": func(t testing.TB, n int) (file []byte) {
		dumped := newScene(t, "healthy", "vscale", "unschedulable").dump()
		for i := range n {
			own := strings.NewReplacer("meta-", fmt.Sprintf("db%d-", i), ": meta\n", fmt.Sprintf(": db%d\n", i), "grow", fmt.Sprint("grow-", i), "uid-", fmt.Sprintf("uid%d-", i))
			file = append(file, own.Replace(string(dumped))+"---\n"...)
		}
		return file
	},
	"a long wait with many Warnings": func(t testing.TB, n int) []byte {
		s := newScene(t, "healthy", "vscale", "unschedulable")
		for i := range 5 * n {
			s.see(time.Second, fmt.Sprintf("{kind: Event, metadata: {name: e%d}, involvedObject: {kind: Pod, name: meta-etcd-2}, reason: Failed%d, message: try %[1]d}", i, i%3))
		}
		return s.stream
	},
	"many ops, one after another": func(t testing.TB, n int) []byte {
		s := newScene(t, "healthy")
		for i := range 2 * n {
			s.see(time.Second, fmt.Sprintf(`{apiVersion: operations.kubeblocks.io/v1alpha1, kind: OpsRequest, metadata: {name: op%d},
  spec: {type: Restart, clusterName: meta, restart: [{componentName: etcd}]}, status: {phase: Running, startTimestamp: NOW}}`, i))
			s.see(time.Second, fmt.Sprintf("{kind: OpsRequest, metadata: {name: op%d}, status: {phase: Succeed, completionTimestamp: NOW}}", i))
		}
		return s.stream
	},
}

// Allocated bytes stand in for work: unlike time, they do not depend on the machine's load.
func TestCostGrowsWithTheFile(t *testing.T) {
	for name, grow := range growingFiles {
		cost := func(n int) float64 {
			file := grow(t, n)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			if r := opslog(t.Context(), file, "why", "--from", "-"); r.status != 0 {
				t.Fatalf("%s: %s", name, r)
			}
			runtime.ReadMemStats(&after)
			return float64(after.TotalAlloc-before.TotalAlloc) / float64(len(file))
		}
		small, large := cost(15), cost(120)
		if t.Logf("%s: %.0f bytes allocated for each one read, and %.0f at eight times the size", name, small, large); large > 1.5*small {
			t.Errorf("%s: the cost grows faster than the file", name)
		}
	}
}

func FuzzWhatIf(f *testing.F) {
	s, path := newScene(f, "healthy", "vscale", "unschedulable"), filepath.Join(f.TempDir(), "stream")
	must(f, os.WriteFile(path, s.stream, 0o600))
	f.Add([]byte("{kind: Pod, metadata: {name: meta-etcd-2}, pod: {node: node-c, unschedulable: null}}"))
	f.Add([]byte("kind: Cluster\nmetadata: {name: meta}\nspec: {componentSpecs: [{name: etcd, replicas: 2}, {name: b, $patch: delete}]}\n---\n"))
	f.Add([]byte(`{"items": [{"kind": "OpsRequest", "metadata": {"name": "new"}, "spec": {"type": "Stop"}}]}`))
	f.Fuzz(func(t *testing.T, patch []byte) {
		if _, err := replay.ParsePatches(patch); err != nil {
			return
		}
		r := opslog(t.Context(), patch, "replay", "grow", "--from", path, "--what-if", "-")
		if r.status == 1 || strings.ContainsAny(r.stdout, "\x1b\r\u009b\u202e") || strings.Contains(r.stderr, "runtime error") {
			t.Errorf("%q", r)
		}
	})
}
