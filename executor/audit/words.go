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

// Approver names who approved an op, or is empty.
func (i Item) Approver() string {
	if i.Approval == nil {
		return ""
	}
	return who(i.Approval.Actor, i.Approval.Verified)
}

// What lists the changes, or what was deleted. For an op whose edit was not seen, it lists the request.
func (i Item) What() (lines []string) {
	var zeros []string
	add := func(line, from, to string) {
		// The API server and controllers fill these in, so they come last.
		if value := from + to; value == "0" || value == "false" {
			zeros = append(zeros, line)
		} else {
			lines = append(lines, line)
		}
	}
	for _, c := range i.Changes {
		if store.AuditKind(i.Kind).Deletion() {
			add(c.Field+" was "+c.From, c.From, "")
		} else {
			add(c.String(), c.From, c.To)
		}
	}
	if len(i.Changes) > 0 {
		return append(lines, zeros...)
	}
	for _, field := range slices.Sorted(maps.Keys(i.Request)) {
		if field != "type" && field != "clusterName" {
			add(field+": "+i.Request[field], "", i.Request[field])
		}
	}
	// A request's own options are all off or zero unless someone set them.
	return append(lines, slices.DeleteFunc(zeros, func(line string) bool { return !strings.Contains(line, ".") })...)
}

func pairs(values map[string]string) (lines []string) {
	for _, field := range slices.Sorted(maps.Keys(values)) {
		lines = append(lines, field+": "+values[field])
	}
	return lines
}

// Notes words an entry's links to others, and what else to know of it.
func (i Item) Notes() (notes []string) {
	switch store.AuditKind(i.Kind) {
	case store.AuditDefaulted:
		notes = append(notes, "a controller's defaulting")
	case store.AuditOpEdited, store.AuditParameterEdited, store.AuditBackupEdited:
		if i.Automatic {
			notes = append(notes, "a controller's defaulting")
		}
	case store.AuditUnlabelled:
		notes = append(notes, "it left the watch, as when its label managed-by is removed; its deletion would not be seen")
	case store.AuditClusterFound:
		notes = append(notes, "first seen; it had been edited before")
	}
	if store.AuditKind(i.Kind).Deletion() && i.Automatic && i.Actor == "" && len(i.PossibleActors) == 0 {
		notes = append(notes, "opslog had decided to delete it")
	}
	if !i.NotBefore.IsZero() {
		notes = append(notes, "not watched: it happened between "+stamp(i.NotBefore)+" and this time")
	}
	if i.Skipped > 0 {
		notes = append(notes, "includes "+explain.Count(int(i.Skipped), "unseen edit"))
	}
	switch users := strings.Join(i.PossibleActors, ", "); {
	case users == "":
	case i.Skipped > 0:
		notes = append(notes, "the last edit was by "+users)
	default:
		notes = append(notes, "asked for at the same time by "+users)
	}
	notes = append(notes, i.course()...)
	for _, l := range i.Commands {
		note := fmt.Sprintf("%s by %s", l.Type, who(l.Actor, l.Verified))
		if !l.NotBefore.IsZero() {
			note += fmt.Sprintf(" between %s and %s", stamp(l.NotBefore), stamp(l.Time))
		}
		notes = append(notes, explain.Join(": ", note, l.Value))
	}
	if i.OpsRollout != "" {
		notes = append(notes, "made by the OpsRollout "+i.OpsRollout)
	}
	if i.UndoOf != "" && store.AuditKind(i.Kind) == store.AuditOpsRollout {
		notes = append(notes, "submitted to undo "+i.UndoOf)
	} else if i.UndoOf != "" {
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

// course words what an entry follows from, and what has followed from it.
func (i Item) course() (notes []string) {
	if l := i.Follows; l != nil {
		// Unless a controller is known to have done it, someone else may have.
		link, cause := "after ", fmt.Sprintf("%s #%d", l.Type, l.Seq)
		if i.Automatic {
			link = "for "
		}
		if l.Op != "" {
			cause = "op " + l.Op
		}
		notes = append(notes, link+cause)
	}
	counts := map[string]int{}
	for _, l := range i.Followed {
		counts[l.Type]++
	}
	var effects []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		effects = append(effects, fmt.Sprint(counts[kind], " ", kind))
	}
	if len(effects) > 0 {
		notes = append(notes, "followed by "+strings.Join(effects, ", "))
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
	case GapKindsUnread:
		return "these kinds could not be read, or were absent: " + strings.Join(g.Kinds, ", ")
	case GapSiteSilent:
		return explain.Join(": ", "the hub does not hear from the site", g.Detail)
	case GapSiteAlarm:
		return explain.Join(": ", "the site is in alarm, and the hub takes no record from it", g.Detail)
	case GapSiteBehind:
		return explain.Join(": ", "the hub does not have the site's latest records yet", g.Detail)
	case GapMany:
		return "too many gaps to list; ask for a shorter range"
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
