package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/kubeapi"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
)

// confirmTimeout is how long a command waits by default for engines to act on what it asked.
const confirmTimeout = 30 * time.Second

// RolloutCommand returns "rollout" with its verbs.
func RolloutCommand() *cobra.Command {
	kube := genericclioptions.NewConfigFlags(true)
	cmd := &cobra.Command{
		Use:   "rollout",
		Short: "Follow and steer one change over many clusters",
		Long:  "Follow and steer one change over many clusters. To start one, give a verb of opslog cluster -l SELECTOR.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	flags := cmd.PersistentFlags()
	kube.AddFlags(flags)
	flags.String("hub", "", "go through this hub, to every site of the rollout: "+source.ServerHelp)
	flags.Bool("all-sites", false, "go through the hub, as is done anyway if $OPSLOG_SERVER names one")
	flags.String("site", "", "go through the hub, and choose the rollout that this site has a part in")
	cmd.AddCommand(rolloutStatusCommand(kube), rolloutPauseCommand(kube), rolloutResumeCommand(kube), rolloutAbortCommand(kube))
	return cmd
}

// connectToRollouts returns every site of the hub, and those that the user named; or else the cluster of the kubeconfig.
func connectToRollouts(cmd *cobra.Command, kube *genericclioptions.ConfigFlags) (conns []*connection, sites []string, err error) {
	if !throughHub(cmd) && !environmentNamesHub(cmd, kube) {
		conns, err = connectMany(cmd, kube)
	} else if sites, err = namedSites(cmd); err == nil {
		var hub *client.Client
		if hub, err = openHub(cmd, kube); err == nil {
			conns, err = connectSites(cmd, hub, nil, namespaceAtSites(kube))
		}
	}
	if err == nil && flagText(cmd, "all-namespaces") == "true" {
		for _, c := range conns {
			c.namespace = ""
		}
	}
	return conns, sites, err
}

// environmentNamesHub reports whether $OPSLOG_SERVER is a hub. As for opslog why, a cluster on the command line outranks it.
func environmentNamesHub(cmd *cobra.Command, kube *genericclioptions.ConfigFlags) bool {
	namesCluster := slices.ContainsFunc([]string{"kubeconfig", "context", "cluster", "server"}, cmd.Flags().Changed)
	if namesCluster || os.Getenv("OPSLOG_SERVER") == "" {
		return false
	}
	server, err := source.Hub(cmd, "", kube, link.Timeout)
	if err != nil {
		return false
	}
	sites, err := server.Sites(cmd.Context())
	return err == nil && sites.Hub
}

func openSpan(cmd *cobra.Command, kube *genericclioptions.ConfigFlags, arg string) (*span, error) {
	name, _ := rolloutName(arg)
	if name == "" {
		return nil, errors.New("the name of the rollout is empty")
	}
	conns, sites, err := connectToRollouts(cmd, kube)
	if err != nil {
		return nil, err
	}
	s, err := findSpan(cmd.Context(), conns, name, sites)
	if err == nil {
		s.noteOtherSites(cmd)
	}
	return s, err
}

func (s *span) noteOtherSites(cmd *cobra.Command) {
	if l := s.present()[0]; l.conn.site == nil && len(l.rollout.Spec.Sites) > 1 {
		notef(cmd, "The rollout spans the sites %s, and this reaches only one. Give --hub to reach them all.", listOrNone(l.rollout.Spec.Sites))
	}
}

// A rolloutSteering is one command at work on one rollout, at all of its sites.
type rolloutSteering struct {
	*span
	cmd     *cobra.Command
	timeout time.Duration
}

func steerRollout(
	cmd *cobra.Command, kube *genericclioptions.ConfigFlags, lifetime time.Duration, run func(*rolloutSteering) error,
) *cobra.Command {
	s := &rolloutSteering{cmd: cmd}
	cmd.Flags().DurationVar(&s.timeout, "timeout", confirmTimeout, "how long to wait for the engines to confirm; 0 does not wait")
	addSenderFlags(cmd, lifetime)
	cmd.Args = oneName("rollout")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if s.span, err = openSpan(cmd, kube, args[0]); err != nil {
			return err
		}
		if len(s.unfinished()) == 0 {
			return fmt.Errorf("rollout %s is already %s", s.name, s.status().Phase)
		}
		if err := run(s); err != nil {
			return err
		}
		if s.timeout <= 0 {
			console.Linef(cmd.OutOrStdout(), "The request is on its way to rollout %s, and no engine has confirmed it yet.", s.name)
			return nil
		}
		status := s.status()
		console.Linef(cmd.OutOrStdout(), "%s", explain.Join(": ", fmt.Sprintf("OpsRollout %s (%s)", s.name,
			stateOfRollout(status.Phase, status.Counts)), status.Message))
		return nil
	}
	return cmd
}

