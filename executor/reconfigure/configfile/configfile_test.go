package configfile_test

import (
	"strings"
	"testing"

	parametersv1 "github.com/opslog/opslog/apis/parameters/v1alpha1"
	"github.com/opslog/opslog/executor/reconfigure/configfile"
)

func format(name string) parametersv1.FileFormatConfig {
	return parametersv1.FileFormatConfig{Format: name, IniConfig: &parametersv1.IniConfig{SectionName: "server"}}
}

const (
	iniFile = `# limits
[client]
port=1
[server]
skip-name-resolve
plugin=a
port = 2 # the usual
plugin=b
log-bin=/data/bin
!includedir /etc/more

[dump]
quick
`
	javaFile     = "# a comment \\\nsize: 1\nhosts=a,\\\n  size=2\npath=c:\\\\data\n"
	postgresFile = "include 'more.conf'\nport = '1' # the usual\nTimeZone = 'UTC'\nprefix = '%m \\\\ '\nsize = 2\n"
	redisFile    = "include /etc/more.conf\nsave 900 1\n# save 1 1\nSAVE 300 10\nlimit normal 0 0\nlimit pubsub 1 1\ntitle \"a # b\"\nport 1"
	yamlFile     = "# top\nlog:\n  level: 0 # quiet\n  mode: 0600\n  keep: \"1\"\ntls:\nflat.key: a\n"
	jsonFile     = "{\n  \"big\": 12345678901234567890,\n  \"log\": {\n    \"level\": 0\n  }\n}\n"
	tomlFile     = "ratio = 1.0\n\n[log]\nlevel = 'info'\n"
)

