package auditor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/explain"
)

// summaryReport is the JSON of audit --summary.
type summaryReport struct {
	Period period `json:"period"`
	// Namespaces are those that it covers. It is absent if it covers all.
	Namespaces []string `json:"namespaces,omitempty"`
	// Filters are the other flags that narrowed it.
	Filters []string `json:"filters"`
	audit.Summary
	// VerifiedPercent is the share of the changes that have a verified author. It is absent if there are none.
	VerifiedPercent *float64         `json:"verifiedAuthorPercent,omitempty"`
	Watched         []audit.Coverage `json:"watched"`
	Logs            []logCheck       `json:"logs"`
}

type period struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	// Notes say where it is not what was asked for.
	Notes []string `json:"notes"`
}

func addSummaryFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("summary", false,
		"add up the period: counts, changes with no ticket, approval or verified author, overrides, durations, and what was watched")
}

func runSummary(cmd *cobra.Command, from *source.Flags, q audit.Query) error {
	if _, err := from.Check(); err != nil {
		return err
	}
	switch flags := cmd.Flags(); {
	case from.Output == "csv":
		return errors.New("--summary prints text or -o json; for the entries as CSV, leave it out")
	case flags.Changed("limit"), flags.Changed("cursor"):
		return errors.New("--summary covers the whole period, so it takes no --limit or --cursor; narrow it with --since and --until")
	}
	s, err := from.Open(cmd)
	if err != nil {
		return err
	}
	if s.Namespace != "" {
		q.Namespaces = audit.Namespaces{s.Namespace}
	}
	if s.Site != "" {
		q.Sites = []string{s.Site}
	}
	report, err := summarize(cmd.Context(), s, q)
	if err != nil {
		return err
	}
	if from.Output == "json" {
		err = console.PrintJSON(cmd.OutOrStdout(), report)
	} else {
		err = report.print(cmd.OutOrStdout(), from.Output == "wide")
	}
	if s.Caveat != "" {
		s.Notef("%s", s.Caveat)
	}
	return cmp.Or(err, logsError(report.Logs))
}

func summarize(ctx context.Context, s *source.Source, q audit.Query) (r summaryReport, err error) {
	viewer, err := s.Viewer(ctx)
	if err != nil {
		return r, err
	}
	t, err := readTrail(ctx, s, q)
	if err != nil {
		return r, err
	}
	sites, err := summarizedSites(ctx, s)
	if err != nil {
		return r, err
	}
	r = summaryReport{Namespaces: q.Namespaces, Filters: filtersOf(q), Summary: t.Summary(),
		Watched: []audit.Coverage{}, Logs: []logCheck{}}
	if r.Namespaces == nil && !viewer.AllNamespaces {
		r.Namespaces = viewer.Namespaces
	}
	if r.Period, err = periodOf(ctx, s, q, viewer.Now, t.times); err != nil {
		return r, err
	}
	if r.Changes > 0 {
		r.VerifiedPercent = new(audit.Percent(float64(r.Changes-r.NoVerifiedAuthor.Count), float64(r.Changes)))
	}
	for _, site := range sites {
		coverage := audit.Cover(site.Name, r.Namespaces, slices.Concat(t.gaps, unlistedGaps(site, t.gaps)), r.Period.Since, r.Period.Until)
		if s.Dump {
			coverage = audit.Coverage{Site: site.Name, UnwatchedSeconds: r.Period.Until.Sub(r.Period.Since).Seconds(), Gaps: coverage.Gaps}
		}
		r.Watched, r.Logs = append(r.Watched, coverage), append(r.Logs, checkLog(ctx, s, site))
	}
	return r, ctx.Err()
}

// A summedTrail is what is kept of a trail that was read to its end.
type summedTrail struct {
	*audit.Summarizer
	gaps  []audit.Gap
	times []time.Time
}

func readTrail(ctx context.Context, s *source.Source, q audit.Query) (summedTrail, error) {
	t := summedTrail{Summarizer: audit.NewSummarizer()}
	q.Limit = audit.MaxLimit
	for first := true; first || q.Cursor != ""; first = false {
		page, err := s.Audit(ctx, q)
		if err != nil {
			return t, err
		}
		for _, entry := range page.Entries() {
			t.Add(entry)
			t.times = append(t.times, entry.Time)
		}
		t.gaps, q.Cursor = append(t.gaps, page.Unwatched...), page.Next
	}
	return t, nil
}

