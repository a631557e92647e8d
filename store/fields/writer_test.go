package fields

import (
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/events/record"
)

func TestWriterIsNamedOnlyOnEvidence(t *testing.T) {
	const first = `"policy": "Delete", "backup": {"on": true, "days": 7}, "list": [{"name": "a", "n": 1}, {"name": "b"}]`
	const (
		edited  = `"policy": "Delete", "backup": {"on": true, "days": 7}, "list": [{"name": "a", "n": 2}, {"name": "b"}]`
		shorter = `"policy": "Delete", "backup": {"on": true, "days": 7}, "list": [{"name": "a", "n": 1}]`
		emptied = `"policy": "Delete", "backup": {"on": true, "days": 7}, "list": []`
		noDays  = `"policy": "Delete", "backup": {"on": true}, "list": [{"name": "a", "n": 1}, {"name": "b"}]`
		both    = `"policy": "WipeOut", "backup": {"on": true, "days": 7}, "list": [{"name": "a", "n": 2}, {"name": "b"}]`
	)
	start, others := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), []string{"spec.policy", "spec.backup.on"}
	taken := record.Managers{"alice": others, "bob": {"spec.list"}}
	for name, c := range map[string]struct {
		spec  string
		after record.Object
		want  string
	}{
		"a tie within a second":          {edited, record.Object{Managers: taken, Writer: "alice", WriterTied: true}, "bob"},
		"a removal from a whole list":    {shorter, record.Object{Managers: taken}, "bob"},
		"a removal from a keyed list":    {shorter, record.Object{Managers: record.Managers{"alice": {"spec.list["}}}, ""},
		"a removal of a list's last":     {emptied, record.Object{Managers: record.Managers{"alice": {"spec.list"}}}, ""},
		"a removal of a field":           {noDays, record.Object{Managers: record.Managers{"alice": {"spec.backup"}}}, ""},
		"a default below an owned field": {strings.Replace(first, "7", "30", 1), record.Object{Managers: record.Managers{"alice": {"spec.backup"}}}, ""},
		"a field that two own":           {edited, record.Object{Managers: record.Managers{"alice": {"spec.list"}, "bob": {"spec.list"}}}, ""},
		"fields of two owners":           {both, record.Object{Managers: taken}, ""},
		"a version that was not seen":    {edited, record.Object{Managers: taken, Generation: 3}, ""},
		"an edit and then a deletion":    {edited, record.Object{Managers: taken, Generation: 3, Deleting: start}, "bob"},
		"an old record's new writer":     {edited, record.Object{Writer: "KubeBlocks unknown (linux"}, "KubeBlocks"},
		"an old record that may tie":     {edited, record.Object{Writer: "alice"}, ""},
		"an old record of a later day":   {edited, record.Object{Writer: "alice", Seen: start.AddDate(0, 0, 1)}, "alice"},
		"an old record of a removal":     {noDays, record.Object{Writer: "alice", Seen: start.AddDate(0, 0, 1)}, ""},
	} {
		before := &record.Object{Generation: 1, Writer: "alice", Seen: start, Manifest: []byte(`{"spec": {` + first + `}}`)}
		c.after.Manifest, c.after.Generation = []byte(`{"spec": {`+c.spec+`}}`), max(c.after.Generation, 2)
		if c.after.Seen.IsZero() {
			c.after.Seen = start
		}
		if got := Writer(before, &c.after); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