func (s *span) unfinished() []*leg {
	return slices.DeleteFunc(s.present(), func(l *leg) bool { return l.phase().Final() })
}

// steer gives each unfinished leg its command, and waits until it shows there. A site that is away or refuses holds up no other.
func (s *rolloutSteering) steer(commandFor func(*leg) link.Command, shows func(*leg) bool) error {
	ctx := s.cmd.Context()
	var troubles []error
	var parcels []*parcel
	for _, l := range s.legs {
		if l.conn == nil {
			troubles = append(troubles, fmt.Errorf("site %s was not reached, since the hub does not follow it", l.site))
		}
	}
	for _, l := range s.unfinished() {
		p, err := l.ask(ctx, commandFor(l))
		if err != nil {
			troubles = append(troubles, err)
		} else if p != nil && l.conn.site.State != explain.SiteConnected {
			troubles = append(troubles, p.unknown("site "+l.site+" is away, and the hub keeps the command"))
		} else if p != nil {
			parcels = append(parcels, p)
		}
	}
	if nothingSent := len(parcels) == 0 && len(troubles) > 0; nothingSent || s.timeout <= 0 {
		return errors.Join(troubles...)
	}
	troubles = append(troubles, awaitAll(ctx, s.timeout, parcels))
	if err := errors.Join(troubles...); err != nil {
		return console.Failed(err)
	}
	confirmed := func(l *leg) bool { return l.rollout == nil || l.phase().Final() || shows(l) }
	if err := s.until(ctx, s.timeout, confirmed); err != nil {
		return console.Failed(fmt.Errorf("the request is on rollout %s, and no engine has confirmed it: %w", s.name, err))
	}
	return nil
}

func awaitAll(ctx context.Context, timeout time.Duration, parcels []*parcel) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var waiting sync.WaitGroup
	troubles := make([]error, len(parcels))
	for i, p := range parcels {
		waiting.Go(func() { _, troubles[i] = p.await(ctx) })
	}
	waiting.Wait()
	return errors.Join(troubles...)
}

// ask writes what a command asks for to Kubernetes, or else leaves the command with the hub.
func (l *leg) ask(ctx context.Context, command link.Command) (*parcel, error) {
	if site := l.conn.site; site != nil {
		if err := site.prepare(); err != nil {
			return nil, err
		}
		return site.postAbout(ctx, l.rollout, command)
	}
	return nil, l.conn.writeAnnotations(ctx, record.KindOpsRollout, l.rollout, command.Annotations(l.rollout.Annotations))
}

// writeAnnotations patches the very object that was read. An empty value removes the annotation.
func (c *connection) writeAnnotations(ctx context.Context, kind record.Kind, read metav1.Object, annotations map[string]string) error {
	values := object{}
	for key, value := range annotations {
		if values[key] = value; value == "" {
			values[key] = nil
		}
	}
	target := kubeapi.Object(kind)
	target.SetNamespace(read.GetNamespace())
	target.SetName(read.GetName())
	return c.explain(kind, c.api.Patch(ctx, target, mergePatch(object{"metadata": object{"uid": read.GetUID(), "annotations": values}})))
}

// until reads the span again until something holds of every leg.
func (s *span) until(ctx context.Context, timeout time.Duration, holds func(*leg) bool) error {
	var trouble error
	err := wait.PollUntilContextTimeout(ctx, hubPoll, timeout, true, func(ctx context.Context) (bool, error) {
		if err := s.refresh(ctx); err != nil {
			trouble = err
			return false, nil
		}
		i := slices.IndexFunc(s.legs, func(l *leg) bool { return !holds(l) })
		if i >= 0 {
			status := s.legs[i].status()
			trouble = errors.New(explain.Join(": ", status.Site, status.state(), status.Message))
		}
		return i < 0, nil
	})
	if err != nil {
		return cmp.Or(trouble, err)
	}
	return nil
}

// A pause and an abort live long by default: they only stop things, and a site that is away should get them before its release.

func rolloutPauseCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{Use: "pause ROLLOUT", Short: "Let the ops under way finish, and make no other",
		Example: "  opslog rollout pause upgrade-x7k2p"}
	return steerRollout(cmd, kube, link.MaxLifetime, func(s *rolloutSteering) error {
		err := s.steer(func(*leg) link.Command { return link.Command{Verb: record.CommandPause} }, func(l *leg) bool {
			idle := l.phase() == opslogv1.RolloutPaused || l.phase() == opslogv1.RolloutStopped || l.awaitsRelease()
			return idle && record.Paused(l.rollout.Annotations)
		})
		if err == nil && s.timeout > 0 && len(s.unfinished()) == 0 {
			return console.Failed(fmt.Errorf("rollout %s ended %s before it could be paused", s.name, s.status().Phase))
		}
		return err
	})
}

func rolloutResumeCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	var autoApprove bool
	cmd := &cobra.Command{
		Use:   "resume ROLLOUT",
		Short: "Let a rollout go on that is paused, or has stopped at a cluster",
		Long: `Let a rollout go on. If it has stopped at some clusters, this asks whether to go past them.
Through a hub, it also gives each site that waits for its turn a new release, if it needs one.`,
		Example: "  opslog rollout resume upgrade-x7k2p",
	}
	cmd.Flags().BoolVar(&autoApprove, "auto-approve", false, "do not ask before going past a cluster that has stopped the rollout")
	return steerRollout(cmd, kube, defaultLifetime, func(s *rolloutSteering) error { return s.resume(autoApprove) })
}

func (s *rolloutSteering) resume(autoApprove bool) error {
	// Later sites may still wait, for a turn that will never come.
	if phase := s.status().Phase; phase.Final() {
		return fmt.Errorf("rollout %s is already %s", s.name, phase)
	}
	past := map[*leg][]string{}
	var stoppedAt []string
	for _, l := range s.unfinished() {
		if past[l] = l.rollout.Status.StoppedAt; len(past[l]) > 0 {
			notef(s.cmd, "It has stopped%s: %s", l.conn.atSite(), l.message())
			stoppedAt = append(stoppedAt, past[l]...)
		}
	}
	if len(stoppedAt) > 0 && !autoApprove {
		if err := confirm(s.cmd, "Go on to other Clusters in spite of "+listOrNone(stoppedAt), s.name); err != nil {
			return err
		}
	}
	if err := s.renewReleases(); err != nil {
		return err
	}
	err := s.steer(func(l *leg) link.Command { return link.Command{Verb: record.CommandResume, Past: past[l]} }, func(l *leg) bool {
		stillStopped := slices.ContainsFunc(l.rollout.Status.StoppedAt, func(target string) bool { return slices.Contains(past[l], target) })
		return l.phase() != opslogv1.RolloutPaused && !stillStopped && !record.Paused(l.rollout.Annotations)
	})
	// An op that is stuck cannot be gone past.
	if err == nil && s.timeout > 0 {
		return s.status().verdict()
	}
	return err
}

// renewReleases gives a release to each site that waits and has none, or one that is past half of its life.
func (s *rolloutSteering) renewReleases() error {
	for _, l := range s.unfinished() {
		held := l.heldRelease()
		if fresh := held != nil && time.Until(held.Expires) > link.MaxReleaseLifetime/2; fresh || !l.awaitsRelease() || l.conn.site == nil {
			continue
		}
		if err := l.conn.site.prepare(); err != nil {
			return err
		}
		if err := l.conn.site.giveRelease(s.cmd.Context(), l.rollout); err != nil {
			return err
		}
		notef(s.cmd, "The hub has a new release for site %s.", l.site)
	}
	return nil
}

func rolloutAbortCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	var reason string
	cmd := &cobra.Command{Use: "abort ROLLOUT", Short: "End a rollout for good; what it has changed stays",
		Example: `  opslog rollout abort upgrade-x7k2p --reason "INC-212: the new version leaks memory"`}
	cmd.Flags().StringVar(&reason, "reason", "no reason was given", "why; it goes in the audit trail")
	return steerRollout(cmd, kube, link.MaxLifetime, func(s *rolloutSteering) error { return s.abort(reason) })
}

func (s *rolloutSteering) abort(reason string) error {
	if reason = strings.TrimSpace(reason); reason == "" || strings.EqualFold(reason, "false") {
		return errors.New("--reason is empty, or says nothing")
	}
	abort := link.Command{Verb: record.CommandAbort, Reason: reason}
	return s.steer(func(*leg) link.Command { return abort }, func(*leg) bool { return false })
}
