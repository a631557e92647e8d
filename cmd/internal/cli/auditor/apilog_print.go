package auditor

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/executor/audit/apilog"
	"github.com/opslog/opslog/executor/explain"
)

// A table is held in memory until it is flushed, so a long list is printed as several.
const rowsPerTable = 1000

// printJoin leaves it to w to report a failure to write.
func printJoin(w io.Writer, report apilog.Report, join *apilog.Join, format string) error {
	switch format {
	case "json":
		return printJoinJSON(w, report, join)
	case "csv":
		return join.WriteCSV(w)
	}
	wide := format == "wide"
	printCoverage(w, report)
	err := cmp.Or(printJoined(w, report.Joined, wide), printOnlyInOpslog(w, report.OnlyInOpslog), printLacks(w, join, wide))
	if err != nil {
		return err
	}
	if len(report.Unjudged) > 0 {
		fmt.Fprintln(w, "\nRequests with no entry, of which the log says too little to tell if they need one:")
	}
	for _, user := range slices.Sorted(maps.Keys(report.Unjudged)) {
		console.Linef(w, "  %d by %s", report.Unjudged[user], user)
	}
	return nil
}

// printJoinJSON adds the list onlyInAPILog to the report, an element at a time.
func printJoinJSON(w io.Writer, report apilog.Report, join *apilog.Join) error {
	var text bytes.Buffer
	if err := console.PrintJSON(&text, report); err != nil {
		return err
	}
	fmt.Fprint(w, strings.TrimSuffix(text.String(), "\n}\n"), ",\n  \"onlyInAPILog\": [")
	separator := ""
	err := join.OnlyInAPILog(func(l apilog.Lack) error {
		text.Reset()
		err := console.PrintJSONLine(&text, l)
		fmt.Fprintf(w, "%s\n    %s", separator, bytes.TrimSpace(text.Bytes()))
		separator = ","
		return err
	})
	if err == nil {
		fmt.Fprintln(w, "\n  ]\n}")
	}
	return err
}

// printCoverage comes first, so that a pager shows what the lists cannot be trusted for.
func printCoverage(w io.Writer, report apilog.Report) {
	for _, f := range report.Files {
		console.Linef(w, "Read %s: %s, %s to %s", f.Name, explain.Count(f.Events, "event"), explain.Stamp(f.Since), explain.Stamp(f.Until))
	}
	if report.Outside > 0 {
		console.Linef(w, "Left out: %s of opslog's outside that time", explain.Count(report.Outside, "write"))
	}
	if report.Incomplete {
		fmt.Fprintf(w, "\nINCOMPLETE: %s could not be read:\n", explain.Count(report.UnreadableLines, "line"))
	}
	for _, p := range report.Unreadable {
		console.Linef(w, "  %s:%d: %s", p.File, p.Line, p.Reason)
	}
	if more := report.UnreadableLines - len(report.Unreadable); more > 0 {
		console.Linef(w, "  and %d more", more)
	}
	if len(report.Unwatched) > 0 {
		fmt.Fprintln(w, "\nNot watched by opslog:")
	}
	for _, gap := range report.Unwatched {
		console.Linef(w, "  %s", strings.TrimSpace(gap.Site+" "+gap.String()))
	}
}

func printJoined(w io.Writer, matches []apilog.Match, wide bool) error {
	if len(matches) == 0 {
		fmt.Fprintln(w, "\nIn both trails: none")
		return nil
	}
	fmt.Fprintln(w, "\nIn both trails:")
	table := console.NewTable(w, slices.Concat(writeHeader, requestHeader(wide), []string{"NOTES"})...)
	for _, m := range matches {
		cells, notes := writeCells(m), cmp.Or(strings.Join(m.Notes(), "; "), "-")
		for _, r := range m.Requests {
			table.Row(slices.Concat(cells, requestCells(r, m.Result.Mark(), wide), []string{notes})...)
			cells, notes = make([]string, len(cells)), ""
		}
	}
	return table.Flush()
}

func printOnlyInOpslog(w io.Writer, matches []apilog.Match) error {
	if len(matches) == 0 {
		fmt.Fprintln(w, "\nOnly in opslog: none")
		return nil
	}
	fmt.Fprintln(w, "\nOnly in opslog:")
	table := console.NewTable(w, slices.Concat(writeHeader, []string{"NOTES"})...)
	for _, m := range matches {
		table.Row(append(writeCells(m), cmp.Or(strings.Join(m.Notes(), "; "), "-"))...)
	}
	return table.Flush()
}

func printLacks(w io.Writer, join *apilog.Join, wide bool) error {
	table, rows := console.NewTable(w), 0
	err := join.OnlyInAPILog(func(l apilog.Lack) error {
		if rows == 0 {
			fmt.Fprintln(w, "\nOnly in the API server's log:")
		}
		if rows%rowsPerTable == 0 {
			table.Row(slices.Concat([]string{"TIME", "WRITE"}, requestHeader(wide), []string{"NOTES"})...)
		}
		what := []string{explain.Stamp(l.Time), l.Verb + " " + objectName(l.Kind, l.Namespace, l.Name)}
		table.Row(slices.Concat(what, requestCells(l.Request, "", wide), []string{cmp.Or(strings.Join(l.Notes(), "; "), "-")})...)
		if rows++; rows%rowsPerTable == 0 {
			return table.Flush()
		}
		return nil
	})
	if err == nil && rows == 0 {
		fmt.Fprintln(w, "\nOnly in the API server's log: none")
	}
	return cmp.Or(err, table.Flush())
}

var writeHeader = []string{"TIME", "RECORD", "TYPE", "WRITE"}

func writeCells(m apilog.Match) []string {
	w := m.Write
	at := explain.Stamp(w.Time)
	if !w.NotBefore.IsZero() {
		at = "<=" + at
	}
	return []string{at, fmt.Sprint("#", m.Entry), m.Type, cmp.Or(w.Command, w.Verb) + " " + objectName(w.Kind, w.Namespace, w.Name)}
}

func objectName(kind, namespace, name string) string {
	return kind + " " + explain.Join("/", namespace, cmp.Or(name, "(no name)"))
}

func requestHeader(wide bool) []string {
	if wide {
		return []string{"USER", "SOURCE", "USER AGENT", "AUDIT ID", "LINE"}
	}
	return []string{"USER", "SOURCE", "CLIENT"}
}

// requestCells puts the mark first, where no name can push it out of sight.
func requestCells(r apilog.Request, mark string, wide bool) []string {
	user := explain.Join(" ", mark, cmp.Or(r.User, "(no user)"))
	if r.Impersonator != "" {
		user += " (impersonated by " + r.Impersonator + ")"
	}
	if wide {
		return []string{user, cmp.Or(r.SourceIP, "-"), cmp.Or(r.UserAgent, "-"), r.AuditID, fmt.Sprint(r.File, ":", r.Line)}
	}
	client, _, _ := strings.Cut(r.UserAgent, " ")
	return []string{user, cmp.Or(r.SourceIP, "-"), cmp.Or(client, "-")}
}
