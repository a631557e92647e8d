package cluster

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilrand "k8s.io/apimachinery/pkg/util/rand"

	"github.com/opslog/opslog/apis"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/kubeapi"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/dryrun"
	"github.com/opslog/opslog/executor/explain"
)

// A rollout is one that has not been submitted. It becomes an OpsRollout at each site.
type rollout struct {
	cmd *cobra.Command
	// what names the change, such as VerticalScaling.
	what            string
	namespace, name string
	annotations     map[string]string
	// pace holds the part of the spec that says how fast it goes.
	pace opslogv1.OpsRolloutSpec
	// selector is nil if the targets were not found by one.
	selector      *metav1.LabelSelector
	allNamespaces bool
	// confined keeps the selector to the Clusters that were shown. An engine may come to it much later.
	confined bool
	parts    []*part
}

// A part is what a rollout does at one site.
type part struct {
	conn    *connection
	targets []*target
}

// A target is a Cluster that a rollout was asked to change.
type target struct {
	record.Key
	uid types.UID
	// op is the one that it gets, unless leftOut says why it gets none, or refusal why it cannot work.
	op      *unstructured.Unstructured
	leftOut string
	refusal error
	plan    *dryrun.Plan
}

func newRollout(cmd *cobra.Command, what, name, namespace string, pace opslogv1.OpsRolloutSpec) *rollout {
	// The name is the same at every site, and a manifest that is to be applied needs one.
	name = cmp.Or(name, cmd.Name()+"-"+utilrand.String(5))
	return &rollout{cmd: cmd, what: what, name: name, namespace: namespace, pace: pace}
}

func isRollout(u *unstructured.Unstructured) bool {
	return u.GroupVersionKind().GroupKind() == record.KindOpsRollout.GroupKind()
}

// takePause moves a pause from the controls of each op to the rollout, where one command lifts it.
func takePause(controls map[string]string) map[string]string {
	defer delete(controls, apis.AnnotationPaused)
	if record.Paused(controls) {
		return map[string]string{apis.AnnotationPaused: "true"}
	}
	return map[string]string{}
}

// where returns the words for the namespaces of the selector, after a space.
func (r *rollout) where() string {
	if r.allNamespaces {
		return " in any namespace"
	}
	return fmt.Sprintf(" in namespace %q", r.namespace)
}

// changed returns the targets that are to get an op, in order.
func (p *part) changed() []*target {
	return slices.DeleteFunc(slices.Clone(p.targets), func(t *target) bool { return t.leftOut != "" })
}

// busy returns the parts that change something.
func (r *rollout) busy() []*part {
	return slices.DeleteFunc(slices.Clone(r.parts), func(p *part) bool { return len(p.changed()) == 0 })
}

func (r *rollout) size() (clusters int) {
	for _, p := range r.parts {
		clusters += len(p.changed())
	}
	return clusters
}

// refusals returns an error that names each Cluster whose op cannot work, or nil.
func (r *rollout) refusals() error {
	var causes []string
	clusters, refused := map[string][]string{}, 0
	for _, p := range r.parts {
		for _, t := range p.targets {
			if t.refusal == nil {
				continue
			}
			cause := t.refusal.Error()
			if clusters[cause] == nil {
				causes = append(causes, cause)
			}
			clusters[cause] = append(clusters[cause], t.String()+p.conn.atSite())
			refused++
		}
	}
	switch {
	case refused == 0:
		return nil
	case len(causes) == 1 && refused == r.size() && refused > 1:
		return errors.New(causes[0])
	}
	lines := texts(causes, func(cause string) string { return "  " + listOrNone(clusters[cause]) + ": " + cause })
	return fmt.Errorf("the op cannot work for %d of %s, so nothing was created; narrow -l to leave those out:\n%s",
		refused, explain.Count(r.size(), "Cluster"), strings.Join(lines, "\n"))
}

// A batch is the targets that get their ops together.
type batch struct {
	number  int32
	targets []*target
}

func (r *rollout) batches(p *part) (all []batch) {
	for i, t := range p.changed() {
		if number := r.pace.BatchOf(i); len(all) == 0 || all[len(all)-1].number != number {
			all = append(all, batch{number: number})
		}
		all[len(all)-1].targets = append(all[len(all)-1].targets, t)
	}
	return all
}

func batchName(number int32) string {
	if number == 0 {
		return "canary"
	}
	return fmt.Sprint("batch ", number)
}

