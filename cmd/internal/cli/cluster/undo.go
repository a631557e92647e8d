package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/dryrun"
	"github.com/opslog/opslog/executor/explain"
)

type undoFlags struct {
	waitFlags
	pace
	source                   *source.Flags
	controls                 func() (map[string]string, error)
	name                     string
	plan, force, autoApprove bool
}

func undoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "undo (OP | rollout/NAME)",
		Short:   "Submit the op or the rollout that reverses another, after showing its plan",
		Example: "  opslog undo orders-verticalscaling-x7k2p --wait\n  opslog undo rollout/upgrade-x7k2p --wait",
		Args:    oneName("op or rollout"),
	}
	f := &undoFlags{source: source.AddFlags(cmd), controls: addControlFlags(cmd, record.KindOpsRequest)}
	cmd.Flags().StringVar(&f.name, "name", "", "name of the new OpsRequest or rollout (default generated)")
	cmd.Flags().BoolVar(&f.plan, "plan", false, "only show the plan")
	cmd.Flags().BoolVar(&f.force, "force", false, "skip the queue and the check of the cluster's phase")
	cmd.Flags().BoolVar(&f.autoApprove, "auto-approve", false, "do not ask for confirmation")
	f.addTo(cmd)
	f.addPaceFlags(cmd)
	cmd.Flags().Lookup("batch").Usage += " (by default as many as in the original)"
	cmd.Flags().Lookup("batch").DefValue = "0"
	addSenderFlags(cmd, defaultLifetime)
	// The other commands about a rollout name the hub so.
	cmd.Flags().AddFlag(&pflag.Flag{Name: "hub", Usage: "the same as --server", Value: cmd.Flags().Lookup("server").Value})
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) }
	return cmd
}

func (f *undoFlags) run(cmd *cobra.Command, arg string) error {
	annotations, err := f.controls()
	switch err = cmp.Or(err, f.check()); {
	case err != nil:
		return err
	case !f.plan && (f.source.From != "" || f.source.Output != ""):
		return errors.New("--from and -o go only with --plan, which submits nothing")
	case f.plan && f.wait:
		return errors.New("--wait and --plan exclude each other: a plan creates nothing to wait for")
	}
	s, err := f.source.Open(cmd)
	if err != nil {
		return err
	}
	if name, isRollout := rolloutName(arg); isRollout && name == "" {
		return errors.New("the name of the rollout is empty")
	} else if isRollout {
		return f.undoRollout(cmd, s, name, annotations)
	}
	name, asked := opName(arg), *s
	ask := func(namespace string) (dryrun.Undo, error) {
		return s.Undo(cmd.Context(), explain.Subject{Namespace: namespace, Op: name}, f.force, annotations)
	}
	u, err := source.Ask(s, nil, ask)
	if client.IsNotFound(err) && name == arg {
		if _, missing := f.findRollout(cmd, &asked, name); missing == nil {
			return f.undoRollout(cmd, &asked, name, annotations)
		}
	}
	switch err = cmp.Or(err, refuseFlags(cmd, "goes only with the undo of a rollout", append(paceFlags, "sender-key", "expires")...)); {
	case err != nil:
	case f.source.Output == "json":
		err = console.PrintJSON(cmd.OutOrStdout(), u)
	case u.Refusal == "":
		err = printPlan(cmd.OutOrStdout(), *u.Plan)
	}
	if err = cmp.Or(err, refused(u)); err != nil || f.plan {
		return err
	}

	c, err := connect(f.source.Kube())
	if err != nil {
		return err
	}
	c.namespace = u.Namespace
	cluster := &appsv1.Cluster{}
	if err := c.get(cmd.Context(), record.KindCluster, u.Plan.Cluster, cluster); err != nil {
		return err
	}
	if err := sameCluster(*u.Plan, cluster.UID); err != nil {
		return err
	}
	if !f.autoApprove {
		what := fmt.Sprintf("Undo %s on cluster %s in namespace %s", u.Op, cluster.Name, cluster.Namespace)
		if err := confirm(cmd, what, cluster.Name); err != nil {
			return err
		}
		// The Cluster may have changed while the user read.
		again, err := ask(u.Namespace)
		if err = cmp.Or(err, refused(again)); err != nil {
			return err
		}
		if !reflect.DeepEqual(again.Request, u.Request) || !reflect.DeepEqual(again.Plan.DeletedClaims, u.Plan.DeletedClaims) {
			return console.Failed(errors.New("the plan has changed meanwhile, so nothing was submitted; run undo again"))
		}
	}
	return f.submit(cmd, c, &unstructured.Unstructured{Object: u.Request})
}

func refused(u dryrun.Undo) error {
	if u.Refusal == "" {
		return nil
	}
	return console.Failed(fmt.Errorf("op %s cannot be undone: %s", u.Op, u.Refusal))
}

func (f *undoFlags) submit(cmd *cobra.Command, c *connection, op *unstructured.Unstructured) error {
	op.SetName(f.name)
	if err := c.checkControlsOf(cmd.Context(), op); err != nil {
		return err
	}
	op, err := c.create(cmd.Context(), op, false)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(cmd.OutOrStdout(), "\nOpsRequest %s created\n", op.GetName()); err != nil || !f.wait {
		return err
	}
	return f.awaitCreated(cmd, c, op)
}
