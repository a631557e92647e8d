package history

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/postmortem"
)

// What a report lists in Markdown. Its JSON has all.
const (
	reportChanges = 20
	reportGaps    = 10
)

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report OP | cluster/NAME",
		Short: "Write a post-mortem in Markdown",
		Long: `Write a post-mortem: what changed and who did it, the cause, the key moments, the time that each
component was degraded, down or without a leader, and the records that show it.

An op's report covers its life, and the trouble that outlasted it. A Cluster's covers its latest incident.`,
		Example: `  opslog report meta-restart > post-mortem.md
  opslog report cluster/meta --since 2026-01-31T09:00:00Z --until 2026-01-31T11:00:00Z
  opslog report cluster/meta --since 7d -o json | jq .components`,
	}
	flags, subjectOf := source.AddFlags(cmd), SubjectFlag(cmd)
	cmd.Flags().String("since", "", "begin the period at this time, or this long ago, such as 2h")
	cmd.Flags().String("until", "", "end it then; alone, for a Cluster, take the latest incident before then")
	logs := cmd.Flags().Bool("logs", false, "add the tails of logs that the engine keeps, if you may read them")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		subject, err := subjectOf(args)
		if err != nil {
			return err
		}
		if !subject.Named() {
			return errors.New("report needs an OP or cluster/NAME")
		}
		since, sinceErr := timeFlag(cmd, "since")
		until, untilErr := timeFlag(cmd, "until")
		if err := cmp.Or(sinceErr, untilErr); err != nil {
			return err
		}
		src, err := flags.Open(cmd)
		if err != nil {
			return err
		}
		report, err := source.Ask(src, nil, func(namespace string) (postmortem.Report, error) {
			return src.Report(cmd.Context(), within(namespace, subject), since, until, *logs)
		})
		if err != nil {
			return err
		}
		if src.Caveat != "" && !report.Snapshot {
			report.Notes = append(report.Notes, src.Caveat)
		}
		if flags.Output == "json" {
			return console.PrintJSON(cmd.OutOrStdout(), report)
		}
		// It is written at once, so that a full disk is an error.
		var text strings.Builder
		document{&text}.report(report, func(verb, args string) string {
			return fmt.Sprintf("%s %s -n %s %s%s", program(cmd), verb, source.ShellWord(report.Cluster.Namespace), args,
				siteFlag(report.Site)+flags.Again())
		})
		_, err = fmt.Fprint(cmd.OutOrStdout(), strings.TrimSuffix(text.String(), "\n"))
		return err
	}
	return cmd
}

func timeFlag(cmd *cobra.Command, name string) (t time.Time, err error) {
	if text := cmd.Flag(name).Value.String(); text != "" {
		if t, err = console.ParseTime(text); err != nil {
			err = fmt.Errorf("--%s: %w", name, err)
		}
	}
	return t, err
}

func (d document) report(r postmortem.Report, command func(verb, args string) string) {
	d.opening(r)
	d.causes(r)
	d.components(r)
	d.changes(r)
	d.moments(r)
	d.logs(r)
	d.records(r, command)
	if len(r.Notes) > 0 {
		d.blockf("## Limits")
	}
	var notes []string
	for _, note := range r.Notes {
		notes = append(notes, "- "+inline(note))
	}
	d.lines(notes)
}

func (d document) opening(r postmortem.Report) {
	title := "Cluster " + code(r.Cluster.String())
	if r.Op != nil {
		title = "op " + code(r.Op.Name) + " of " + title
	}
	if r.Site != "" {
		title += " at site " + code(r.Site)
	}
	d.blockf("# Post-mortem of %s", title)
	facts := []string{fmt.Sprintf("- **Period:** %s to %s (%s), %s.",
		explain.Stamp(r.Since), explain.Stamp(r.Until), explain.Duration(r.Until.Sub(r.Since)), inline(r.Period))}
	switch op := r.Op; {
	case op == nil:
	case op.Ending == nil:
		facts = append(facts, fmt.Sprintf("- **Op:** %s, still %s.", inline(string(op.Type)), inline(string(op.Phase))))
	default:
		facts = append(facts, fmt.Sprintf("- **Op:** %s, ended %s at %s%s.",
			inline(string(op.Type)), inline(string(op.Phase)), explain.Stamp(op.Ending.Time), evidence([]uint64{op.Ending.Seq})))
	}
	if r.Ongoing {
		facts = append(facts, "- **It was not over** at the end of this period.")
	}
	if len(r.Unwatched) > 0 {
		facts = append(facts, "- **Some of the period was not watched,** so the times below may be too short.")
	}
	d.lines(facts)
}

func seconds(s float64) string {
	if 0 < s && s < 0.1 {
		return "under 0.1s"
	}
	return explain.Duration(time.Duration(s * float64(time.Second)))
}

func (d document) causes(r postmortem.Report) {
	d.blockf("## Cause")
	line := func(c postmortem.Cause) string {
		return fmt.Sprintf("%s: %s for %s, from %s. %s%s",
			code(c.Object), inline(string(c.Reason)), seconds(c.Seconds), explain.Stamp(c.From), inline(c.Detail), evidence(c.Evidence))
	}
	others, failed := r.Causes, r.Op != nil && r.Op.Ending != nil && r.Op.Phase != "Succeed"
	switch {
	case len(others) > 0 && others[0].Fault:
		d.blockf("%s", line(others[0]))
		if others[0].Next != "" {
			d.blockf("What would end it: %s", inline(others[0].Next))
		}
		others = others[1:]
	case !failed:
		d.blockf("No fault was recorded.")
	}
	if failed {
		e := r.Op.Ending
		status := append([]string{cmp.Or(e.Message, e.Reason, "nothing")}, e.Failures...)
		d.blockf("The op's status says: %s", inline(strings.Join(status, "; ")))
	}
	if len(others) > 0 {
		d.blockf("Time was also spent on:")
	}
	var lines []string
	for _, c := range others {
		lines = append(lines, "- "+line(c))
	}
	d.lines(lines)
}

