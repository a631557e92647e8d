package audit

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store"
)

// Summary is what the entries of a period add up to.
type Summary struct {
	Entries int `json:"entries"`
	// Changes counts the entries that someone asked for. The findings and the overrides are among those.
	Changes int         `json:"changes"`
	Types   []TypeCount `json:"types"`

	NoTicket         Findings `json:"noTicket"`
	NoApproval       Findings `json:"noApproval"`
	NoVerifiedAuthor Findings `json:"noVerifiedAuthor"`
	// Overrides has one entry for each time that a window was overridden, and for each op with force.
	Overrides Findings `json:"overrides"`

	// The durations are of the ops that have ended, from their submission on.
	DurationsByType    []Durations `json:"durationsByType"`
	DurationsByCluster []Durations `json:"durationsByCluster"`
}

// TypeCount counts the entries of one type.
type TypeCount struct {
	Type    string `json:"type"`
	Entries int    `json:"entries"`
	Changes int    `json:"changes"`
	// Results counts by phase those that have one.
	Results map[string]int `json:"results"`
}

// Findings are the changes that an auditor has to look at for one reason, the latest first.
type Findings struct {
	Count int `json:"count"`
	// Impossible counts those among them of a kind that cannot have what they lack.
	Impossible int       `json:"impossible"`
	Entries    []Finding `json:"entries"`
}

// Finding names an entry, and says why it is listed.
type Finding struct {
	Site      string    `json:"site"`
	Seq       uint64    `json:"seq"`
	Time      time.Time `json:"time"`
	NotBefore time.Time `json:"notBefore,omitzero"`
	Type      string    `json:"type"`
	Namespace string    `json:"namespace"`
	Cluster   string    `json:"cluster"`
	Name      string    `json:"name"`
	Actor     string    `json:"actor"`
	Verified  bool      `json:"verified"`
	Why       string    `json:"why"`
}

// Who names the actor, and says if that is only a field manager.
func (f Finding) Who() string { return who(f.Actor, f.Verified) }

func (f *Findings) add(i Item, why string) {
	f.Count++
	f.Entries = append(f.Entries, Finding{Site: i.Site, Seq: i.Seq, Time: i.Time, NotBefore: i.NotBefore, Type: i.Type,
		Namespace: i.Namespace, Cluster: i.Cluster, Name: i.Name, Actor: i.Actor, Verified: i.Verified, Why: why})
}

// Durations are those of the ops of one type, or of one Cluster.
type Durations struct {
	DurationGroup
	Count          int     `json:"count"`
	MedianSeconds  float64 `json:"medianSeconds"`
	LongestSeconds float64 `json:"longestSeconds"`
	// LongestOp names the op that took longest.
	LongestOp string `json:"longestOp"`
}

