package auditor

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/explain"
)

// The rows that a list has, unless the output is wide.
const (
	findingsShown = 5
	clustersShown = 10
)

// A summaryPrinter leaves errors to its buffer, which keeps the first.
type summaryPrinter struct {
	summaryReport
	w    *bufio.Writer
	wide bool
}

// print puts first how far the rest can be trusted.
func (r summaryReport) print(w io.Writer, wide bool) error {
	p := summaryPrinter{summaryReport: r, w: bufio.NewWriter(w), wide: wide}
	p.printHeading()
	p.printWatched()
	p.printVerified()
	p.printTypes()
	p.printFindings("No ticket", r.NoTicket, "deletions, which cannot carry one")
	p.printFindings("No approval", r.NoApproval, "made directly, and only an op can be approved")
	p.printFindings("No verified author", r.NoVerifiedAuthor, "")
	p.section("Overrides: %d", r.Overrides.Count)
	p.printEntries(r.Overrides.Entries)
	p.printDurations("type", r.DurationsByType, len(r.DurationsByType))
	p.printDurations("Cluster", r.DurationsByCluster, clustersShown)
	return p.w.Flush()
}

func (p summaryPrinter) line(format string, args ...any) { console.Linef(p.w, format, args...) }

func (p summaryPrinter) section(format string, args ...any) {
	fmt.Fprintln(p.w)
	p.line(format, args...)
}

// table prints a header and at most limit rows, indented.
func (p summaryPrinter) table(limit int, rows [][]string, header ...string) {
	if len(rows) == 0 {
		return
	}
	if p.wide || limit > len(rows) {
		limit = len(rows)
	}
	table := console.NewTable(p.w)
	for _, row := range append([][]string{header}, rows[:limit]...) {
		table.Row(append([]string{"  " + row[0]}, row[1:]...)...)
	}
	_ = table.Flush() // The buffer keeps the error.
	if limit < len(rows) {
		p.line("  and %d more; -o wide or -o json lists all", len(rows)-limit)
	}
}

func (p summaryPrinter) printHeading() {
	p.line("Period:  %s to %s (%s)", explain.Stamp(p.Period.Since), explain.Stamp(p.Period.Until),
		explain.Duration(p.Period.Until.Sub(p.Period.Since)))
	for _, note := range p.Period.Notes {
		p.line("         %s", note)
	}
	namespaces := "all namespaces"
	if p.Namespaces != nil {
		namespaces = "only namespace " + strings.Join(p.Namespaces, ", ")
	}
	if len(p.Logs) == 1 && p.Logs[0].Scope != "" {
		namespaces += " of a bundle that holds " + p.Logs[0].Scope
	}
	p.line("Covers:  %s", explain.Join(", with ", namespaces, strings.Join(p.Filters, " ")))
	p.line("Entries: %d, of which someone asked for %s", p.Entries, explain.Count(p.Changes, "change"))
}

func percent(share float64) string { return strconv.FormatFloat(share, 'f', -1, 64) + "%" }

func span(seconds float64) string {
	if seconds > 0 && seconds < 1 {
		return "under 1s"
	}
	return explain.Duration(time.Duration(seconds * float64(time.Second)))
}

func (p summaryPrinter) printWatched() {
	p.section("Watched")
	if len(p.Watched) == 0 {
		p.line("  Nothing: the hub has no site.")
	}
	for n, c := range p.Watched {
		shares := percent(c.WatchedPercent) + " of the period"
		if c.PartlySeconds > 0 {
			shares += fmt.Sprintf(" in full, and %s (%s) in part", percent(c.PartlyPercent), span(c.PartlySeconds))
		}
		if p.Logs[n].Source == "dump" {
			shares += ", since a dump shows one moment"
		} else if c.UnwatchedSeconds > 0 {
			shares += "; not watched for " + span(c.UnwatchedSeconds)
		}
		p.line("  %s", explain.Join(": ", c.Site, shares))
		for _, gap := range c.Gaps {
			extent := "not watched"
			if gap.Partial {
				extent = "partial"
			}
			p.line("    %s, %s: %s", extent, span(gap.Seconds), gap.Words)
		}
	}
}

func (p summaryPrinter) printVerified() {
	p.section("Verified")
	if p.VerifiedPercent != nil {
		p.line("  The author is verified for %d of %s (%s).",
			p.Changes-p.NoVerifiedAuthor.Count, explain.Count(p.Changes, "change"), percent(*p.VerifiedPercent))
	}
	for _, check := range p.Logs {
		p.line("  %s", explain.Join(": ", check.Site, check.String()))
	}
	if slices.ContainsFunc(p.Logs, func(c logCheck) bool { return c.OwnKeys }) {
		p.line("  A log's own keys show damage, not forgery: for that, use opslog verify --key.")
	}
}

func (p summaryPrinter) printTypes() {
	var rows [][]string
	for _, t := range p.Types {
		var results []string
		for _, phase := range slices.Sorted(maps.Keys(t.Results)) {
			results = append(results, fmt.Sprint(t.Results[phase], " ", phase))
		}
		rows = append(rows, []string{t.Type, strconv.Itoa(t.Entries), strconv.Itoa(t.Changes), cmp.Or(strings.Join(results, ", "), "-")})
	}
	if len(rows) > 0 {
		p.section("By type and result")
		p.table(len(rows), rows, "TYPE", "ENTRIES", "CHANGES", "RESULTS")
	}
}

func (p summaryPrinter) printFindings(title string, f audit.Findings, impossible string) {
	heading := fmt.Sprintf("%s: %d of %s", title, f.Count, explain.Count(p.Changes, "change"))
	if f.Impossible > 0 {
		heading += fmt.Sprintf(" (%s: %d)", impossible, f.Impossible)
	}
	p.section("%s", heading)
	p.printEntries(f.Entries)
}

func (p summaryPrinter) printEntries(entries []audit.Finding) {
	var rows [][]string
	for _, f := range entries {
		when := explain.Stamp(f.Time)
		if !f.NotBefore.IsZero() {
			when = "by " + when
		}
		rows = append(rows, []string{when, fmt.Sprint("#", f.Seq), p.place(f.Site, f.Namespace, f.Cluster), f.Type, f.Name, f.Who(), f.Why})
	}
	p.table(findingsShown, rows, "TIME", "RECORD", "CLUSTER", "TYPE", "NAME", "ACTOR", "WHY")
}

// place names the site only if there are several.
func (p summaryPrinter) place(site, namespace, cluster string) string {
	if len(p.Watched) < 2 {
		site = ""
	}
	return cmp.Or(explain.Join("/", site, namespace, cluster), "-")
}

func (p summaryPrinter) printDurations(by string, groups []audit.Durations, limit int) {
	var rows [][]string
	for _, d := range groups {
		rows = append(rows, []string{cmp.Or(d.Type, p.place(d.Site, d.Namespace, d.Cluster)), strconv.Itoa(d.Count),
			span(d.MedianSeconds), span(d.LongestSeconds), d.LongestOp})
	}
	if len(rows) > 0 {
		p.section("Durations of the ops that ended, by %s", by)
		p.table(limit, rows, strings.ToUpper(by), "OPS", "MEDIAN", "LONGEST", "LONGEST OP")
	}
}