// outline returns lines that name every Cluster, in the order in which they go.
func (r *rollout) outline() (lines []string) {
	name := func(t *target) string { return t.String() }
	for _, p := range r.parts {
		indent := "  "
		if p.conn.site != nil {
			lines, indent = append(lines, "  site "+p.conn.site.Name), "    "
		}
		for _, b := range r.batches(p) {
			lines = append(lines, fmt.Sprintf("%s%-9s %s", indent, batchName(b.number), strings.Join(texts(b.targets, name), ", ")))
		}
		left := map[string][]string{}
		for _, t := range p.targets {
			left[t.leftOut] = append(left[t.leftOut], name(t))
		}
		delete(left, "")
		for _, why := range slices.Sorted(maps.Keys(left)) {
			lines = append(lines, fmt.Sprintf("%s%-9s %s: %s", indent, "left out", strings.Join(left[why], ", "), why))
		}
	}
	rules := "It stops at the first failure."
	if r.pace.MaxFailures > 0 {
		rules = fmt.Sprintf("It stops if a canary fails, or more than %d of the others do.", r.pace.MaxFailures)
	}
	switch soak := r.pace.Soak; {
	case soak == nil && r.pace.Canaries() > 0:
		rules += fmt.Sprintf(" The canaries must stay well for %s.", explain.Duration(opslogv1.CanarySoak))
	case soak != nil && soak.Duration > 0:
		rules += fmt.Sprintf(" Each batch must stay well for %s.", explain.Duration(soak.Duration))
	}
	return append(lines, rules)
}

// manifests returns the OpsRollout of each part that is busy.
func (r *rollout) manifests() (all []*unstructured.Unstructured, _ error) {
	parts, spec := r.busy(), r.pace
	if parts[0].conn.site != nil {
		spec.ID = strings.ToLower(rand.Text())
		spec.Sites = texts(parts, func(p *part) string { return p.conn.site.Name })
	}
	for _, p := range parts {
		manifest, err := r.manifest(p, spec)
		if err != nil {
			return nil, err
		}
		all, spec.After = append(all, manifest), p.conn.siteName()
	}
	return all, nil
}

func (r *rollout) manifest(p *part, spec opslogv1.OpsRolloutSpec) (*unstructured.Unstructured, error) {
	template := r.template(p)
	if template != nil {
		spec.Selector, spec.AllNamespaces = r.selector, r.allNamespaces
		if r.confined {
			spec.Only = texts(p.targets, (*target).String)
		}
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&spec)
	if err != nil {
		return nil, err
	}
	if template != nil {
		fields["template"] = template
	} else {
		var requests []any
		for _, t := range p.changed() {
			request := requestOf(t.op)
			request["namespace"], request["clusterName"] = t.Namespace, t.Name
			requests = append(requests, request)
		}
		fields["requests"] = requests
	}
	manifest := kubeapi.Object(record.KindOpsRollout)
	manifest.Object["spec"] = fields
	manifest.SetNamespace(r.namespace)
	manifest.SetName(r.name)
	if len(r.annotations) > 0 {
		manifest.SetAnnotations(r.annotations)
	}
	return manifest, nil
}

// template returns the request that all Clusters of the selector share, or nil if each must be listed with its own.
func (r *rollout) template(p *part) object {
	if r.selector == nil || len(p.changed()) < len(p.targets) {
		return nil
	}
	template := requestOf(p.targets[0].op)
	if slices.ContainsFunc(p.targets, func(t *target) bool { return !reflect.DeepEqual(requestOf(t.op), template) }) {
		return nil
	}
	return template
}

// requestOf returns what a rollout holds of an op.
func requestOf(op *unstructured.Unstructured) object {
	spec, _, _ := unstructured.NestedMap(op.Object, "spec")
	delete(spec, "clusterName")
	maps.DeleteFunc(spec, func(name string, value any) bool {
		return name == "force" && value == false || name == "ttlSecondsAfterSucceed" && value == int64(0)
	})
	request := object{"spec": spec}
	if annotations, found, _ := unstructured.NestedMap(op.Object, "metadata", "annotations"); found {
		request["annotations"] = annotations
	}
	return request
}

func (r *rollout) show() {
	notef(r.cmd, "%s of %s, as rollout %s/%s:", r.what, explain.Count(r.size(), "Cluster"), r.namespace, r.name)
	for _, line := range r.outline() {
		notef(r.cmd, "%s", line)
	}
}

// confirm has the user type the number of Clusters, which is the thing to get wrong.
func (r *rollout) confirm() error {
	what := fmt.Sprintf("%s of %s", r.what, explain.Count(r.size(), "Cluster"))
	if sites := len(r.busy()); sites > 1 {
		what += fmt.Sprintf(" at %d sites", sites)
	}
	return confirm(r.cmd, what, fmt.Sprint(r.size()))
}

// checkSameMatch refuses to go on if the selector picks other Clusters than the user has agreed to.
func (r *rollout) checkSameMatch() error {
	for _, p := range r.busy() {
		now, err := r.selected(p.conn)
		if err != nil {
			return err
		}
		if !slices.EqualFunc(now, p.targets, func(key record.Key, t *target) bool { return key == t.Key }) {
			return console.Failed(fmt.Errorf("other Clusters match%s by now, so nothing was created; run it again", p.conn.atSite()))
		}
	}
	return nil
}
