package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store"
)

func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return explain.Stamp(t)
}

func who(actor string, verified bool) string {
	switch {
	case actor == "":
		return "(unknown)"
	case verified:
		return actor
	}
	// The mark comes first, where no name can push it out of sight.
	return "(unverified) " + actor
}

// Who names the actor, and says if that is only a field manager.
func (i Item) Who() string { return who(i.Actor, i.Verified) }

// What lists the changes. For an op whose edit was not seen, it lists the request.
func (i Item) What() (lines []string) {
	for _, c := range i.Changes {
		lines = append(lines, c.String())
	}
	if len(lines) > 0 {
		return lines
	}
	return pairs(i.Request, "type", "clusterName")
}

func pairs(values map[string]string, except ...string) (lines []string) {
	for _, field := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(except, field) {
			lines = append(lines, field+": "+values[field])
		}
	}
	return lines
}

// Notes words an entry's links to others, and what else to know of it.
func (i Item) Notes() (notes []string) {
	switch {
	case i.Kind == string(store.AuditDefaulted):
		notes = append(notes, "a controller's defaulting")
	case i.Kind == string(store.AuditCommandRefused):
		notes = append(notes, i.Cause)
	case i.Kind == string(store.AuditClusterFound):
		notes = append(notes, "first seen; it had been edited before")
	case i.Kind == string(store.AuditClaimDeleted) && i.Op != "":
		notes = append(notes, "for op "+i.Op)
	}
	if i.Skipped > 0 {
		notes = append(notes, "includes "+explain.Count(int(i.Skipped), "unseen edit"))
	}
	for _, l := range i.Commands {
		notes = append(notes, explain.Join(": ", fmt.Sprintf("%s by %s", l.Type, who(l.Actor, l.Verified)), l.Value))
	}
	if i.UndoOf != "" {
		notes = append(notes, "submitted to undo op "+i.UndoOf)
	}
	for _, l := range i.Reverts {
		if l.Op != "" {
			notes = append(notes, "reverts op "+l.Op)
		} else {
			notes = append(notes, fmt.Sprintf("reverts #%d", l.Seq))
		}
	}
	for _, l := range i.RevertedBy {
		notes = append(notes, fmt.Sprintf("reverted by %s in #%d", who(l.Actor, l.Verified), l.Seq))
	}
	return notes
}

// Why words the reason of a gap.
func (g Gap) Why() string {
	switch g.Reason {
	case GapBeforeLog:
		return "the log had not begun"
	case GapLogReplaced:
		return "a damaged log was set aside, with all that came before"
	case GapEngineDown:
		return "no engine is known to have run"
	case GapWatchFailed:
		return "the engine could not watch Kubernetes"
	}
	return "only some namespaces were watched: " + cmp.Or(strings.Join(g.Watched, ", "), "none of yours")
}

func (g Gap) String() string {
	return fmt.Sprintf("%s to %s: %s", cmp.Or(stamp(g.Since), "the beginning"), cmp.Or(stamp(g.Until), "now"), g.Why())
}

// Words is an entry as the terminal words it.
type Words struct {
	Who   string   `json:"who"`
	What  []string `json:"what"`
	Notes []string `json:"notes"`
}

// AddWords words every entry and gap, for a reader that only lays them out.
func (p Page) AddWords() {
	for _, items := range [][]Item{p.Items, p.Changes} {
		for n, i := range items {
			items[n].Words = &Words{Who: i.Who(), What: append([]string{}, i.What()...), Notes: append([]string{}, i.Notes()...)}
		}
	}
	for n, gap := range p.Unwatched {
		p.Unwatched[n].Words = gap.String()
	}
}
