package cluster

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/opslog/opslog/executor/dryrun"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/explain/printable"
)

func printPlan(w io.Writer, p dryrun.Plan) error {
	var b strings.Builder
	line := func(format string, args ...any) { fmt.Fprintln(&b, printable.Line(fmt.Sprintf(format, args...))) }
	section := func(title string, lines ...string) {
		if len(lines) > 0 {
			line("")
			line("%s", title)
		}
		for _, text := range lines {
			line("  %s", text)
		}
	}
	line("Plan for %s of Cluster %s/%s. Nothing was changed.", p.Type, p.Namespace, p.Cluster)
	section("Queues behind", p.Behind...)
	section("Aborts", p.Aborts...)
	section("Spec", texts(p.Changes, explain.Change.String)...)
	section("Steps", stepLines(p.Steps)...)
	section("Members serving", texts(p.Members, func(m dryrun.Members) string {
		return fmt.Sprintf("%s: %d at first, at least %d throughout, %d at the end", m.Component, m.Before, m.Least, m.After)
	})...)
	section("Claims deleted, with their data", p.DeletedClaims...)
	if p.Failure == "" {
		section("Duration", estimateText(p))
	}
	section("Warnings", texts(p.Warnings, func(w dryrun.Warning) string { return w.Text })...)
	if p.GitOps != nil {
		patch, err := yaml.Marshal(p.GitOps.Patch)
		if err != nil {
			return err
		}
		section(fmt.Sprintf("Patch of Cluster %s to commit for %s", p.Cluster, p.GitOps.Tool), strings.Split(strings.TrimSpace(string(patch)), "\n")...)
	}
	if p.Forecast && len(p.Steps) > 1 {
		line("")
		line("The steps after the edit are those that opslog would take. KubeBlocks, where it makes the pods, may order them otherwise or update a pod in place.")
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func texts[T any](items []T, text func(T) string) (all []string) {
	for _, item := range items {
		all = append(all, text(item))
	}
	return all
}

func stepLines(steps []dryrun.Step) (lines []string) {
	width, digits := 0, len(strconv.Itoa(len(steps)))
	for _, s := range steps {
		width = max(width, len(s.Verb)+1+len(s.Object))
	}
	for i, s := range steps {
		for _, hold := range s.After {
			lines = append(lines, fmt.Sprintf("%*s  (waits for %s)", digits, "", hold.Detail))
		}
		up, why := "", s.Why
		if s.Up != nil {
			up = fmt.Sprintf("%d up", *s.Up)
		}
		if s.Leadership != "" {
			why = "leadership " + s.Leadership
			if !strings.HasPrefix(s.Leadership, "moves") {
				why = s.Why + "; " + why
			}
		}
		lines = append(lines, fmt.Sprintf("%*d  %-*s  %6s  %s", digits, i+1, width, s.Verb+" "+s.Object, up, why))
	}
	return lines
}

func estimateText(p dryrun.Plan) string {
	e := p.Estimate
	if e == nil {
		return fmt.Sprintf("unknown: the log has no %s that succeeded on this Cluster", p.Type)
	}
	words := func(seconds float64) string { return explain.Duration(time.Duration(seconds * float64(time.Second))) }
	text := fmt.Sprintf("about %s, going by %s here", words(e.Seconds), explain.Count(e.Ops, "earlier "+string(p.Type)+" op"))
	if e.Ops > 1 {
		text += fmt.Sprintf(" (%s to %s)", words(e.Least), words(e.Most))
	}
	if e.Held > 0 {
		text += fmt.Sprintf(", and %s in soaks and closed windows", words(e.Held))
	}
	return text
}
