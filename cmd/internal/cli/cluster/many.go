package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/cmd/internal/cli/kubeapi"
	"github.com/opslog/opslog/events/record"
)

// manyFlags make a verb roll its op out over the Clusters that match.
type manyFlags struct {
	pace
	selector      string
	allNamespaces bool
}

// A pace is how fast a rollout goes.
type pace struct {
	canary, batch, maxFailures int32
	soak                       time.Duration
}

var paceFlags = []string{"canary", "batch", "batch-soak", "max-failures"}

func (p *pace) addPaceFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Int32Var(&p.canary, "canary", 1, "in a rollout, how many Clusters go first, with no failure tolerated")
	flags.Int32Var(&p.batch, "batch", 1, "in a rollout, how many Clusters go together after the canaries")
	flags.DurationVar(&p.soak, "batch-soak", 0, "in a rollout, how long a batch must stay well before the next starts, such as 10m; "+
		"without it, only the canaries do, for a minute")
	flags.Int32Var(&p.maxFailures, "max-failures", 0, "in a rollout, how many ops may fail at a site after the canaries")
}

func (p *pace) checkPace() error {
	switch {
	case p.batch < 1:
		return errors.New("--batch must be at least 1")
	case max(p.batch, p.canary) > opslogv1.MaxBatch:
		return fmt.Errorf("--canary and --batch must be at most %d", opslogv1.MaxBatch)
	case p.canary < 0 || p.maxFailures < 0 || p.soak < 0:
		return errors.New("--canary, --batch-soak and --max-failures must not be negative")
	}
	return nil
}

func (p *pace) spec() opslogv1.OpsRolloutSpec {
	soak := &metav1.Duration{Duration: p.soak.Round(time.Millisecond)}
	return opslogv1.OpsRolloutSpec{Canary: &p.canary, Batch: p.batch, MaxFailures: p.maxFailures, Soak: soak}
}

func (f *manyFlags) addManyFlags(cmd *cobra.Command, v verb) {
	flags := cmd.Flags()
	flags.StringVarP(&f.selector, "selector", "l", "", "roll the op out over the Clusters with these labels, and name none")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "with -l, look in every namespace")
	flags.Bool("all-sites", false, "with -l, go through the hub to every site that has a match; --site takes a list, in order")
	f.addPaceFlags(cmd)
	if v.oneCluster == "" {
		cmd.Use = strings.Replace(cmd.Use, " CLUSTER", " (CLUSTER | -l SELECTOR)", 1)
		return
	}
	// They stay, so that the verb can say why it does not take them.
	for _, name := range append(selectorFlags(), "selector") {
		flags.Lookup(name).Hidden = true
	}
}

func selectorFlags() []string { return append([]string{"all-namespaces", "all-sites"}, paceFlags...) }

func oneNameOrSelector(cmd *cobra.Command, args []string) error {
	if !cmd.Flags().Changed("selector") {
		return cmp.Or(refuseFlags(cmd, "needs -l", selectorFlags()...), oneName("cluster")(cmd, args))
	}
	if len(args) > 0 {
		return fmt.Errorf("%s takes the name of a cluster or -l, and not both", cmd.Name())
	}
	return nil
}

func refuseFlags(cmd *cobra.Command, why string, names ...string) error {
	for _, name := range names {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s %s", name, why)
		}
	}
	return nil
}

// parseSelector takes what kubectl's -l does, but for the comparisons that no resource can hold.
func parseSelector(text string) (*metav1.LabelSelector, error) {
	requirements, err := labels.ParseToRequirements(text)
	if err != nil {
		return nil, fmt.Errorf("-l: %w", err)
	}
	// An unset shell variable must not select every Cluster.
	if len(requirements) == 0 {
		return nil, errors.New("-l is empty")
	}
	operators := map[selection.Operator]metav1.LabelSelectorOperator{
		selection.Equals: metav1.LabelSelectorOpIn, selection.DoubleEquals: metav1.LabelSelectorOpIn, selection.In: metav1.LabelSelectorOpIn,
		selection.NotEquals: metav1.LabelSelectorOpNotIn, selection.NotIn: metav1.LabelSelectorOpNotIn,
		selection.Exists: metav1.LabelSelectorOpExists, selection.DoesNotExist: metav1.LabelSelectorOpDoesNotExist,
	}
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{}}
	for _, r := range requirements {
		operator, values := operators[r.Operator()], r.Values().List()
		_, taken := selector.MatchLabels[r.Key()]
		switch {
		case operator == "":
			return nil, fmt.Errorf("-l: a rollout cannot select by %s", r.String())
		case operator == metav1.LabelSelectorOpIn && len(values) == 1 && !taken:
			selector.MatchLabels[r.Key()] = values[0]
		default:
			expression := metav1.LabelSelectorRequirement{Key: r.Key(), Operator: operator, Values: values}
			selector.MatchExpressions = append(selector.MatchExpressions, expression)
		}
	}
	return selector, nil
}

