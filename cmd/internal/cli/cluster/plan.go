package cluster

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/resource"
	"sigs.k8s.io/yaml"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/dryrun"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/plan/opsrollout"
)

func planCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "plan (-f FILE | OP)",
		Short: "Show what an op or a rollout would do, and change nothing",
		Example: `  opslog plan -f op.yaml
  opslog plan -f op.yaml --from dump.yaml
  opslog plan orders-upgrade-x7k2p   # what is left of an op, as before approving it`,
		Args: cobra.MaximumNArgs(1),
	}
	cmd.Flags().StringVarP(&file, "filename", "f", "", "a file with one OpsRequest or OpsRollout, or - for standard input")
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
			flags.AboutNamespace(op.GetNamespace())
			if isRollout(op) {
				return planRolloutFile(cmd, flags, op)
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

// readOp reads a file as kubectl would, and returns the one OpsRequest or OpsRollout among its objects.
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
		u, ok := info.Object.(*unstructured.Unstructured)
		if !ok {
			continue
		}
		for _, kind := range []record.Kind{record.KindOpsRequest, record.KindOpsRollout} {
			if strings.EqualFold(u.GetKind(), kind.Name()) {
				u.SetKind(kind.Name())
			}
		}
		if u.GetKind() != string(record.KindOpsRequest) && !isRollout(u) {
			continue
		}
		if op != nil {
			return nil, errors.New("it holds several OpsRequests or OpsRollouts, and a plan is of one")
		}
		op = u
	}
	if op == nil {
		return nil, errors.New("it holds no OpsRequest and no OpsRollout")
	}
	var typed any = &opslogv1.OpsRollout{}
	if !isRollout(op) {
		typed = &opsv1.OpsRequest{}
	}
	err = apis.BlameField(map[string]any{"spec": op.Object["spec"]}, func(part map[string]any) error {
		return runtime.DefaultUnstructuredConverter.FromUnstructured(part, typed)
	})
	if err == nil && isRollout(op) {
		err = opsrollout.CheckFields(op.Object)
	}
	if err != nil {
		return nil, fmt.Errorf("%s/%.200s cannot be read: %w", op.GetKind(), cmp.Or(op.GetName(), op.GetGenerateName()), err)
	}
	return op, nil
}

// showPlan shows what the op of a verb would do.
func (f *requestFlags) showPlan(r *request, op *unstructured.Unstructured) error {
	var planner *client.Client
	if r.conn.site != nil {
		planner = r.conn.site.hub
	} else if s, err := f.source.Open(r.cmd); err != nil {
		return err
	} else {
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
		return fmt.Errorf("the engine knows another Cluster %s/%s than your kubeconfig reaches; name the engine of this site",
			p.Namespace, p.Cluster)
	}
	return nil
}

// showPlan prints a plan, and fails if the op would.
func showPlan(cmd *cobra.Command, p dryrun.Plan, asJSON bool) (err error) {
	if asJSON {
		err = console.PrintJSON(cmd.OutOrStdout(), p)
	} else {
		err = printPlan(cmd.OutOrStdout(), p)
	}
	if err == nil && p.Failure != "" {
		return console.Failed(errors.New("the op would not succeed: " + p.Failure))
	}
	return err
}

func printPlan(w io.Writer, p dryrun.Plan) error {
	console.Linef(w, "Plan for %s of Cluster %s/%s. Nothing was changed.", p.Type, p.Namespace, p.Cluster)
	return printPlanBody(w, p)
}

func printPlanBody(w io.Writer, p dryrun.Plan) error {
	var b strings.Builder
	line := func(format string, args ...any) { console.Linef(&b, format, args...) }
	section := func(title string, lines ...string) {
		if len(lines) > 0 {
			line("")
			line("%s", title)
		}
		for _, text := range lines {
			line("  %s", text)
		}
	}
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
		section(fmt.Sprintf("Patch of Cluster %s to commit for %s", p.Cluster, p.GitOps.Tool),
			strings.Split(strings.TrimSpace(string(patch)), "\n")...)
	}
	if p.Forecast && len(p.Steps) > 1 {
		line("")
		line("The steps after the edit are those that opslog would take. " +
			"KubeBlocks, where it makes the pods, may order them otherwise or update a pod in place.")
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func stepLines(steps []dryrun.Step) (lines []string) {
	width, digits := 0, len(strconv.Itoa(len(steps)))
	for _, s := range steps {
		width = max(width, len(s.Verb)+1+len(s.Object))
	}
	for i, s := range steps {
		for _, wait := range s.After {
			lines = append(lines, fmt.Sprintf("%*s  (waits for %s)", digits, "", wait.Detail))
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
