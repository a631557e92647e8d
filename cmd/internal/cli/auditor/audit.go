package auditor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store"
)

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "List who did what to which database, and when",
		Long: `List ops, direct edits, parameter changes, backups and deletions, the latest
first, with the intervals that were not watched. They stay listed after the
objects are gone. A filter may be given several times.`,
		Example: `  opslog audit -A --since 2026-01-01 --until 2026-04-01 -o csv > q1.csv
  opslog audit --cluster orders --type VerticalScaling --phase Failed
  opslog audit -A --where '!item.verified && item.changes.exists(c, c.field.endsWith("replicas"))'`,
		Args: cobra.NoArgs,
	}
	var q audit.Query
	from, flags := source.AddFlags(cmd, "csv", "wide"), cmd.Flags()
	// A user's name may hold a comma.
	flags.StringArrayVar(&q.Actors, "actor", nil, "only what this user or field manager did, approved or otherwise steered")
	var types []string
	for _, kind := range store.AuditKinds {
		types = append(types, string(kind))
	}
	flags.StringSliceVar(&q.Types, "type", nil, "only this type of op, or one of "+strings.Join(types, ", "))
	flags.StringSliceVar(&q.Clusters, "cluster", nil, "only this Cluster")
	flags.StringSliceVar(&q.Phases, "phase", nil, "only ops, Parameters and Backups in this phase")
	flags.StringVar(&q.Where, "where", "", "only entries for which this CEL expression over item is true")
	flags.IntVar(&q.Limit, "limit", 0, "stop after this many entries, or 0 for all (default 50 in a table, otherwise all)")
	flags.StringVar(&q.Cursor, "cursor", "", "go on where an earlier audit stopped")
	summary := addSummaryFlag(cmd)
	addRange(cmd, &q.Since, &q.Until)
	apiLogs := addAPILogFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if len(*apiLogs) > 0 {
			return joinAPILogs(cmd, from, q, *apiLogs)
		}
		if q.Limit < 0 {
			return errors.New("--limit cannot be negative")
		}
		if *summary {
			return runSummary(cmd, from, q)
		}
		s, err := from.Open(cmd)
		if err != nil {
			return err
		}
		if site := flags.Lookup("site").Value.String(); site != "" {
			q.Sites = []string{site}
		}
		if from.Output != "json" && from.Output != "csv" && !flags.Changed("limit") {
			q.Limit = tableLimit
		}
		return list(cmd.Context(), s, q, from.Output, cmd.OutOrStdout())
	}
	return cmd
}

const tableLimit = 50

func list(ctx context.Context, s *source.Source, q audit.Query, format string, w io.Writer) error {
	if s.Namespace != "" {
		q.Namespaces = audit.Namespaces{s.Namespace}
	}
	all, limit, count := audit.NewPage(), q.Limit, 0
	wantsMore := func() bool { return q.Cursor != "" && (limit == 0 || count < limit) }
	for first := true; first || wantsMore(); first = false {
		if q.Limit = audit.MaxLimit; limit > 0 {
			q.Limit = min(limit-count, audit.MaxLimit)
		}
		page, err := s.Audit(ctx, q)
		if err != nil {
			return err
		}
		if q.Cursor, count = page.Next, count+page.Len(); format != "csv" {
			all.Add(page)
		} else if err := audit.WriteCSV(w, page, first); err != nil {
			return err
		}
	}
	var err error
	switch format {
	case "csv":
	case "json":
		err = console.PrintJSON(w, all)
	default:
		err = printTable(w, all, s.Namespace == "", format == "wide")
	}
	if s.Caveat != "" {
		s.Notef("%s", s.Caveat)
	}
	switch {
	case q.Cursor != "":
		s.Notef("There may be more: add --limit 0 for all, or --cursor %s for the next.", q.Cursor)
	case count == 0 && s.Namespace != "":
		s.Notef("No entry fits in namespace %s; -A covers all.", s.Namespace)
	case count == 0:
		s.Notef("No entry fits.")
	}
	return err
}

func printTable(w io.Writer, page audit.Page, namespaces, wide bool) error {
	entries := page.Entries()
	sites := slices.ContainsFunc(entries, func(i audit.Item) bool { return i.Site != entries[0].Site })
	printGaps(w, page.Unwatched, wide)
	table := console.NewTable(w)
	if len(entries) > 0 {
		table.Row("TIME", "RECORD", "CLUSTER", "TYPE", "NAME", "ACTOR", "APPROVED", "RESULT", "DETAILS")
	}
	for _, i := range entries {
		cluster := cmp.Or(i.Cluster, "-")
		if (namespaces || sites) && i.Namespace != "" {
			cluster = i.Namespace + "/" + cluster
		}
		if sites {
			cluster = i.Site + "/" + cluster
		}
		lines := details(i, wide)
		approved := "-"
		if i.Approval != nil {
			approved = bound(i.Approval.Time, i.Approval.NotBefore) + " by " + i.Approver()
		}
		table.Row(bound(i.Time, i.NotBefore), fmt.Sprint("#", i.Seq), cluster, i.Type, i.Name, i.Who(), approved, cmp.Or(i.Phase, "-"), lines[0])
		for _, line := range lines[1:] {
			table.Row("", "", "", "", "", "", "", "", line)
		}
	}
	return table.Flush()
}

// bound marks a time that is only the latest at which something can have happened.
func bound(t, notBefore time.Time) string {
	if notBefore.IsZero() {
		return explain.Stamp(t)
	}
	return "<=" + explain.Stamp(t)
}

// gapsShown is how many of the intervals in which an engine was away a table has room for.
const gapsShown = 10

// printGaps comes before the entries, so that a pager shows the gaps first.
func printGaps(w io.Writer, gaps []audit.Gap, all bool) {
	if len(gaps) == 0 {
		return
	}
	fmt.Fprintln(w, "Not watched:")
	away := 0
	for _, gap := range gaps {
		if ended := !gap.Until.IsZero(); ended && (gap.Reason == audit.GapEngineDown || gap.Reason == audit.GapWatchFailed) {
			if away++; away > gapsShown && !all {
				continue
			}
		}
		console.Linef(w, "  %s", strings.TrimSpace(gap.Site+" "+gap.String()))
	}
	if away > gapsShown && !all {
		console.Linef(w, "  and %s in which an engine did not run or could not watch; -o wide lists all",
			explain.Count(away-gapsShown, "more interval"))
	}
	fmt.Fprintln(w)
}

// details returns at least one line. Only a wide table has more.
func details(i audit.Item, wide bool) []string {
	lines, what := i.Notes(), i.What()
	if i.Cause != "" && i.Phase != "Succeed" {
		lines = append(lines, i.Cause)
	}
	if i.ChangeRef != "" {
		lines = append(lines, "claims "+i.ChangeRef)
	}
	if !wide && len(what) > 1 {
		what = []string{what[0] + " and " + explain.Count(len(what)-1, "more field")}
	}
	if lines = append(lines, what...); !wide || len(lines) == 0 {
		return []string{cmp.Or(strings.Join(lines, "; "), "-")}
	}
	return lines
}
