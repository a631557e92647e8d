package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/dryrun"
	"github.com/opslog/opslog/executor/plan/layout"
)

// An object is a piece of an OpsRequest. Requests are built from maps, not
// from the API types, so that values are sent as they were typed.
type object = map[string]any

// A verb is a command that creates one OpsRequest, or with -l a rollout of them.
type verb struct {
	opsType opsv1.OpsType
	// body fills the part of the spec that is named after the type, unless field names it.
	body  func(*request) (any, error)
	field string
	// makesCluster takes the name of a Cluster that does not exist yet.
	makesCluster bool

	// reads lists the kinds by which the planner judges the request before it is sent.
	reads []record.Kind
	// unjudged leaves that to the engine, since it would take every definition.
	unjudged bool

	// podFlags name the pods or other objects of one Cluster, and so do not go with -l. oneCluster says why the whole verb does not.
	podFlags   []string
	oneCluster string
	// upToDate, if set, reports whether the Cluster already is as the op asks. A rollout leaves it out.
	upToDate func(*request, *record.Object) bool

	components componentsFlag
	neverAsks  bool
}

type componentsFlag int

const (
	componentsRequired componentsFlag = iota
	componentsOptional
	componentsAbsent
)

// A request is what a verb's body is built from.
type request struct {
	cmd  *cobra.Command
	conn *connection
	// now is the Cluster as it is, and later as it will be when the op has its turn.
	now, later *dryrun.Snapshot
	// components are those of later.
	components []*layout.Component
	// filled collects what the body copies from the Cluster.
	filled apis.FilledIn
	// many says that the Cluster is one of a rollout's. The body should then copy as little from it as it can.
	many bool
}

// perComponent builds a list with one entry for each component.
func (r *request) perComponent(entry func(*layout.Component) (object, error)) (any, error) {
	entries := []any{}
	for _, c := range r.components {
		e, err := entry(c)
		if err != nil {
			return nil, err
		}
		e["componentName"] = c.Name
		entries = append(entries, e)
	}
	return entries, nil
}

// requestFlags are the flags that every verb has.
type requestFlags struct {
	waitFlags
	manyFlags
	components               []string
	name, dryRun, output     string
	force, autoApprove, edit bool
	ttl                      int32
	plan                     bool
	source                   *source.Flags
}

// attach makes cmd run the verb.
func (v verb) attach(cmd *cobra.Command, kube *genericclioptions.ConfigFlags) *cobra.Command {
	var f requestFlags
	flags := cmd.Flags()
	if v.components != componentsAbsent {
		flags.StringSliceVar(&f.components, "components", nil, "components or shardings to operate on")
	}
	flags.StringVar(&f.name, "name", "", "name of the OpsRequest, or with -l of the rollout (default generated)")
	flags.BoolVar(&f.force, "force", false, "skip the queue and the check of the cluster's phase")
	flags.Int32Var(&f.ttl, "ttlSecondsAfterSucceed", 0, "delete the OpsRequest this many seconds after it succeeds (default keep it)")
	flags.StringVar(&f.dryRun, "dry-run", "none", "none, client or server: print the OpsRequest and create nothing")
	flags.Lookup("dry-run").NoOptDefVal = "client"
	flags.StringVarP(&f.output, "output", "o", "", "print the OpsRequest as yaml, json or name")
	flags.BoolVar(&f.edit, "edit", false, "open the OpsRequest in $KUBE_EDITOR or $EDITOR first")
	flags.BoolVar(&f.autoApprove, "auto-approve", false, "do not ask for confirmation")
	flags.BoolVar(&f.plan, "plan", false, "show what the op would do, and create nothing; -o json prints the plan")
	f.addTo(cmd)
	f.addManyFlags(cmd, v)
	f.source = source.Beside(cmd, kube)
	controls := addControlFlags(cmd, record.KindOpsRequest)
	addSiteFlags(cmd, true)

	cmd.Args = oneNameOrSelector
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		annotations, err := controls()
		if err = cmp.Or(err, f.check(cmd)); err != nil {
			return err
		}
		if len(args) == 0 {
			return v.rollOut(cmd, kube, &f, annotations)
		}
		c, err := connectFor(cmd, kube)
		if err != nil {
			return err
		}
		r, err := v.load(cmd, c, args[0], &f)
		if err != nil {
			return err
		}
		op, err := v.build(r, &f, annotations)
		if err != nil {
			return err
		}
		if f.edit {
			if op, err = editOp(cmd, op); err != nil {
				return err
			}
		}
		return v.submit(r, &f, op)
	}
	return cmd
}

func (f *requestFlags) check(cmd *cobra.Command) error {
	planCanPrint := f.output == "" || f.output == "json"
	switch {
	case !slices.Contains([]string{"none", "client", "server"}, f.dryRun):
		return fmt.Errorf("--dry-run %q is not none, client or server", f.dryRun)
	case f.output != "" && objectPrinter(f.output) == nil:
		return fmt.Errorf("--output %q is not yaml, json or name", f.output)
	case f.wait && f.dryRun != "none":
		return errors.New("--wait and --dry-run exclude each other: a dry run creates nothing to wait for")
	case f.plan && (f.wait || f.dryRun != "none" || !planCanPrint):
		return errors.New("--plan goes with neither --wait nor --dry-run, and with no -o but json")
	case f.ttl < 0:
		return errors.New("--ttlSecondsAfterSucceed must not be negative")
	case cmd.Flags().Changed("components") && len(f.components) == 0:
		// An unset shell variable must not widen an op to the whole cluster.
		return errors.New("--components is empty")
	}
	return cmp.Or(f.waitFlags.check(), refuseRepeats("components", f.components))
}