// In each case the file must differ by one replacement, and by nothing else.
func TestSet(t *testing.T) {
	for _, c := range []struct {
		format, file, name, value string
		typed                     configfile.Type
		was, is                   string
	}{
		{"ini", iniFile, "port", "3", "", "port = 2 # the usual", "port=3"},
		{"ini", iniFile, "port", "2", "", "", ""},
		{"ini", iniFile, "size", "1G", "", "more\n", "more\nsize=1G\n"},
		{"ini", iniFile, "log_bin", "/x", "", "log-bin=/data/bin", "log-bin=/x"},
		{"ini", iniFile, "skip_name_resolve", "OFF", "", "skip-name-resolve", "skip-name-resolve=OFF"},
		{"ini", iniFile, "plugin", "b", "", "plugin=a\n", ""},
		{"ini", iniFile, "port", "", "", "port = 2 # the usual", "port="},
		{"ini", iniFile, "port", `a#b`, "", "port = 2 # the usual", `port="a#b"`},
		{"ini", iniFile, "port", `'a # b'`, "", "port = 2 # the usual", `port='a # b'`},
		{"ini", iniFile, "port", `"a" "b`, "", "port = 2 # the usual", `port="\"a\" \"b"`},
		{"ini", iniFile, "port", `a\`, "", "port = 2 # the usual", `port="a\\"`},
		{"ini", "[client]\nport=1", "port", "2", "", "port=1", "port=1\n[server]\nport=2\n"},
		{"ini", "\uFEFF[server]\r\nport=1\r\n", "size", "2", "", "port=1\r\n", "port=1\r\nsize=2\r\n"},
		{"ini", "[server]\na=1\n[client]\n[server]\na=2\n", "a", "3", "", "a=1\n[client]\n[server]\na=2", "[client]\n[server]\na=3"},

		{"properties", javaFile, "size", "3", "", "size: 1", "size=3"},
		{"properties", javaFile, "size", "1", "", "", ""},
		{"properties", javaFile, "hosts", "${b}", "", "hosts=a,\\\n  size=2", "hosts=${b}"},
		{"properties", javaFile, "path", `c:\data`, "", "", ""},
		{"properties", javaFile, "size", `a\`, "", "size: 1", `size=a\\`},
		{"properties", javaFile, "jaas", `user="a" key='b';`, "", "data\n", "data\njaas=user=\"a\" key='b';\n"},
		{"props-ultra", "--port=1\n", "--port", "2", "", "1", "2"},
		{"props-plus", "a=b\\", "c", "d", "", "b\\", "b\\\n\nc=d\n"},
		{"properties", postgresFile, "port", "1", "", "", ""},
		{"properties", postgresFile, "port", "'1'", "", "", ""},
		{"properties", postgresFile, "size", "2", "", "", ""},
		{"properties", postgresFile, "timezone", "CET", "", "TimeZone = 'UTC'", "timezone = 'CET'"},
		{"properties", postgresFile, "port", `it's # a\`, "", "'1' # the usual", `'it''s # a\\'`},
		{"properties", postgresFile, "port", `'a' size = 'b'`, "", "'1' # the usual", `'''a'' size = ''b'''`},
		{"properties", postgresFile, "archive", "'cp %p /x'", "", "size = 2\n", "size = 2\narchive = 'cp %p /x'\n"},

		{"redis", redisFile, "port", "1", "", "", ""},
		{"redis", redisFile, "save", "", "", "save 900 1\n# save 1 1\nSAVE 300 10", "# save 1 1\nsave \"\""},
		{"redis", redisFile, "limit pubsub", "2 2", "", "pubsub 1 1", "pubsub 2 2"},
		{"redis", redisFile, "title", `"a # b"`, "", "", ""},
		{"redis", redisFile, "title", `"a \" b"`, "", `"a # b"`, `"a \" b"`},
		{"redis", redisFile, "hz", "5", "", "port 1", "port 1\nhz 5\n"},

		{"yaml", yamlFile, "log.level", "1", "", "level: 0", "level: 1"},
		{"yaml", yamlFile, "log.level", "1", configfile.String, "level: 0", `level: "1"`},
		{"yaml", yamlFile, "log.keep", "2", "", `"1"`, `"2"`},
		{"yaml", "log:\n    level: 0\n", "log.level", "0", "", "", ""},
		{"yaml", yamlFile, "tls.ca.check", "true", "", "tls:\n", "tls:\n  ca:\n    check: true\n"},
		{"yaml", yamlFile, "flat.key", "b\ntls: on", "", "key: a", "key: |-\n  b\n  tls: on"},
		{"yaml", yamlFile, "flat.key", "{b: c}", "", "key: a", "key: '{b: c}'"},
		{"yaml", yamlFile, "tls", `["a", 1]`, configfile.List, "tls:", "tls:\n  - a\n  - 1"},
		{"yaml", "", "a", "007", "", "", "a: \"007\"\n"},
		{"json", jsonFile, "log.level", "2", configfile.Number, ": 0", ": 2"},
		{"json", jsonFile, "log.level", `", "a": "`, "", ": 0", `: "\", \"a\": \""`},
		{"json", `{"a":1}`, "a", "1", "", "", ""},
		{"toml", tomlFile, "log.level", "warn", "", "info", "warn"},
		{"toml", "# kept\n" + tomlFile, "ratio", "1", configfile.Number, "", ""},
	} {
		value := configfile.Value{Text: c.value, Type: c.typed}
		got, err := configfile.Set(format(c.format), c.file, c.name, value)
		if want := strings.Replace(c.file, c.was, c.is, 1); err != nil || got != want {
			t.Errorf("%s %s=%q: got %v and\n%s\nwant\n%s", c.format, c.name, c.value, err, got, want)
		}
		if again, err := configfile.Set(format(c.format), got, c.name, value); err != nil || again != got {
			t.Errorf("%s %s=%q: setting it again gives %v and\n%s", c.format, c.name, c.value, err, again)
		}
	}
}

func TestRefusalsQuoteNoValue(t *testing.T) {
	for _, c := range []struct{ format, file, name, value, want string }{
		{"ini", iniFile, "port", "hunter2\nskip-grant-tables", "line break"},
		{"properties", javaFile, "size", "hunter2\rb=c", "line break"},
		{"properties", postgresFile, "port", "'hunter2\nsize = 1'", "line break"},
		{"redis", redisFile, "port", "hunter2\nrequirepass x", "line break"},
		{"redis", redisFile, "port", "hunter2\x00", "control character"},
		{"redis", redisFile, "port", `"hunter2`, "quote"},
		{"redis", redisFile, "port\nhz", "hunter2", "a name may have only"},
		{"ini", iniFile, "[client]", "hunter2", "a name may have only"},
		{"ini", iniFile, "!include /etc/passwd", "hunter2", "a name may have only"},
		{"properties", javaFile, "a=b", "hunter2", "a name may have only"},
		{"yaml", yamlFile, "", "hunter2", "a name may have only"},
		{"yaml", yamlFile, "log..level", "hunter2", "a name may have only"},
		{"yaml", yamlFile, "log", "hunter2", "whole section"},
		{"yaml", yamlFile, "log.level.x", "hunter2", "needs a section"},
		{"yaml", "a: &x {b: 1}\nc: *x\n", "a.b", "hunter2", "anchor"},
		{"yaml", "a: &x {b: 1}\nc: *x\n", "c.b", "hunter2", "anchor"},
		{"yaml", "a: 1\n---\nb: 2\n", "a", "hunter2", "several"},
		{"yaml", "a: [hunter2\n", "a", "1", "not valid YAML"},
		{"json", `{"a": hunter2}`, "a", "1", "no JSON object"},
		{"json", jsonFile, "log", "hunter2", "whole section"},
		{"toml", "a = hunter2", "a", "1", "not valid TOML"},
		{"redis", "port 1\rhz 5\r", "port", "hunter2", "carriage return"},
		{"xml", "<a/>", "a", "hunter2", `cannot edit a file of the format "xml"`},
	} {
		_, err := configfile.Set(format(c.format), c.file, c.name, configfile.Value{Text: c.value})
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s %q=%q: got %v, want %q and no value", c.format, c.name, c.value, err, c.want)
		}
	}
}
