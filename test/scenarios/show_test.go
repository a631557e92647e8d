package scenarios

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/datadriven"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/test/model"
)

// views print one aspect of the world as it truly is. Name is the value of "show aspect=name".
var views = map[string]func(s *scenario, name string) []string{
	"pods": (*scenario).pods, "claims": (*scenario).claims, "services": (*scenario).services, "members": (*scenario).members,
	"cluster": (*scenario).clusterStatus, "spec": (*scenario).specField, "op": (*scenario).opStatus, "times": (*scenario).opTimes,
	"env": (*scenario).env, "labels": (*scenario).labels, "warnings": (*scenario).warnings, "logged": (*scenario).logged,
	"reports": (*scenario).reports, "waits": (*scenario).waits, "budgets": (*scenario).budgets,
	"budget-writes": (*scenario).budgetWrites, "tasks": (*scenario).tasks, "task": (*scenario).task,
	"data": (*scenario).data, "nodes": (*scenario).nodes, "loads": (*scenario).loads, "action-vars": (*scenario).actionVars,
}

func (s *scenario) show(d *datadriven.TestData) string {
	var lines []string
	for _, a := range d.CmdArgs {
		if views[a.Key] == nil {
			s.must(fmt.Errorf("cannot show %s", a.Key))
		}
		lines = append(lines, views[a.Key](s, strings.Join(a.Vals, ","))...)
	}
	return text(lines)
}

func (s *scenario) clusterObject() *record.Object {
	return s.world.Get(model.Ref(record.KindCluster, s.cluster.Name))
}

func (s *scenario) spec() appsv1.ClusterSpec {
	return record.As[appsv1.Cluster](s.clusterObject()).Spec
}

// summary is the Cluster's phase and its pods, the leaders starred.
func (s *scenario) summary() string {
	cluster := record.As[appsv1.Cluster](s.clusterObject())
	if cluster == nil {
		return "no Cluster\n"
	}
	line := string(cluster.Status.Phase) + ":"
	for _, pod := range s.world.List(record.KindPod) {
		if line += " " + pod.Name; s.world.Leader(s.cluster, pod.Labels[apis.LabelComponent]) == pod.Name {
			line += "*"
		}
	}
	return strings.TrimSuffix(line, ":") + "\n"
}

func quantity(q resource.Quantity) string { return q.String() }

// title is an object's name, and how many have had that name if it is not the first.
func (s *scenario) title(o *record.Object) string {
	n := 0
	for _, e := range s.world.Journal().Of(o.Kind, model.Created) {
		if e.Ref == o.Ref {
			n++
		}
	}
	title := o.Name
	if n > 1 {
		title += fmt.Sprintf("#%d", n)
	}
	if o.Terminating() {
		title += " terminating"
	}
	return title
}

func (s *scenario) each(kind record.Kind, describe func(*record.Object) string) (lines []string) {
	for _, o := range s.world.List(kind) {
		lines = append(lines, strings.Join(strings.Fields(s.title(o)+" "+describe(o)), " "))
	}
	if len(lines) == 0 {
		return []string{"no " + strings.TrimSuffix(short(record.Ref{Kind: kind}), "/")}
	}
	return lines
}

func (s *scenario) budgets(string) []string {
	return s.each(record.KindBudget, func(o *record.Object) string {
		if o.Budget.MinAvailable == nil {
			return ""
		}
		return fmt.Sprint("minAvailable=", *o.Budget.MinAvailable)
	})
}

// budgetWrites gives the engine's reason for each write of a budget so far.
func (s *scenario) budgetWrites(string) (lines []string) {
	for _, e := range s.world.Journal() {
		if e.Ref.Kind == record.KindBudget && e.Step != nil {
			lines = append(lines, fmt.Sprintf("%s %s: %s", e.Step.Verb, e.Name, e.Step.Why))
		}
	}
	return lines
}