func (d document) components(r postmortem.Report) {
	if len(r.Components)+len(r.Unwatched) == 0 {
		return
	}
	d.blockf("## Impact")
	rows := []string{
		"| Component | Degraded | Down | Without a leader | Starting | Stopped | Not watched | At the end |",
		"|---|---|---|---|---|---|---|---|",
	}
	if r.Snapshot {
		rows = []string{"| Component | In the dump |", "|---|---|"}
	}
	for _, c := range r.Components {
		cells := []string{cell(c.Name)}
		if t := c.Seconds; t != nil {
			leaderless := seconds(t.Leaderless)
			if c.LeaderRole == "" {
				leaderless = "n/a"
			}
			cells = append(cells, seconds(t.Degraded), seconds(t.Down), leaderless,
				seconds(t.Starting), seconds(t.Stopped), seconds(t.Unwatched))
		}
		rows = append(rows, "| "+strings.Join(append(cells, cell(c.AtEnd)), " | ")+" |")
	}
	if len(r.Components) > 0 {
		d.lines(rows)
		d.blockf("A member serves if its pod is Ready, is not being deleted, and has a role where there are roles. " +
			"Degraded means that some serve, but fewer than the spec asks for. " +
			"Down means that none does, which is also time without a leader.")
	}
	var gaps []string
	for _, gap := range r.Unwatched[:min(len(r.Unwatched), reportGaps)] {
		gaps = append(gaps, fmt.Sprintf("- Not watched from %s to %s: %s.", explain.Stamp(gap.Since), explain.Stamp(gap.Until), inline(gap.Why)))
	}
	d.lines(andMore(gaps, "- ", len(r.Unwatched)-reportGaps))
}

func andMore(lines []string, bullet string, more int) []string {
	if more > 0 {
		return append(lines, fmt.Sprintf("%sand %d more, which `-o json` lists", bullet, more))
	}
	return lines
}

func (d document) changes(r postmortem.Report) {
	d.blockf("## What changed")
	var lines []string
	if t := r.Trigger; t != nil {
		lines = append(lines, "- What set it off: "+inline(t.Text)+evidence([]uint64{t.Seq}))
	}
	unverified := false
	for _, c := range r.Changes[:min(len(r.Changes), reportChanges)] {
		who := code(c.Actor)
		if who == "" {
			who = "someone unknown"
		} else if !c.Verified {
			who, unverified = who+" (unverified)", true
		}
		lines = append(lines, fmt.Sprintf("- %s %s: %s by %s%s",
			explain.Stamp(c.Time), code(c.Object), inline(c.Text), who, evidence([]uint64{c.Seq})))
		for _, field := range c.Fields[:min(len(c.Fields), storyChanges)] {
			lines = append(lines, "  - "+code(field))
		}
		lines = andMore(lines, "  - ", len(c.Fields)-storyChanges)
		for _, note := range c.Notes {
			lines = append(lines, "  - "+inline(note))
		}
	}
	if d.lines(andMore(lines, "- ", len(r.Changes)-reportChanges)); len(lines) == 0 {
		d.blockf("No op and no edit was recorded.")
	}
	if unverified {
		d.blockf("An unverified name is a field manager, which the client chooses itself. It is not a user.")
	}
}

func (d document) moments(r postmortem.Report) {
	if len(r.Moments) == 0 {
		return
	}
	d.blockf("## Key moments")
	var lines []string
	for _, m := range r.Moments {
		lines = append(lines, fmt.Sprintf("- %s %s: %s%s", explain.Stamp(m.Time), code(m.Object), inline(m.Text), evidence([]uint64{m.Seq})))
	}
	d.lines(lines)
}

func (d document) logs(r postmortem.Report) {
	if r.Logs == nil {
		return
	}
	d.blockf("## Logs")
	for _, tail := range r.Logs.Items {
		pod := code(tail.Object)
		if tail.PodGone {
			pod = "an earlier " + pod
		}
		whose := fmt.Sprintf("Container %s of %s, which ended at", code(tail.Container), pod)
		switch {
		case tail.Running:
			whose = fmt.Sprintf("Container %s of %s, which ran unready at", code(tail.Container), pod)
		case tail.Source == explain.TailManager:
			whose = fmt.Sprintf("KubeBlocks' manager about %s, until", code(tail.Object))
		}
		d.blockf("%s %s:", whose, explain.Stamp(tail.Time))
		d.fenced("text", tail.Lines)
	}
	if r.Logs.Note != "" || len(r.Logs.Items) == 0 {
		d.blockf("%s", inline(cmp.Or(r.Logs.Note, "None is kept of this period.")))
	}
}

func (d document) records(r postmortem.Report, command func(verb, args string) string) {
	if r.Last == 0 {
		return
	}
	d.blockf("## Records")
	d.blockf("The period has the Cluster's records from %d to %d. These commands show them, and the Cluster as it was at one:",
		r.First, r.Last)
	at, cluster := r.Last, source.ShellWord("cluster/"+r.Cluster.Name)
	if len(r.Causes) > 0 {
		at = cmp.Or(r.Causes[0].Seq, at)
	}
	d.fenced("sh", []string{
		command("timeline", fmt.Sprintf("%s --since %d -v", cluster, r.First)), command("replay", fmt.Sprintf("%s --at %d", cluster, at)),
	})
}
