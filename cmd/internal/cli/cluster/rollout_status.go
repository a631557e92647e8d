package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/explain/printable"
	"github.com/opslog/opslog/executor/plan/opsrollout"
)

const rolloutPoll = 500 * time.Millisecond

// phaseAbsent is that of a site at which the rollout is not found.
const phaseAbsent opslogv1.RolloutPhase = "Absent"

// rolloutStatus is the JSON of opslog rollout status.
type rolloutStatus struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	ID        string    `json:"id,omitempty"`
	Type      string    `json:"type"`
	Created   time.Time `json:"created,omitzero"`
	// Phase and Message are those of the site whose turn it is. Counts are of all sites.
	Phase   opslogv1.RolloutPhase `json:"phase"`
	Message string                `json:"message,omitempty"`
	Counts  opslogv1.Counts       `json:"counts"`
	Sites   []siteStatus          `json:"sites"`
}

type siteStatus struct {
	// Site is empty without a hub. Stale says why the hub's copy may be behind.
	Site      string                `json:"site,omitempty"`
	Stale     string                `json:"stale,omitempty"`
	Phase     opslogv1.RolloutPhase `json:"phase"`
	Message   string                `json:"message,omitempty"`
	Counts    opslogv1.Counts       `json:"counts"`
	StoppedAt []string              `json:"stoppedAt,omitempty"`
	// ReleaseExpires is set while the hub holds the site's release, and ReleaseMissing if it should and does not.
	ReleaseExpires time.Time         `json:"releaseExpires,omitzero"`
	ReleaseMissing bool              `json:"releaseMissing,omitempty"`
	Targets        []opslogv1.Target `json:"targets"`
}

func (l *leg) status() siteStatus {
	status := siteStatus{Site: l.site, Phase: phaseAbsent, Targets: []opslogv1.Target{}}
	if l.conn != nil && l.conn.site != nil && l.conn.site.State != explain.SiteConnected {
		status.Stale = string(l.conn.site.State)
	}
	switch {
	case l.conn == nil:
		status.Message = "the hub does not follow the site"
		return status
	case l.rollout == nil:
		status.Message = "the rollout was deleted, or has not arrived"
		return status
	}
	own := l.rollout.Status
	status.Phase, status.Message, status.Counts, status.StoppedAt = l.phase(), l.message(), own.Counts, own.StoppedAt
	status.Targets = append(status.Targets, own.Targets...)
	if held := l.heldRelease(); held != nil {
		status.ReleaseExpires = held.Expires
	}
	if status.ReleaseMissing = l.lacksRelease(); status.ReleaseMissing {
		status.Message = fmt.Sprintf("it will not start: its release has expired, was refused or is lost; "+
			"give it again with opslog rollout resume %s -n %s%s", l.rollout.Name, l.rollout.Namespace, l.conn.hubFlag())
	}
	return status
}

func (s *span) status() rolloutStatus {
	status := rolloutStatus{Namespace: s.namespace, Name: s.name, ID: s.id, Type: s.opType()}
	for _, l := range s.legs {
		site := l.status()
		status.Sites = append(status.Sites, site)
		all, c := &status.Counts, site.Counts
		all.Total, all.Pending, all.Running = all.Total+c.Total, all.Pending+c.Pending, all.Running+c.Running
		all.Succeeded, all.Failed, all.Skipped = all.Succeeded+c.Succeeded, all.Failed+c.Failed, all.Skipped+c.Skipped
		if l.rollout != nil {
			status.Created = l.rollout.CreationTimestamp.Time
		}
	}
	current := status.Sites[s.turn()]
	status.Phase, status.Message = current.Phase, current.Message
	for i := s.turn() + 1; i < len(s.legs) && current.Phase.Final(); i++ {
		if later := &status.Sites[i]; s.legs[i].awaitsRelease() {
			later.Message, later.ReleaseMissing = "it will not start, since the rollout has ended at site "+current.Site, false
		}
	}
	switch {
	case current.ReleaseMissing && current.Phase == opslogv1.RolloutPending:
		status.Phase = opslogv1.RolloutStopped
	case current.Phase == opslogv1.RolloutPending && s.turn() > 0:
		status.Phase = opslogv1.RolloutRunning
	}
	if status.Phase == opslogv1.RolloutSucceed && len(s.legs) > 1 {
		status.Message = ""
	} else if current.Site != "" && current.Message != "" {
		status.Message = "at site " + current.Site + ": " + current.Message
	}
	return status
}