func (s *scenario) pods(string) []string {
	return s.each(record.KindPod, func(o *record.Object) string {
		state := "not-Ready"
		if o.Pod.Ready {
			state = "Ready"
		}
		main, images := o.Pod.Containers[0], ""
		for _, c := range o.Pod.Containers {
			if !strings.HasSuffix(c.Name, apis.AgentContainer) {
				images += " " + c.Image
			}
		}
		has := amounts(main.Resources)
		if running := main.RunningResources; running != nil && amounts(*running) != has {
			has += " (running with " + amounts(*running) + ")"
		}
		return fmt.Sprintf("%s %s %s %s", state, o.Labels[apis.LabelRole], images, has)
	})
}

func amounts(r corev1.ResourceRequirements) (text string) {
	for _, name := range slices.Sorted(maps.Keys(r.Requests)) {
		if text += fmt.Sprintf(" %s=%s", name, quantity(r.Requests[name])); quantity(r.Limits[name]) != quantity(r.Requests[name]) {
			text += ".." + strings.TrimPrefix(quantity(r.Limits[name]), "0")
		}
	}
	return strings.TrimSpace(text)
}

func (s *scenario) claims(string) []string {
	return s.each(record.KindClaim, func(o *record.Object) string {
		return fmt.Sprintf("%s asks %s has %s", o.Claim.Phase, quantity(o.Claim.Request), quantity(o.Claim.Capacity))
	})
}

func (s *scenario) services(string) []string {
	return s.each(record.KindService, func(o *record.Object) string {
		spec, line := s.world.Written(o.Ref).(*corev1.Service).Spec, string(o.Service.Type)
		for _, port := range spec.Ports {
			line += fmt.Sprintf(" :%d", port.Port)
		}
		for _, label := range []string{apis.LabelSharding, apis.LabelComponent, apis.LabelRole, apis.LabelPodName} {
			line += " " + spec.Selector[label]
		}
		return line + " " + strings.Join(o.Service.Addresses, " ")
	})
}

func (s *scenario) members(component string) []string {
	component = cmp.Or(component, s.component)
	return []string{fmt.Sprintf("members %v, leader %s", s.world.Members(s.cluster, component), cmp.Or(s.world.Leader(s.cluster, component), "none"))}
}

// clusterStatus gives the phases, and the conditions that tell of trouble.
func (s *scenario) clusterStatus(string) []string {
	cluster := record.As[appsv1.Cluster](s.clusterObject())
	if cluster == nil {
		return []string{"no Cluster"}
	}
	line := "Cluster " + string(cluster.Status.Phase)
	for _, components := range []map[string]appsv1.ClusterComponentStatus{cluster.Status.Components, cluster.Status.Shardings} {
		for _, name := range slices.Sorted(maps.Keys(components)) {
			line += fmt.Sprintf(", %s %s", name, components[name].Phase)
		}
	}
	lines := []string{line}
	for _, c := range cluster.Status.Conditions {
		usual := c.Type == appsv1.ConditionProvisioningStarted || c.Type == appsv1.ConditionApplyResources
		if c.Type != appsv1.ConditionReady && (!usual || c.Status != metav1.ConditionTrue) {
			lines = append(lines, fmt.Sprintf("  %s %s: %s", c.Type, c.Reason, strings.ReplaceAll(c.Message, "\n", "\n    ")))
		}
	}
	if len(lines) == 1 && cluster.Status.Message != "" {
		lines = append(lines, "  "+timeless(cluster.Status.Message))
	}
	return lines
}

// specField prints fields of the first component, or of the Cluster's spec if they begin with a dot.
func (s *scenario) specField(names string) (lines []string) {
	var manifest map[string]any
	s.must(json.Unmarshal(s.clusterObject().Manifest, &manifest))
	spec := manifest["spec"].(map[string]any)
	for name := range strings.SplitSeq(names, ",") {
		holder := spec
		if shardings, _, _ := unstructured.NestedSlice(spec, "shardings"); name[0] != '.' && len(shardings) > 0 {
			holder = shardings[0].(map[string]any)["template"].(map[string]any)
		} else if name[0] != '.' {
			holder = spec["componentSpecs"].([]any)[0].(map[string]any)
		}
		lines = append(lines, fmt.Sprintf("%s: %s", name, s.compact(holder[strings.TrimPrefix(name, ".")])))
	}
	return lines
}