func (v verb) load(cmd *cobra.Command, c *connection, name string, f *requestFlags) (*request, error) {
	now, err := v.snapshot(cmd, c, name)
	if err != nil {
		return nil, err
	}
	if v.components == componentsRequired && len(f.components) == 0 {
		return nil, fmt.Errorf("--components is required; cluster %q has %s", name, listComponents(now.Cluster))
	}
	r := &request{cmd: cmd, conn: c, now: now, later: now, many: f.selector != ""}
	if !f.force {
		r.later = now.AfterQueue()
	}
	for _, name := range f.components {
		found, err := findComponent(r.later.Cluster, name)
		if err != nil {
			return nil, err
		}
		r.components = append(r.components, found)
	}
	return r, nil
}

func (v verb) snapshot(cmd *cobra.Command, c *connection, name string) (*dryrun.Snapshot, error) {
	if v.makesCluster {
		return c.vacancy(cmd.Context(), name)
	}
	return c.snapshot(cmd, name, v.reads)
}

// build returns the op, with the annotations of its controls.
func (v verb) build(r *request, f *requestFlags, controls map[string]string) (*unstructured.Unstructured, error) {
	body, err := v.body(r)
	if err != nil {
		return nil, err
	}
	op, err := v.newOp(r.now.Cluster, f, body)
	if annotations := labels.Merge(controls, r.filled.Annotations()); err == nil && len(annotations) > 0 {
		op.SetAnnotations(annotations)
	}
	return op, err
}

func (v verb) newOp(cluster *appsv1.Cluster, f *requestFlags, body any) (*unstructured.Unstructured, error) {
	field := cmp.Or(v.field, strings.ToLower(string(v.opsType[:1]))+string(v.opsType[1:]))
	op := &unstructured.Unstructured{Object: object{"spec": object{
		"clusterName":            cluster.Name,
		"type":                   string(v.opsType),
		"force":                  f.force,
		"ttlSecondsAfterSucceed": int64(f.ttl),
		field:                    body,
	}}}
	op.SetGroupVersionKind(opsv1.GroupVersion.WithKind("OpsRequest"))
	op.SetNamespace(cluster.Namespace)
	op.SetLabels(labels.Set{apis.LabelInstance: cluster.Name, apis.LabelManagedBy: apis.ManagedBy})
	if op.SetName(f.name); f.name == "" {
		op.SetGenerateName(cluster.Name + "-" + strings.ToLower(string(v.opsType)) + "-")
	}
	// An Unstructured can be copied only if it holds the types that decoding gives, which a []string is not.
	encoded, err := op.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return op, op.UnmarshalJSON(encoded)
}

func (v verb) submit(r *request, f *requestFlags, op *unstructured.Unstructured) (err error) {
	ctx, edited := r.cmd.Context(), &opsv1.OpsRequest{}
	if err := decode(op, edited); err != nil {
		return err
	}
	if edited.Spec.ClusterName != r.now.Cluster.Name || edited.Spec.Type != v.opsType {
		return errors.New("an edit may not change clusterName or type; nothing was created")
	}
	// The client would send it wherever these say.
	otherNamespace := edited.Namespace != "" && edited.Namespace != r.conn.namespace
	if otherNamespace || op.GroupVersionKind() != opsv1.GroupVersion.WithKind("OpsRequest") {
		return errors.New("an edit may not change apiVersion, kind or namespace; nothing was created")
	}
	if f.plan {
		return f.showPlan(r, op)
	}
	if f.dryRun != "client" {
		if err := r.conn.checkControlsOf(ctx, op); err != nil {
			return err
		}
	}
	if !v.unjudged {
		if err := r.try(op); err != nil {
			return err
		}
	}
	if f.dryRun == "none" && !f.autoApprove && !v.neverAsks {
		what := fmt.Sprintf("%s of cluster %s in namespace %s", v.opsType, r.now.Cluster.Name, r.now.Cluster.Namespace)
		if r.conn.site != nil {
			what += " at site " + r.conn.site.Name
		}
		if err := confirm(r.cmd, what, r.now.Cluster.Name); err != nil {
			return err
		}
	}

	if f.dryRun != "client" {
		if op, err = r.conn.create(ctx, op, f.dryRun == "server"); err != nil {
			return err
		}
	}

	out := r.cmd.OutOrStdout()
	if f.dryRun != "none" || f.output != "" {
		op.SetManagedFields(nil)
		err = objectPrinter(cmp.Or(f.output, "yaml")).PrintObj(op, out)
	} else {
		_, err = fmt.Fprintf(out, "OpsRequest %[1]s created successfully, you can view the progress:\n"+
			"\topslog cluster describe-ops %[1]s -n %[2]s%[3]s\n", op.GetName(), op.GetNamespace(), r.conn.siteFlag())
	}
	if err != nil || !f.wait {
		return err
	}
	return f.awaitCreated(r.cmd, r.conn, op)
}

func findComponent(cluster *appsv1.Cluster, name string) (*layout.Component, error) {
	for _, c := range layout.ComponentsOf(cluster) {
		if c.Name == name {
			return c, nil
		}
	}
	return nil, fmt.Errorf("cluster %q has no component %q; it has %s", cluster.Name, name, listComponents(cluster))
}

func listComponents(cluster *appsv1.Cluster) string {
	return listOrNone(texts(layout.ComponentsOf(cluster), func(c *layout.Component) string { return c.Name }))
}
