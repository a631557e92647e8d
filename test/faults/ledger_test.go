package faults

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/record"
)

// A ledger is kept outside the processes that are attacked.
type ledger struct {
	// seen holds records that an engine has served, so they were acknowledged.
	seen map[log.Cursor]bool
	// decisions holds, by hash, every decision that any copy of any log has had.
	decisions map[string]*record.Decision
	// replaced holds, by id, what opslog recover said of each log that it set aside.
	replaced map[string]*record.Break
}

func newLedger() ledger {
	return ledger{seen: map[log.Cursor]bool{}, decisions: map[string]*record.Decision{}, replaced: map[string]*record.Break{}}
}

// witness asks an engine for its status, and notes its last record. That one's hash covers all before it.
func (s *site) witness(en *engine) (now status, err error) {
	if err := en.get("/api/v1/status", &now); err != nil || now.Head == en.witnessed {
		return now, err
	}
	var raw json.RawMessage
	if err := en.get(fmt.Sprint("/api/v1/records/", now.Head), &raw); err != nil {
		return now, err
	}
	r, err := record.Decode(raw)
	if err == nil {
		// The API may spell a record otherwise than the log, but not the link in it.
		s.seen[log.Cursor{Log: r.Log, Seq: r.Seq, Hash: r.Prev}], en.witnessed = true, now.Head
	}
	return now, err
}

// read returns a log's records, and notes its decisions.
func (s *site) read(data string) (all []*record.Record) {
	s.T.Helper()
	siteLog, err := log.Open(s.T.Context(), log.Options{
		Site: siteName, URL: s.bus, Dir: filepath.Join(data, "log"), Archive: filepath.Join(data, "archive", siteName), Existing: true,
	})
	s.Must(err)
	defer siteLog.Close()
	_, err = siteLog.Read(s.T.Context(), log.Cursor{}, func(batch []*record.Record) error {
		all = append(all, batch...)
		return nil
	})
	s.Must(err)
	for _, r := range all {
		if r.Decision != nil {
			s.decisions[r.Hash] = r.Decision
		}
	}
	return all
}

// checkKept fails unless the log has every record that was seen of it.
func (s *site) checkKept(siteLog []*record.Record) {
	s.T.Helper()
	for seen := range s.seen {
		if seen.Log == siteLog[0].Log && (seen.Seq > uint64(len(siteLog)) || siteLog[seen.Seq-1].Prev != seen.Hash) {
			s.T.Errorf("record %d was acknowledged, and the log of %d records lacks it", seen.Seq, len(siteLog))
		}
	}
}

// audit ends a run.
func (s *site) audit() {
	active := s.active()
	s.Engine = active.Engine
	replayed := s.Replay("-A")
	s.opslog(0, "verify")
	s.Engine = nil
	for _, en := range s.engines {
		s.Must(en.Stop())
	}
	siteLog := s.read(active.options.Data)
	s.checkKept(siteLog)
	for seen := range s.seen {
		if broke := s.replaced[seen.Log]; seen.Log != siteLog[0].Log && (broke == nil || broke.Head < seen.Seq) {
			s.T.Errorf("record %d of log %s was acknowledged, and its loss was not reported: %+v", seen.Seq, seen.Log, broke)
		}
	}
	writes := s.checkWrites()
	s.findings = append(s.findings, fmt.Sprintf("the last log has %d records and replays %d decisions; "+
		"%d heads were witnessed and %d writes matched to steps",
		len(siteLog), replayed, len(s.seen), writes))
}

// checkWrites fails if the API server took a write more often than it was decided.
func (s *site) checkWrites() (matched int) {
	type call struct{ verb, resource, name string }
	decided := map[call]int{}
	for _, decision := range s.decisions {
		for _, step := range decision.Steps {
			resource, _ := kinds.Resource(step.Target.Kind)
			c := call{"patch", resource.Resource, step.Target.Name}
			switch step.Verb {
			case record.VerbRead, record.VerbAction:
				continue
			case record.VerbCreate, record.VerbDelete:
				c.verb = string(step.Verb)
			case record.VerbStatus, record.VerbResize:
				c.resource += "/" + string(step.Verb)
			}
			decided[c]++
		}
	}
	for _, w := range must(s.Writes()) {
		c := call{w.Verb, strings.TrimSuffix(w.Resource+"/"+w.Subresource, "/"), w.Name}
		// What the mirror writes to an OpsRequest, and Events, are copies of the log and not steps. Nor is a renewal.
		if w.User != engineUser || w.Code >= http.StatusMultipleChoices || w.Resource == "opsrequests" || w.Resource == "events" ||
			w.OnLease() {
			continue
		}
		if decided[c]--; decided[c] < 0 {
			s.T.Errorf("%s: there is no step left for this write at %s", w, w.Time)
		}
		matched++
	}
	if matched == 0 {
		s.T.Error("the audit log has no write of an engine")
	}
	return matched
}

func (s *site) opslog(status int, args ...string) string {
	s.T.Helper()
	r := s.TryOpslog(args...)
	if r.Status != status {
		s.T.Fatalf("opslog %s: exit status %d\n%s", strings.Join(args, " "), r.Status, r.Output())
	}
	return r.Output()
}
