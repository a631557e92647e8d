package dump

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/opslog/opslog/events/record"
)

// fixture is what opslog dump once wrote in a format. It is never written again.
func fixture(t testing.TB, format int) []byte {
	file, err := os.ReadFile(fmt.Sprintf("testdata/format-%d.json", format))
	must(t, err)
	return file
}

func TestEverySavedFormatOpens(t *testing.T) {
	for n := 1; n <= format; n++ {
		file := fixture(t, n)
		var saved Saved
		strict := json.NewDecoder(bytes.NewReader(file))
		strict.DisallowUnknownFields()
		must(t, strict.Decode(&saved))
		asYAML, err := yaml.JSONToYAML(file)
		must(t, err)
		for _, form := range []string{string(file), string(asYAML), zipOf(t, map[string]string{"dump.txt": string(file), "README": "a"})} {
			got, err := Read([]byte(form))
			must(t, err)
			if !got.Dump || !got.Latest.Equal(saved.Taken) || len(got.Entries) != len(saved.Objects) || len(got.Kinds) != len(saved.Kinds) {
				t.Errorf("format %d: %+v", n, got)
			}
		}
	}
}

func TestADamagedSavedDumpIsRefused(t *testing.T) {
	file := string(fixture(t, format))
	edited := func(old, edit string) string { return strings.Replace(file, old, edit, 1) }
	for want, damaged := range map[string]string{
		"cut short":              file[:len(file)/2],
		"is not as opslog wrote": edited(`"pod": {`, `"other": {`),
		"object 1 is not":        edited(`"kind": "Cluster"`, `"kind": "Other"`),
		"lacks its time":         edited(`"taken"`, `"other"`),
		"no API server accepts":  edited(`"name": "meta"`, `"name": "a; rm b"`),
		"change a name":          edited(`"name": "meta"`, `"name": "other"`),
		"name only one":          file + aCluster,
	} {
		if _, err := Read([]byte(damaged)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %s", err, want)
		}
	}
	if _, err := Read([]byte(edited(fmt.Sprint(`"opslogDump": `, format), `"opslogDump": 99`))); !errors.Is(err, record.ErrNewerFormat) {
		t.Errorf("a newer format: %v", err)
	}
}

func TestASavedDumpHasNoHashWithoutAKey(t *testing.T) {
	read, err := Read([]byte(`{kind: Cluster, metadata: {name: a}, spec: {componentSpecs: [{annotations: {run: "redis-cli -a hunter22 ping"}}]}}`))
	must(t, err)
	cluster := read.Entries[0].Object
	digest, outline, _ := strings.Cut(string(record.DigestPattern.Find(cluster.Manifest)), record.OutlineMark)
	file, err := Saved{Objects: []*record.Object{cluster}}.Encode()
	if must(t, err); outline == "" || !bytes.Contains(file, []byte(digest+`"`)) || bytes.Contains(file, []byte(outline)) {
		t.Errorf("%s has the outline %q, and was saved as %s", cluster.Manifest, outline, file)
	}
}

func FuzzSaved(f *testing.F) {
	f.Add(fixture(f, format))
	f.Add([]byte(`{"opslogDump": 1, "taken": "2026-01-31T09:00:00Z", "kinds": ["Pod"], "objects": [{"kind": "Pod", "name": "a", "uid": "a", "pod": {}}]}`))
	f.Fuzz(func(t *testing.T, file []byte) { checkRead(t, []File{{Content: file}}) })
}
