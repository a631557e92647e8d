package history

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
	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/executor/explain"
)

const (
	// clusterTail is how many of a Cluster's latest records are told without --since.
	clusterTail  = 300
	pollInterval = 300 * time.Millisecond
	// storyChanges bounds the fields listed under one line of a story.
	storyChanges = 8
	// storyWaits bounds the table of waits.
	storyWaits = 6
	briefWait  = 500 * time.Millisecond
)

func timelineCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "timeline OP | cluster/NAME | rollout/NAME",
		Short: "Tell what happened during an op, or to a Cluster",
		Long: `Tell what was asked, decided, done and seen, with the time spent in each wait. Times are UTC.
The numbers are records of the log: "opslog replay --at N" shows the Cluster as it was at one.

With --follow, an op's timeline ends when the op does, with exit status 1 unless it succeeded,
and -o json prints one entry a line.`,
		Example: `  opslog timeline meta-restart
  opslog timeline meta-restart --follow
  opslog timeline cluster/meta --since 2026-01-31T09:00:00Z -v
  opslog timeline --from watch.json`,
	}
	flags, subjectOf := source.AddFlags(cmd), SubjectFlag(cmd)
	var t timelineRun
	cmd.Flags().BoolVarP(&t.window.Verbose, "verbose", "v", false, "show every record, and every changed field")
	cmd.Flags().BoolVarP(&t.follow, "follow", "f", false, "keep printing as things happen")
	since := cmd.Flags().String("since", "",
		fmt.Sprintf("start at this record or time (default: an op's first record, a Cluster's last %d)", clusterTail))
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if t.subject, err = subjectOf(args); err != nil {
			return err
		}
		if t.subject == (explain.Subject{}) && flags.From == "" {
			return errors.New("timeline needs an OP or cluster/NAME; `opslog why` lists the unfinished ops")
		}
		if *since != "" {
			if t.window.Since, err = explain.ParsePoint(*since); err != nil {
				return fmt.Errorf("--since: %w", err)
			}
		} else if t.subject.Op == "" && flags.From == "" {
			t.window.Tail = clusterTail
		}
		if t.src, err = flags.Open(cmd); err != nil {
			return err
		}
		t.printer, t.json, t.follow = newPrinter(cmd.OutOrStdout()), flags.Output == "json", t.follow && t.src.Live
		return t.run(cmd.Context())
	}
	return cmd
}

// A timelineRun is one run of timeline.
type timelineRun struct {
	printer
	src          *source.Source
	subject      explain.Subject
	window       explain.Window
	follow, json bool

	story explain.Timeline
	// start, day and width lay out the lines printed so far.
	start time.Time
	day   string
	width int
}

func (t *timelineRun) run(ctx context.Context) error {
	page, err := source.Ask(t.src, nil, func(namespace string) (explain.Timeline, error) {
		return t.src.Timeline(ctx, within(namespace, t.subject), t.window)
	})
	if err != nil {
		return err
	}
	t.subject.Namespace, t.subject.Cluster = page.Cluster.Namespace, page.Cluster.Name
	if !t.json {
		t.heading(page)
	}
	// A story is printed at the end, when its repeats have been counted.
	verboseText := t.window.Verbose && !t.json
	streaming := t.follow || verboseText
	for {
		if fresh := t.story.Add(page); streaming {
			if err := t.entries(fresh); err != nil {
				return err
			}
			t.story.Entries = t.story.Entries[max(len(t.story.Entries)-100, 0):]
		}
		ended := page.Op != nil && page.Op.Ending != nil
		if !page.More && (!t.follow || ended) {
			break
		}
		if page, err = t.next(ctx, page); t.follow && ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
	}
	switch {
	case t.json && !streaming:
		return console.PrintJSON(t.w, t.story)
	case !streaming:
		err = t.entries(t.story.Entries)
	}
	if !t.json {
		t.waits()
		ages := ""
		if slices.ContainsFunc(t.story.Waits, func(s explain.Span) bool { return s.Ongoing }) {
			ages = clockNote(t.story.Clock)
		}
		notes := []string{t.src.Caveat, ages}
		if site := t.story.Site; site != nil {
			notes = append(notes, siteNotes([]explain.Site{*site}, t.story.Now)...)
		}
		t.footnotes(notes...)
	}
	if op := t.story.Op; t.follow && op.Phase != "Succeed" {
		return console.Failed(fmt.Errorf("op %s ended %s", op.Name, op.Phase))
	}
	return err
}