func (s *scenario) compact(value any) string {
	return strings.NewReplacer(`":`, ": ", `"`, "", ",", ", ", "null", "unset").Replace(string(s.json(value)))
}

func (s *scenario) opStatus(name string) (lines []string) {
	o, status := s.world.Get(model.Ref(record.KindOpsRequest, name)), s.status(name)
	lines = append(lines, fmt.Sprintf("%s %s, clusterGeneration %d, finalizers %v", status.Phase, status.Progress, status.ClusterGeneration, o.Finalizers))
	for _, c := range status.Conditions {
		lines = append(lines, fmt.Sprintf("condition %s=%s %s", c.Type, c.Status, c.Reason))
	}
	for _, component := range slices.Sorted(maps.Keys(status.Components)) {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("component %s %s", component, status.Components[component].Phase)))
		for _, d := range status.Components[component].ProgressDetails {
			lines = append(lines, "  "+strings.Join(strings.Fields(fmt.Sprint(d.ObjectKey, " ", d.Group, " ", d.Status)), " "))
		}
	}
	if last := status.LastConfiguration.Components; len(last) > 0 {
		lines = append(lines, "lastConfiguration "+s.compact(last))
	}
	return lines
}

// opTimes counts from the end of "given".
func (s *scenario) opTimes(name string) []string {
	status, line := s.status(name), name+":"
	for i, t := range []*metav1.Time{status.StartTimestamp, status.CancelTimestamp, status.CompletionTimestamp} {
		if t != nil {
			line += fmt.Sprintf(" %s at %s", []string{"started", "cancelled", "ended"}[i], t.Sub(s.told.start.Truncate(time.Second)))
		}
	}
	return []string{line}
}

// waits lists all that the log holds for an op, of which its status shows the first.
func (s *scenario) waits(name string) (lines []string) {
	for _, w := range s.rules.states[s.world.Get(model.Ref(record.KindOpsRequest, name)).UID].Waits {
		lines = append(lines, fmt.Sprintf("%s: %s: %s", w.Object, w.Reason, wait.Worded(w).Detail))
	}
	return lines
}

func (s *scenario) env(pod string) (lines []string) {
	for _, v := range s.world.Written(s.ref("Pod/" + pod)).(*corev1.Pod).Spec.Containers[0].Env {
		if v.ValueFrom != nil {
			v.Value = s.compact(v.ValueFrom)
		}
		lines = append(lines, v.Name+"="+v.Value)
	}
	return lines
}

func (s *scenario) labels(object string) (lines []string) {
	labels := s.world.Written(s.ref(object)).(metav1.Object).GetLabels()
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if key != apis.LabelRevision {
			lines = append(lines, key+"="+labels[key])
		}
	}
	return lines
}

func (s *scenario) warnings(string) (lines []string) {
	for _, e := range s.world.Journal().Of(record.KindOpsRequest, model.Warned) {
		reason, _, _ := strings.Cut(e.Error, ":")
		lines = append(lines, fmt.Sprintf("Warning on %s: %s", e.Name, reason))
	}
	return slices.Compact(lines)
}

// logged says whether some record holds a text.
func (s *scenario) logged(text string) []string {
	found := slices.ContainsFunc(s.engine.Log, func(r *record.Record) bool { return strings.Contains(string(r.Raw), text) })
	return []string{fmt.Sprintf("%s in the log: %t", text, found)}
}

// reports lists the role reports that the log holds for the present pod of a name, and what was decided on each.
func (s *scenario) reports(pod string) (lines []string) {
	uid := s.world.Get(s.ref("Pod/" + pod)).UID
	for _, r := range s.engine.Log {
		if o := r.Observation; o != nil && o.Event != nil && o.Event.Role != nil && o.Event.AboutUID == uid {
			lines = append(lines, pod+" reports "+*o.Event.Role)
		}
		if r.Decision != nil {
			for _, step := range r.Decision.Steps {
				if step.UID == uid && strings.Contains(string(step.Body), apis.LabelRole) {
					lines = append(lines, "  "+step.Why)
				}
			}
		}
	}
	return lines
}