// summarizedSites returns a hub's sites, or else one with only a name and, if the engine is cut off, its last news.
func summarizedSites(ctx context.Context, s *source.Source) ([]explain.Site, error) {
	sites, err := s.Sites(ctx)
	if err != nil || sites.Hub {
		return slices.DeleteFunc(sites.Items, func(site explain.Site) bool { return s.Site != "" && site.Name != s.Site }), err
	}
	status, err := s.Status(ctx)
	return []explain.Site{{Name: status.Site, LastContact: status.StaleSince}}, err
}

func atHub(site explain.Site) bool { return site.State != "" }

// unlistedGaps keeps a log that has not begun, or has ended, from passing for one that is watched.
func unlistedGaps(site explain.Site, listed []audit.Gap) []audit.Gap {
	saysSo := slices.ContainsFunc(listed, func(g audit.Gap) bool { return g.Site == site.Name && g.Until.IsZero() && !g.Partial(nil) })
	switch {
	case saysSo, site.State == explain.SiteConnected && site.Log != "":
	case atHub(site) && site.Log == "":
		return []audit.Gap{{Site: site.Name, Reason: audit.GapBeforeLog}}
	case atHub(site):
		return []audit.Gap{{Site: site.Name, Since: site.LastContact, Reason: audit.GapSiteSilent, Detail: site.Summary}}
	case !site.LastContact.IsZero():
		return []audit.Gap{{Site: site.Name, Since: site.LastContact, Reason: audit.GapWatchFailed}}
	}
	return nil
}

func filtersOf(q audit.Query) []string {
	filters := []string{}
	add := func(flag string, values ...string) {
		for _, value := range values {
			filters = append(filters, "--"+flag+" "+source.ShellWord(value))
		}
	}
	add("site", q.Sites...)
	add("cluster", q.Clusters...)
	add("actor", q.Actors...)
	add("type", q.Types...)
	add("phase", q.Phases...)
	if strings.TrimSpace(q.Where) != "" {
		add("where", q.Where)
	}
	return filters
}

// periodOf narrows what was asked for to the time of which the source can tell.
func periodOf(ctx context.Context, s *source.Source, q audit.Query, now time.Time, entries []time.Time) (period, error) {
	p, end := period{Since: q.Since.UTC(), Until: q.Until.UTC(), Notes: []string{}}, "now"
	// A later --now must not stretch the period over a time that nobody watched.
	if !s.Now.IsZero() && s.Now.Before(now) {
		now, end = s.Now.UTC(), "at --now"
	} else if !s.Live {
		end = "where the file does"
	}
	if q.Since.After(now) {
		return p, fmt.Errorf("--since is after %s, and nothing later is known", explain.Stamp(now))
	}
	switch {
	case s.Bundle != nil && s.Bundle.From > 1 && q.Since.Before(s.Bundle.Start):
		p.Since = s.Bundle.Start.UTC()
		p.Notes = append(p.Notes, "It starts where the bundle does, which tells nothing of the time before.")
	case q.Since.IsZero():
		start, err := logStart(ctx, s, q, now)
		if err != nil {
			return p, err
		}
		p.Since, p.Notes = start, append(p.Notes, "It starts where the log does.")
	}
	if q.Until.IsZero() {
		p.Until, p.Notes = now, append(p.Notes, "It ends "+end+".")
	} else if q.Until.After(now) {
		p.Until, p.Notes = now, append(p.Notes, fmt.Sprintf("It ends %s, and not at %s as asked.", end, explain.Stamp(q.Until)))
	}
	if p.Since.After(p.Until) {
		return p, fmt.Errorf("nothing is known of the time before %s, and the period ends at %s",
			explain.Stamp(p.Since), explain.Stamp(p.Until))
	}
	// An entry's time counts whole seconds.
	outside := slices.DeleteFunc(slices.Clone(entries), func(at time.Time) bool {
		return !at.Before(p.Since.Truncate(time.Second)) && !at.After(p.Until)
	})
	if len(outside) > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf("Entries that are dated outside it are counted too: %d.", len(outside)))
	}
	return p, nil
}

// logStart returns when the earliest log began, or now if none has.
// It asks for the gap before all others, which an answer with too many gaps would leave out.
func logStart(ctx context.Context, s *source.Source, q audit.Query, now time.Time) (time.Time, error) {
	page, err := s.Audit(ctx, audit.Query{Namespaces: q.Namespaces, Sites: q.Sites, Until: time.Unix(1, 0), Limit: 1})
	start := now
	for _, gap := range page.Unwatched {
		if !gap.Until.IsZero() && gap.Until.Before(start) {
			start = gap.Until
		}
	}
	return start.UTC(), err
}