// DurationGroup has either a type or a Cluster.
type DurationGroup struct {
	Type      string `json:"type,omitempty"`
	Site      string `json:"site,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Cluster   string `json:"cluster,omitempty"`
}

type timedOp struct {
	name string
	took time.Duration
}

// A Summarizer adds up entries as their pages come, and keeps little of each.
type Summarizer struct {
	summary           Summary
	types             map[string]TypeCount
	byType, byCluster map[DurationGroup][]timedOp
}

// NewSummarizer returns one that has seen no entry.
func NewSummarizer() *Summarizer {
	none := Findings{Entries: []Finding{}}
	return &Summarizer{
		summary: Summary{NoTicket: none, NoApproval: none, NoVerifiedAuthor: none, Overrides: none},
		types:   map[string]TypeCount{}, byType: map[DurationGroup][]timedOp{}, byCluster: map[DurationGroup][]timedOp{},
	}
}

// Add takes in an entry. They must come latest first.
func (s *Summarizer) Add(i Item) {
	count, known := s.types[i.Type]
	if !known {
		count = TypeCount{Type: i.Type, Results: map[string]int{}}
	}
	s.summary.Entries++
	count.Entries++
	if i.Phase != "" {
		count.Results[i.Phase]++
	}
	if wasAskedFor(i) {
		s.summary.Changes++
		count.Changes++
		s.checkTicket(i)
		s.checkApproval(i)
		s.checkAuthor(i)
		s.checkOverrides(i)
	}
	s.types[i.Type] = count
	if i.Kind == string(store.AuditOp) && !i.Ended.IsZero() {
		// The two times come from different clocks.
		op := timedOp{i.Name, max(i.Ended.Sub(i.Time), 0)}
		ofType, ofCluster := DurationGroup{Type: i.Type}, DurationGroup{Site: i.Site, Namespace: i.Namespace, Cluster: i.Cluster}
		s.byType[ofType] = append(s.byType[ofType], op)
		s.byCluster[ofCluster] = append(s.byCluster[ofCluster], op)
	}
}

// wasAskedFor is false of a controller's own work, and of entries that tell of no write.
func wasAskedFor(i Item) bool {
	switch store.AuditKind(i.Kind) {
	case store.AuditClusterFound, store.AuditDefinitionTaken, store.AuditCommandRefused, store.AuditDefaulted, store.AuditPodReplaced:
		return false
	}
	return !i.Automatic
}

// checkTicket counts deletions apart: a ticket is an annotation, and a request to delete carries none.
func (s *Summarizer) checkTicket(i Item) {
	switch findings := &s.summary.NoTicket; {
	case i.ChangeRef != "":
	case store.AuditKind(i.Kind).Deletion():
		findings.Impossible++
		findings.add(i, "a deletion cannot carry one")
	default:
		findings.add(i, "no opslog.io/change-ref")
	}
}

// checkApproval holds an approval to the rule by which the engine lets an op start.
func (s *Summarizer) checkApproval(i Item) {
	switch findings, approval := &s.summary.NoApproval, i.Approval; {
	case i.Kind != string(store.AuditOp):
		findings.Impossible++
		findings.add(i, "made directly, with no op")
	case approval == nil:
		findings.add(i, "not approved")
	case !approval.Verified:
		findings.add(i, "its approver is not verified")
	case !i.Verified:
		findings.add(i, "approved by "+approval.Actor+", who may also have submitted it")
	case record.SameUser(approval.Actor, i.Actor):
		findings.add(i, "approved by its submitter")
	}
}

func (s *Summarizer) checkAuthor(i Item) {
	switch findings := &s.summary.NoVerifiedAuthor; {
	case i.Verified && i.Actor != "":
	case len(i.PossibleActors) > 0:
		findings.add(i, "possibly "+explain.Join(" or ", i.PossibleActors...))
	case i.Actor != "":
		findings.add(i, "only its field manager is known")
	default:
		findings.add(i, "nothing shows who")
	}
}

func (s *Summarizer) checkOverrides(i Item) {
	removed := explain.Setting(&record.Command{Verb: record.CommandOverride})
	for _, c := range slices.Backward(i.Commands) {
		if c.Type == string(record.CommandOverride) && c.Value != "" && c.Value != removed {
			s.summary.Overrides.add(i, "window overridden by "+who(c.Actor, c.Verified)+" at "+stamp(c.Time)+": "+c.Value)
		}
	}
	if i.Request["force"] == "true" {
		s.summary.Overrides.add(i, "submitted with force")
	}
}

// Summary returns what the entries so far add up to.
func (s *Summarizer) Summary() Summary {
	summary := s.summary
	summary.Types = slices.AppendSeq([]TypeCount{}, maps.Values(s.types))
	slices.SortFunc(summary.Types, func(a, b TypeCount) int { return cmp.Or(b.Entries-a.Entries, cmp.Compare(a.Type, b.Type)) })
	summary.DurationsByType, summary.DurationsByCluster = durationsOf(s.byType), durationsOf(s.byCluster)
	return summary
}

// durationsOf puts the group with the longest op first.
func durationsOf(groups map[DurationGroup][]timedOp) []Durations {
	all := []Durations{}
	for group, ops := range groups {
		slices.SortStableFunc(ops, func(a, b timedOp) int { return cmp.Compare(b.took, a.took) })
		median := (ops[(len(ops)-1)/2].took.Seconds() + ops[len(ops)/2].took.Seconds()) / 2
		all = append(all, Durations{DurationGroup: group, Count: len(ops), MedianSeconds: median,
			LongestSeconds: ops[0].took.Seconds(), LongestOp: ops[0].name})
	}
	slices.SortFunc(all, func(a, b Durations) int {
		return cmp.Or(cmp.Compare(b.LongestSeconds, a.LongestSeconds), cmp.Compare(a.Type, b.Type),
			cmp.Compare(a.Site, b.Site), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Cluster, b.Cluster))
	})
	return all
}
