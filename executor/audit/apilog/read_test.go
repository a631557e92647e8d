package apilog_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/audit/apilog"
)

func gzipOf(t testing.TB, text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := io.WriteString(w, text)
	must(t, err)
	must(t, w.Close())
	return b.String()
}

func TestEveryFormOfAFileGivesTheSameResult(t *testing.T) {
	trail, log := recorded(t, "response")
	want := join(t, trail, log)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(log)
	must(t, err)
	for form, text := range map[string]string{
		"BOM":              "\ufeff" + log,
		"UTF-16":           utf16,
		"CRLF":             strings.ReplaceAll(log, "\n", "\r\n"),
		"blank lines":      "\n" + strings.ReplaceAll(log, "\n", "\n \n"),
		"no final newline": strings.TrimSpace(log),
		"gzip":             gzipOf(t, "\ufeff"+log),
		"joined gzips":     gzipOf(t, log[:5000]) + gzipOf(t, log[5000:]),
		"EventList":        `{"kind":"EventList","items":[` + strings.ReplaceAll(strings.TrimSpace(log), "\n", ",") + "]}",
		"every stage":      strings.ReplaceAll(log, "ResponseComplete", "RequestReceived") + log,
	} {
		got := join(t, trail, text)
		if got.Incomplete || !slices.Equal(got.lacks(), want.lacks()) {
			t.Errorf("%s: %v, and the lacks %q", form, got.Unreadable, got.lacks())
		}
		for label := range cases {
			if got.verdict(label) != want.verdict(label) {
				t.Errorf("%s, %s: %q", form, label, got.verdict(label))
			}
		}
	}
}

func TestAnUnreadableLineIsNamedAndTheRestIsRead(t *testing.T) {
	trail, log := recorded(t, "response")
	first, rest, _ := strings.Cut(log, "\n")
	for line, reason := range map[string]string{
		`{"password": "hunter2`:                                        "cut short",
		`{"password": "hunter2"}`:                                      "lacks the stage",
		`{"stageTimestamp": "hunter2"}`:                                "RFC 3339",
		strings.Repeat("hunter2", apilog.MaxLine/3):                    "limit of 16 MiB",
		strings.ReplaceAll(first, `"uid":"`, `"uid":1,"`+`hunter2":"`): "not in the form of Kubernetes",
	} {
		o := join(t, trail, first+"\n"+line+"\n"+rest)
		if !o.Incomplete || len(o.Unreadable) != 1 || o.Unreadable[0].Line != 2 || !strings.Contains(o.Unreadable[0].Reason, reason) {
			t.Errorf("%s: %+v", reason, o.Unreadable)
		}
		text, err := json.Marshal(o)
		must(t, err)
		// The specs in the log have the word too.
		if got := o.verdict("collection"); got != "Matched alice" || bytes.Contains(text, []byte("hunter2")) {
			t.Errorf("%s: the last entry is %q in %s", reason, got, text)
		}
	}
	if o := join(t, trail, log+strings.Repeat("?\n", 500)); o.UnreadableLines != 500 || len(o.Unreadable) != 20 {
		t.Errorf("%d lines are counted and %d named", o.UnreadableLines, len(o.Unreadable))
	}
	packed := gzipOf(t, log)
	if o := join(t, trail, packed[:len(packed)-100]); !o.Incomplete || o.verdict("create") != "Matched alice" {
		t.Errorf("a gzip that is cut short: %+v, %q", o.Unreadable, o.verdict("create"))
	}
}

func TestAnUnreadableLineMayBeTheWriters(t *testing.T) {
	trail, log := recorded(t, "metadata")
	lines := strings.SplitAfter(log, "\n")
	alice := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, "clusters/repeated") })
	lines[alice] = lines[alice][:100] + "\n"
	if got := join(t, trail, strings.Join(lines, "")).verdict("edit-then-no-op"); got != "Ambiguous bob" {
		t.Errorf("got %q", got)
	}
}

func TestAFileWithNoEventIsAnError(t *testing.T) {
	for _, text := range []string{"", "\n\n", "{}\n", "2027-01-01T11:34:11Z AUDIT: id=\"1\"\n", gzipOf(t, "")} {
		if _, err := tryJoin(t, audit.Page{}, apilog.Filter{}, text); err == nil || !strings.Contains(err.Error(), "found no audit event") {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	var trail audit.Page
	for _, level := range levels {
		entries, log := recorded(f, level)
		trail.Add(entries)
		for line := range strings.Lines(log) {
			f.Add(line)
		}
		first, _, _ := strings.Cut(log, "\n")
		f.Add(gzipOf(f, first))
		f.Add(fmt.Sprintf(`{"kind":"EventList","items":[%s]}`+"\r\n%[1]s", first))
	}
	f.Fuzz(func(t *testing.T, text string) {
		o, err := tryJoin(t, trail, apilog.Filter{}, text)
		if err != nil {
			return
		}
		if o.Incomplete != (len(o.Unreadable) > 0) {
			t.Errorf("incomplete is %v with %v", o.Incomplete, o.Unreadable)
		}
		for _, m := range o.Joined {
			another := slices.ContainsFunc(m.Requests, func(r apilog.Request) bool { return r.User != m.User })
			if len(m.Requests) == 0 || m.User != "" && another {
				t.Errorf("the requests do not bear out %+v", m)
			}
		}
	})
}