// turn returns the index of the first leg that has not succeeded, or of the last. One that was deleted after its turn is passed over.
func (s *span) turn() int {
	released := func(l *leg) bool { return l.rollout != nil && l.rollout.Annotations[opslogv1.AnnotationReleased] != "" }
	for i, l := range s.legs {
		if l.rollout == nil && !slices.ContainsFunc(s.legs[i+1:], released) || l.rollout != nil && l.phase() != opslogv1.RolloutSucceed {
			return i
		}
	}
	return len(s.legs) - 1
}

func stateOfRollout(phase opslogv1.RolloutPhase, c opslogv1.Counts) string {
	if c.Failed > 0 {
		return fmt.Sprintf("%s %s, %d failed", phase, opsrollout.Progress(c), c.Failed)
	}
	return string(phase) + " " + opsrollout.Progress(c)
}

// halted reports whether nothing more happens without a person. One who has paused it knows.
func (r rolloutStatus) halted() bool {
	return r.Phase.Final() || r.Phase == opslogv1.RolloutStopped || r.Phase == phaseAbsent
}

// verdict fails for a rollout that has halted short of success.
func (r rolloutStatus) verdict() error {
	if !r.halted() || r.Phase == opslogv1.RolloutSucceed {
		return nil
	}
	return console.Failed(errors.New(printable.Line(r.headline())))
}

func (r rolloutStatus) headline() string {
	return explain.Join(": ", fmt.Sprintf("rollout %s is %s", r.Name, stateOfRollout(r.Phase, r.Counts)), r.Message)
}

func (r rolloutStatus) print(w io.Writer) error {
	console.Linef(w, "Rollout %s/%s (%s): %s", r.Namespace, r.Name, r.Type, stateOfRollout(r.Phase, r.Counts))
	for _, site := range r.Sites {
		if site.Site != "" {
			console.Linef(w, "")
			console.Linef(w, "Site %s: %s", site.Site, site.state())
		}
		if site.Message != "" {
			console.Linef(w, "%s", site.Message)
		}
		if !site.ReleaseExpires.IsZero() {
			console.Linef(w, "The hub holds its release until %s.", site.ReleaseExpires.Format(time.RFC3339))
		}
		if len(site.Targets) == 0 {
			continue
		}
		table := console.NewTable(w, "BATCH", "CLUSTER", "STATUS", "OP", "MESSAGE")
		for _, t := range site.Targets {
			op := t.OpName
			if !hasOp(t) {
				op = "-"
			}
			table.Row(batchName(t.Batch), t.Key(), string(t.Phase), op, t.Message)
		}
		if err := table.Flush(); err != nil {
			return err
		}
	}
	return nil
}

func hasOp(t opslogv1.Target) bool {
	return t.Phase != opslogv1.TargetPending && t.Phase != opslogv1.TargetSkipped
}

func (s siteStatus) state() string {
	if s.Stale != "" {
		return fmt.Sprintf("%s, as last heard (%s)", stateOfRollout(s.Phase, s.Counts), s.Stale)
	}
	return stateOfRollout(s.Phase, s.Counts)
}

func rolloutStatusCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	var output string
	var watch bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "status [ROLLOUT]",
		Short: "Follow a rollout until it ends or stops, or list the rollouts",
		Example: `  opslog rollout status
  opslog rollout status upgrade-x7k2p
  opslog rollout status upgrade-x7k2p --all-sites -o json`,
		Args: cobra.MaximumNArgs(1),
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "json, which prints once unless --watch is given")
	cmd.Flags().BoolVarP(&watch, "watch", "w", true, "follow the rollout; --watch=false shows it as it is now")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "stop following after this long, such as 10m; the rollout carries on (default never)")
	cmd.Flags().BoolP("all-namespaces", "A", false, "look in every namespace")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case output != "" && output != "json":
			return fmt.Errorf("-o takes json, not %q", output)
		case timeout < 0:
			return errors.New("--timeout must not be negative")
		case len(args) == 0:
			return listRollouts(cmd, kube, output == "json")
		}
		s, err := openSpan(cmd, kube, args[0])
		if err != nil {
			return err
		}
		if follows := watch && (output == "" || cmd.Flags().Changed("watch")); follows && !s.status().halted() {
			err = s.follow(cmd, timeout)
		}
		status := s.status()
		if output == "json" {
			return cmp.Or(console.PrintJSON(cmd.OutOrStdout(), status), err, status.verdict())
		}
		return cmp.Or(status.print(cmd.OutOrStdout()), err, status.verdict())
	}
	return cmd
}