// rollOut runs a verb that was given -l.
func (v verb) rollOut(cmd *cobra.Command, kube *genericclioptions.ConfigFlags, f *requestFlags, controls map[string]string) error {
	selector, err := parseSelector(f.selector)
	if err = cmp.Or(v.checkMany(cmd, f), err); err != nil {
		return err
	}
	conns, err := connectMany(cmd, kube)
	if err != nil {
		return err
	}
	r := newRollout(cmd, string(v.opsType), f.name, conns[0].namespace, f.spec())
	if !cmd.Flags().Changed("batch-soak") {
		r.pace.Soak = nil
	}
	r.selector, r.allNamespaces, r.confined = selector, f.allNamespaces, f.dryRun == "none"
	r.annotations = takePause(controls)
	for _, c := range conns {
		part, err := v.match(r, c, f, controls)
		if err != nil {
			return err
		}
		if len(part.targets) > 0 {
			r.parts = append(r.parts, part)
		} else if c.site == nil || cmd.Flags().Changed("site") {
			return fmt.Errorf("no Cluster%s matches %s%s", c.atSite(), f.selector, r.where())
		}
	}
	if len(r.parts) == 0 {
		return fmt.Errorf("no Cluster at any site matches %s%s", f.selector, r.where())
	}
	if f.plan {
		return f.showRolloutPlan(r)
	}
	return r.submit(f)
}

func (v verb) checkMany(cmd *cobra.Command, f *requestFlags) error {
	switch {
	case v.oneCluster != "":
		return fmt.Errorf("%s takes no -l: %s", cmd.Name(), v.oneCluster)
	case f.edit:
		return errors.New("--edit does not go with -l; save the rollout with --dry-run, edit that, and check it with opslog plan -f")
	case v.components == componentsRequired && len(f.components) == 0:
		return errors.New("--components is required")
	}
	return cmp.Or(refuseFlags(cmd, "names objects of one Cluster, and so does not go with -l", v.podFlags...), f.checkPace())
}

// throughHub reports whether the command line asks for a hub.
func throughHub(cmd *cobra.Command) bool {
	return cmd.Flags().Changed("site") || cmd.Flags().Changed("hub") || flagText(cmd, "all-sites") == "true"
}

// connectMany returns the sites that a command may span, or else the cluster of the kubeconfig.
func connectMany(cmd *cobra.Command, kube *genericclioptions.ConfigFlags) ([]*connection, error) {
	if !throughHub(cmd) {
		if err := refuseFlags(cmd, "needs --site, --all-sites or --hub", "sender-key", "expires"); err != nil {
			return nil, err
		}
		c, err := connect(kube)
		return []*connection{c}, err
	}
	names, err := namedSites(cmd)
	if err != nil {
		return nil, err
	}
	hub, err := openHub(cmd, kube)
	if err != nil {
		return nil, err
	}
	return connectSites(cmd, hub, names, namespaceAtSites(kube))
}

func namedSites(cmd *cobra.Command) ([]string, error) {
	if !cmd.Flags().Changed("site") {
		return nil, nil
	}
	names := texts(strings.Split(flagText(cmd, "site"), ","), strings.TrimSpace)
	switch {
	case slices.Contains(names, ""):
		return nil, errors.New("--site is empty, or has an empty name")
	case flagText(cmd, "all-sites") == "true":
		return nil, errors.New("--site and --all-sites exclude each other")
	}
	return names, refuseRepeats("site", names)
}

