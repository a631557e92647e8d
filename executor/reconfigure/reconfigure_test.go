package reconfigure_test

import (
	"maps"
	"strings"
	"testing"

	parametersv1 "github.com/opslog/opslog/apis/parameters/v1alpha1"
	"github.com/opslog/opslog/executor/reconfigure"
)

const (
	serverSchema = `
#Unused: {other?: int}
#Server: {
	connections: int & >=1 & <=1000 | *100
	huge?:       int & <=18446744073709551615
	ratio?:      float & >=0 & <=1
	mode?:       string & "fast" | "safe"
	verbose?:    bool
	pool?:       int & >=1000000 @k8sResource(quantity)
	buffers?:    int & >=16 & <=1024 @storeResource(8KB)
	timeout:     int & <=60 | *5 @timeDurationResource(1s)
	banner?:     string
	data_dir?:   string
	...
}
[Section=_]: #Server
`
	proxySchema = `
#Proxy: {
	log: {level: int, "file.name"?: string}
	tag?:  string
	hosts?: [...string]
	users: [string]: {quota: int}
}
`
)

func addon() reconfigure.Addon {
	define := func(name, file, top, cue string, immutable ...string) (d parametersv1.ParametersDefinition) {
		d.Name, d.Spec.FileName, d.Spec.ImmutableParameters = name, file, immutable
		d.Spec.ParametersSchema = &parametersv1.ParametersSchema{TopLevelKey: top, CUE: cue}
		return d
	}
	return reconfigure.Addon{
		Files: []parametersv1.ConfigFile{
			{Name: "db.cnf", FileFormatConfig: &parametersv1.FileFormatConfig{Format: "ini"}},
			{Name: "proxy.yaml", FileFormatConfig: &parametersv1.FileFormatConfig{Format: "yaml"}},
		},
		Definitions: []parametersv1.ParametersDefinition{
			define("server", "db.cnf", "Server", serverSchema, "data-dir"), define("proxy", "proxy.yaml", "", proxySchema),
		},
	}
}

func template() map[string]string { return map[string]string{"db.cnf": "", "proxy.yaml": ""} }