func listRollouts(cmd *cobra.Command, kube *genericclioptions.ConfigFlags, asJSON bool) error {
	conns, sites, err := connectToRollouts(cmd, kube)
	if err != nil {
		return err
	}
	spans, err := readSpans(cmd.Context(), conns, "")
	if err != nil {
		return err
	}
	items := []rolloutStatus{}
	for _, s := range spansAt(spans, sites) {
		items = append(items, s.status())
	}
	slices.SortStableFunc(items, func(a, b rolloutStatus) int { return a.Created.Compare(b.Created) })
	if asJSON {
		return console.PrintJSON(cmd.OutOrStdout(), object{"items": items})
	}
	if len(items) == 0 {
		notef(cmd, "No rollouts were found.")
		return nil
	}
	table := console.NewTable(cmd.OutOrStdout(), "NAMESPACE", "NAME", "TYPE", "STATUS", "PROGRESS", "FAILED", "AGE", "SITES")
	for _, r := range items {
		sites := listOrNone(texts(r.Sites, func(s siteStatus) string { return cmp.Or(s.Site, "-") }))
		age := duration.HumanDuration(time.Since(r.Created))
		table.Row(r.Namespace, r.Name, r.Type, string(r.Phase), opsrollout.Progress(r.Counts), fmt.Sprint(r.Counts.Failed), age, sites)
	}
	return table.Flush()
}

// follow prints each change until the rollout halts. It outlasts an API server or a hub that goes away, since the rollout does too.
func (s *span) follow(cmd *cobra.Command, timeout time.Duration) error {
	ctx := cmd.Context()
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	shown := map[string]string{}
	say := func(about, line string) {
		if shown[about] != line && line != "" {
			notef(cmd, "%s  %s", time.Now().Format(time.TimeOnly), line)
		}
		shown[about] = line
	}
	// The targets that have ended by now are in the counts.
	for _, site := range s.status().Sites {
		for _, t := range site.Targets {
			if t.Phase.Final() {
				shown[site.Site+"/"+t.Key()] = site.lineOf(t)
			}
		}
	}
	err := wait.PollUntilContextCancel(ctx, rolloutPoll, true, func(ctx context.Context) (bool, error) {
		switch err := s.refresh(ctx); {
		case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err), client.IsForbidden(err):
			return false, err
		case ctx.Err() != nil:
			return false, ctx.Err()
		case err != nil:
			say("trouble", "trying again: "+err.Error())
			return false, nil
		}
		say("trouble", "")
		s.report(say)
		return s.status().halted(), nil
	})
	switch {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		err = errors.New("timed out")
	case ctx.Err() != nil:
		err = errors.New("interrupted")
	}
	return console.Failed(fmt.Errorf("%w, but the rollout carries on; last seen: %s", err, printable.Line(s.status().headline())))
}

// report gives a line for each site, and for each target that has had its turn.
func (s *span) report(say func(about, line string)) {
	for _, site := range s.status().Sites {
		for _, t := range site.Targets {
			if t.Phase != opslogv1.TargetPending {
				say(site.Site+"/"+t.Key(), site.lineOf(t))
			}
		}
		say("site "+site.Site, explain.Join("  ", site.Site, s.name, explain.Join(": ", site.state(), site.Message)))
	}
}

func (s siteStatus) lineOf(t opslogv1.Target) string {
	return explain.Join("  ", s.Site, t.Key(), batchName(t.Batch), explain.Join(": ", string(t.Phase), t.Message))
}

// span returns the rollout as it was created.
func (r *rollout) span(created []*unstructured.Unstructured) *span {
	s := &span{namespace: r.namespace, name: r.name}
	for i, p := range r.busy() {
		s.legs = append(s.legs, &leg{site: p.conn.siteName(), conn: p.conn, rollout: typedRollout(created[i])})
		s.id = s.legs[i].rollout.Spec.ID
	}
	return s
}

// await follows a rollout that was just created, and fails unless it succeeds.
func (r *rollout) await(created []*unstructured.Unstructured, timeout time.Duration) error {
	s := r.span(created)
	if err := s.follow(r.cmd, timeout); err != nil {
		return err
	}
	return s.status().verdict()
}