// match builds and checks the op of each Cluster that a rollout selects at one site.
func (v verb) match(r *rollout, c *connection, f *requestFlags, controls map[string]string) (*part, error) {
	c.noteStale()
	c.listed = map[record.Ref][]*record.Object{}
	keys, err := r.selected(c)
	p := &part{conn: c}
	for _, key := range keys {
		t := &target{Key: key}
		p.targets = append(p.targets, t)
		request, err := v.load(r.cmd, c.in(key.Namespace), key.Name, f)
		if err == nil {
			t.uid = request.now.Cluster.UID
			t.op, err = v.build(request, f, controls)
		}
		if err == nil {
			t.leftOut, err = v.judge(request, t.op)
		}
		if err := r.cmd.Context().Err(); err != nil {
			return nil, err
		}
		t.refusal = err
	}
	return p, err
}

// judge says why a Cluster needs no op, or why its op cannot work. One that needs none would prove nothing as a canary.
func (v verb) judge(r *request, manifest *unstructured.Unstructured) (leftOut string, _ error) {
	op, err := asRecorded(manifest)
	if err != nil {
		return "", err
	}
	if v.upToDate != nil && v.upToDate(r, op) {
		// It may be the canary that an earlier rollout of the same change broke.
		if phase := r.now.Cluster.Status.Phase; !settled(r.now.Cluster) || len(r.now.Queued) > 0 {
			return "", fmt.Errorf("it has this change or an op that makes it, and is not yet settled (%s); see opslog why",
				cmp.Or(string(phase), "no phase"))
		}
		return "it has the change already", nil
	}
	if v.unjudged {
		return "", nil
	}
	return "", r.try(manifest)
}

func settled(cluster *appsv1.Cluster) bool {
	atRest := cluster.Status.Phase == appsv1.ClusterRunning || cluster.Status.Phase == appsv1.ClusterStopped
	return atRest && cluster.Status.ObservedGeneration == cluster.Generation
}

func keepsSpec(r *request, op *record.Object) bool { return r.later.KeepsSpec(op) }

// selected returns the Clusters that a rollout's selector picks at a site.
func (r *rollout) selected(c *connection) ([]record.Key, error) {
	namespace := r.namespace
	if r.allNamespaces {
		namespace = ""
	}
	keys, err := c.in(namespace).selectClusters(r.cmd.Context(), r.selector)
	if len(keys) > opslogv1.MaxTargets {
		return nil, fmt.Errorf("%d Clusters%s match, and a rollout takes at most %d", len(keys), c.atSite(), opslogv1.MaxTargets)
	}
	return keys, err
}

// selectClusters returns those that are not being deleted, in the order in which a rollout takes them.
func (c *connection) selectClusters(ctx context.Context, selector *metav1.LabelSelector) (keys []record.Key, _ error) {
	matcher, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return nil, err
	}
	clusters, err := c.listAll(ctx, record.KindCluster, metav1.ListOptions{LabelSelector: matcher.String()})
	for _, cluster := range clusters {
		if matcher.Matches(labels.Set(cluster.GetLabels())) && cluster.GetDeletionTimestamp() == nil {
			keys = append(keys, record.Key{Namespace: cluster.GetNamespace(), Name: cluster.GetName()})
		}
	}
	slices.SortFunc(keys, compareKeys)
	return keys, err
}

func compareKeys(a, b record.Key) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// listAll lists a kind that is recorded whole. A hub ignores the options.
func (c *connection) listAll(ctx context.Context, kind record.Kind, options metav1.ListOptions) ([]unstructured.Unstructured, error) {
	list := kubeapi.List(kind)
	if c.site == nil {
		err := c.list(ctx, kind, options, list)
		return list.Items, err
	}
	found, err := c.site.hub.Objects(ctx, record.Ref{Kind: kind, Namespace: c.namespace})
	for _, o := range found.Items {
		var item unstructured.Unstructured
		if err := item.UnmarshalJSON(o.Manifest); err != nil {
			return nil, fmt.Errorf("cannot read %s%s: %w", o.Ref, c.atSite(), err)
		}
		list.Items = append(list.Items, item)
	}
	return list.Items, err
}

// atSite returns the words for a connection's site, after a space, or nothing.
func (c *connection) atSite() string {
	if c.site == nil {
		return ""
	}
	return " at site " + c.site.Name
}