// rendered goes through the Secret's encoding, as the executor does.
func rendered(t *testing.T, a reconfigure.Addon, overrides reconfigure.Overrides, files map[string]string) map[string]string {
	t.Helper()
	stored, err := reconfigure.Decode(overrides.Encode())
	if err == nil {
		err = stored.Apply(a.Files, files)
	}
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestAcceptedValuesReachTheirFile(t *testing.T) {
	for _, c := range [][4]string{
		{"connections", "1000", "db.cnf", "connections=1000\n"},
		{"huge", "18446744073709551615", "db.cnf", "huge=18446744073709551615\n"},
		{"ratio", "1", "db.cnf", "ratio=1\n"},
		{"ratio", "0.25", "db.cnf", "ratio=0.25\n"},
		{"mode", "'safe'", "db.cnf", "mode='safe'\n"},
		{"verbose", "True", "db.cnf", "verbose=True\n"},
		{"pool", "512M", "db.cnf", "pool=512M\n"},
		{"buffers", "8MB", "db.cnf", "buffers=8MB\n"},
		{"timeout", "1min", "db.cnf", "timeout=1min\n"},
		{"log.level", "3", "proxy.yaml", "log:\n  level: 3\n"},
		{"log.file.name", "a", "proxy.yaml", "log:\n  file:\n    name: a\n"},
		{"tag", "3", "proxy.yaml", "tag: \"3\"\n"},
		{"@hosts", `["a"]`, "proxy.yaml", "hosts:\n  - a\n"},
		{"users.ann.quota", "3", "proxy.yaml", "users:\n  ann:\n    quota: 3\n"},
	} {
		overrides, want := reconfigure.Overrides{}, template()
		want[c[2]] = c[3]
		if err := addon().Change(overrides, map[string]*string{c[0]: &c[1]}, template()); err != nil {
			t.Errorf("%s=%s: %v", c[0], c[1], err)
		} else if got := rendered(t, addon(), overrides, template()); !maps.Equal(got, want) {
			t.Errorf("%s=%s: got %q, want %q", c[0], c[1], got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range [][3]string{
		{"conections", "777", "does not know it"},
		{"other", "777", "does not know it"},
		{"log", "777", "does not know it"},
		{"users.ann.size", "777", "does not know it"},
		{"data_dir", "/hunter2", "ParametersDefinition server calls it immutable"},
		{"connections", "1001", "<=1000"},
		{"connections", "hunter2", "rejects the value"},
		{"connections", "2.5", "rejects the value"},
		{"connections", "7K", "rejects the value"},
		{"ratio", "NaN", "rejects the value"},
		{"ratio", "1e999999999", "rejects the value"},
		{"mode", "hunter2", `"fast" | "safe"`},
		{"pool", "512k", "rejects the value"},
		{"buffers", "9MB", "rejects the value"},
		{"timeout", "2min", "rejects the value"},
		{"@hosts", "[777]", "rejects the value"},
		{"banner", "hunter2\nmode=fast", "line break"},
	} {
		err := addon().Change(reconfigure.Overrides{}, map[string]*string{c[0]: &c[1]}, template())
		if err == nil || !strings.Contains(err.Error(), c[0]) || !strings.Contains(err.Error(), c[2]) || strings.Contains(err.Error(), c[1]) {
			t.Errorf("%s=%q: got %v, want %q and no value", c[0], c[1], err, c[2])
		}
	}
}

func TestNullBringsTheTemplatesValueBack(t *testing.T) {
	a, overrides := addon(), reconfigure.Overrides{"db.cnf": {"forgotten": {Text: "1"}}}
	for _, changes := range []map[string]*string{
		{"connections": new("7"), "mode": new("fast")},
		{"connections": nil, "forgotten": nil, "ratio": nil},
	} {
		if err := a.Change(overrides, changes, template()); err != nil {
			t.Fatal(err)
		}
	}
	if got := rendered(t, a, overrides, map[string]string{"db.cnf": "connections=50\n"})["db.cnf"]; got != "connections=50\nmode=fast\n" {
		t.Errorf("got %q", got)
	}
	if err := a.Change(overrides, map[string]*string{"conections": nil}, template()); err == nil {
		t.Error("the removal of a misspelt name passed")
	}
}

func TestWithoutASchemaAnyNameGoesInTheFirstFile(t *testing.T) {
	a, overrides := addon(), reconfigure.Overrides{}
	a.Definitions = nil
	for _, changes := range []map[string]*string{{"a_b": new("1")}, {"a-b": new("2")}} {
		if err := a.Change(overrides, changes, template()); err != nil {
			t.Fatal(err)
		}
	}
	if got := rendered(t, a, overrides, template())["db.cnf"]; got != "a-b=2\n" {
		t.Errorf("got %q", got)
	}
	if err := a.Change(overrides, map[string]*string{"a": new("1")}, nil); err == nil || !strings.Contains(err.Error(), "db.cnf") {
		t.Errorf("a file that the component lacks: got %v", err)
	}
}

func TestAnotherSpellingIsTheSameParameter(t *testing.T) {
	for _, format := range []string{"ini", "redis", "properties"} {
		a, overrides := addon(), reconfigure.Overrides{}
		a.Files[0].FileFormatConfig.Format = format
		a.Definitions = a.Definitions[:1]
		a.Definitions[0].Spec.ParametersSchema, a.Definitions[0].Spec.ImmutableParameters = nil, []string{"port"}
		change := func(changes map[string]*string, refusal string) {
			t.Helper()
			err := a.Change(overrides, changes, template())
			if (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
				t.Errorf("%s: got %v, want %q", format, err, refusal)
			}
		}
		change(map[string]*string{"PORT": new("1")}, "immutable")
		change(map[string]*string{"zone": new("1")}, "")
		change(map[string]*string{"Zone": new("2")}, "")
		if got := rendered(t, a, overrides, template())["db.cnf"]; !strings.Contains(got, "2") || strings.Contains(got, "1") {
			t.Errorf("%s: the later request lost: %q", format, got)
		}
		change(map[string]*string{"ZONE": nil}, "")
		if got := rendered(t, a, overrides, template())["db.cnf"]; got != "" {
			t.Errorf("%s: the override was not removed: %q", format, got)
		}
		change(map[string]*string{"zone": new("1"), "Zone": new("2")}, "twice")
	}
}
