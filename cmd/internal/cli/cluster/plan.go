package cluster

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/cmd/internal/cli/term"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/dryrun"
	"github.com/opslog/opslog/executor/explain"
)

func planCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "plan (-f FILE | OP)",
		Short: "Show what an op would do, and change nothing",
		Example: `  opslog plan -f op.yaml
  opslog plan -f op.yaml --from dump.yaml
  opslog plan orders-upgrade-x7k2p   # what is left of an op, as before approving it`,
		Args: cobra.MaximumNArgs(1),
	}
	cmd.Flags().StringVarP(&file, "filename", "f", "", "a file with one OpsRequest, or - for standard input")
	flags := source.AddFlags(cmd)
	flags.OrCluster(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var op *unstructured.Unstructured
		switch {
		case (file == "") == (len(args) == 0):
			return errors.New("plan takes either -f FILE or the name of an op")
		case file == "-" && flags.From == "-":
			return errors.New("only one of -f and --from can be standard input")
		case file != "":
			if op, err = readOp(cmd, file); err != nil {
				return fmt.Errorf("%s: %w", file, err)
			}
		}
		s, err := flags.Open(cmd)
		if err != nil {
			return err
		}
		p, err := source.Ask(s, nil, func(namespace string) (dryrun.Plan, error) {
			if op == nil {
				return s.PlanOp(cmd.Context(), explain.Subject{Namespace: namespace, Op: opName(args[0])})
			}
			// As for kubectl, the file's own namespace outranks the kubeconfig's.
			if !cmd.Flags().Changed("namespace") {
				namespace = cmp.Or(op.GetNamespace(), namespace)
			}
			return s.PlanRequest(cmd.Context(), namespace, op.Object)
		})
		if err != nil {
			return err
		}
		return showPlan(cmd, p, flags.Output == "json")
	}
	return cmd
}

// readOp reads a file as kubectl would, and returns the one OpsRequest among its objects.
func readOp(cmd *cobra.Command, path string) (op *unstructured.Unstructured, err error) {
	content, err := source.ReadInput(cmd, path, dryrun.MaxRequestBytes)
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err)
	}
	if len(content) > dryrun.MaxRequestBytes {
		return nil, errors.New("it is larger than the limit of 1 MiB")
	}
	infos, err := resource.NewLocalBuilder().Unstructured().Stream(bytes.NewReader(content), "the file").Flatten().Do().Infos()
	if err != nil {
		return nil, err
	}
	for _, info := range infos {
		if u, ok := info.Object.(*unstructured.Unstructured); ok && u.GetKind() == string(record.KindOpsRequest) {
			if op != nil {
				return nil, errors.New("it holds several OpsRequests, and a plan is of one")
			}
			op = u
		}
	}
	if op == nil {
		return nil, errors.New("it holds no OpsRequest")
	}
	return op, nil
}

// showPlan shows what the op of a verb would do.
func (f *requestFlags) showPlan(r *request, op *unstructured.Unstructured) error {
	planner := r.conn.hub
	if planner == nil {
		s, err := f.source.Open(r.cmd)
		if err != nil {
			return err
		}
		planner = s.Client
	}
	p, err := planner.PlanRequest(r.cmd.Context(), r.now.Cluster.Namespace, op.Object)
	if err = cmp.Or(err, sameCluster(p, r.now.Cluster.UID)); err != nil {
		return err
	}
	return showPlan(r.cmd, p, f.output == "json")
}

// sameCluster guards against an engine and a kubeconfig that are of different sites.
func sameCluster(p dryrun.Plan, uid types.UID) error {
	if p.ClusterUID != string(uid) {
		return fmt.Errorf("the engine knows another Cluster %s/%s than your kubeconfig reaches; name the engine of this site", p.Namespace, p.Cluster)
	}
	return nil
}

// showPlan prints a plan, and fails if the op would.
func showPlan(cmd *cobra.Command, p dryrun.Plan, asJSON bool) (err error) {
	if asJSON {
		err = source.PrintJSON(cmd.OutOrStdout(), p)
	} else {
		err = printPlan(cmd.OutOrStdout(), p)
	}
	if err == nil && p.Failure != "" {
		return term.Failed(errors.New("the op would not succeed: " + p.Failure))
	}
	return err
}