// next returns the page after last. When following, it outwaits a restart of the engine.
func (t *timelineRun) next(ctx context.Context, last explain.Timeline) (explain.Timeline, error) {
	t.window.Since, t.window.Tail = explain.Point{Seq: last.Through + 1}, 0
	for lost := false; ; lost = true {
		if !last.More || lost {
			select {
			case <-ctx.Done():
				return last, ctx.Err()
			case <-time.After(pollInterval):
			}
		}
		page, err := t.src.Timeline(ctx, t.subject, t.window)
		if err == nil && page.Op != nil && page.Op.UID != last.Op.UID {
			err = fmt.Errorf("op %s was deleted, and another has taken its name", page.Op.Name)
		}
		if !t.follow || !client.IsUnavailable(err) {
			return page, err
		}
		if !lost {
			t.src.Notef("The engine does not answer; waiting for it.")
		}
	}
}

func (t *timelineRun) heading(page explain.Timeline) {
	if page.Op != nil {
		t.hang(bold, "", headline(*page.Op, page.Now))
	} else if ref, is := page.Cluster.OpsRollout(); is {
		t.linef("OpsRollout %s/%s", ref.Namespace, ref.Name)
	} else {
		t.linef("Cluster %s", page.Cluster)
	}
	if page.Earlier {
		t.linef("There are earlier records; --since 1 shows them all.")
	}
}

func (t *timelineRun) entries(entries []explain.Entry) error {
	for _, e := range entries {
		t.width = max(t.width, min(len(shortName(e.Object)), 48))
	}
	for _, e := range entries {
		if !t.json {
			t.entry(e)
		} else if err := console.PrintJSONLine(t.w, e); err != nil {
			return err
		}
	}
	return nil
}

var shortKinds = strings.NewReplacer("PersistentVolumeClaim/", "PVC/", "OpsRequest/", "Op/")

func shortName(object string) string { return shortKinds.Replace(object) }

// marks tell apart, without colour, what opslog did and what went wrong.
var marks = map[string]string{explain.EntryStep: ">", explain.EntryFailure: "!", explain.EntryWarning: "!", explain.EntryWait: "!"}

func (t *timelineRun) entry(e explain.Entry) {
	at := e.Time.UTC()
	if day := at.Format(time.DateOnly); day != t.day {
		t.blank()
		t.linef("%s UTC", day)
		t.day, t.start = day, cmp.Or(t.start, at)
	}
	when := at.Format(time.TimeOnly)
	if t.subject.Op != "" {
		when += fmt.Sprintf(" %7s", "+"+explain.Duration(at.Sub(t.start)))
	}
	text := e.Text
	if e.Repeats > 0 {
		text += fmt.Sprintf(" (seen %d times in %s)", e.Repeats+1, explain.Duration(e.Until.Sub(e.Time)))
	}
	lead := fmt.Sprintf("%s %6s ", when, fmt.Sprintf("#%d", e.Seq))
	stress := plain
	if marks[e.Kind] == "!" {
		stress = warn
	}
	t.hang(stress, fmt.Sprintf("%s%1s %-*s  ", lead, marks[e.Kind], t.width, shortName(e.Object)), text)
	for i, change := range e.Changes {
		if i == storyChanges && !t.window.Verbose {
			t.linef("%*s    and %d more; -v shows them", len(lead), "", len(e.Changes)-i)
			break
		}
		t.linef("%*s    %s", len(lead), "", change)
	}
}

// waits prints the time spent in each wait, longest first.
func (t *timelineRun) waits() {
	type total struct {
		what    string
		spent   time.Duration
		ongoing bool
	}
	var totals []*total
	byName := map[string]*total{}
	for _, s := range t.story.Waits {
		what := fmt.Sprintf("%-16s %s", s.Reason, shortName(s.Object))
		if byName[what] == nil {
			byName[what] = &total{what: what}
			totals = append(totals, byName[what])
		}
		byName[what].spent += max(s.Until.Sub(s.From), 0)
		byName[what].ongoing = byName[what].ongoing || s.Ongoing
	}
	if len(totals) == 0 {
		return
	}
	slices.SortStableFunc(totals, func(a, b *total) int { return cmp.Compare(b.spent, a.spent) })
	t.blank()
	t.linef("Time in each wait")
	var rest time.Duration
	others := 0
	for i, w := range totals {
		switch {
		case w.ongoing:
			t.linef("%8s  %s (still waiting)", explain.Duration(w.spent), w.what)
		case t.window.Verbose, i < storyWaits && w.spent >= briefWait:
			t.linef("%8s  %s", explain.Duration(w.spent), w.what)
		default:
			rest, others = rest+w.spent, others+1
		}
	}
	if others > 0 && rest > 0 {
		t.linef("%8s  in %s", explain.Duration(rest), explain.Count(others, "shorter wait"))
	}
}
