package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/store/fields"
)

// summary puts an object's state on one line.
func summary(o *record.Object) string {
	switch {
	case o.Gone:
		return "deleted"
	case o.Terminating():
		return Join(", ", "being deleted", state(o))
	}
	return state(o)
}

func state(o *record.Object) string {
	switch {
	case o.Unreadable != nil:
		return "unreadable: " + o.Unreadable.Error()
	case o.Pod != nil:
		main := layout.MainContainer(layout.MainFirst(o, nil))
		return Join(", ", podCondition(o.Pod), layout.Role(o), limits(main.Resources), main.Image)
	case o.Claim != nil:
		return claimState(o.Claim)
	case o.Service != nil:
		return Join(" ", string(o.Service.Type), strings.Join(o.Service.Addresses, ", "))
	case o.Event != nil:
		return o.Event.About.String() + ": " + eventText(o.Event)
	case o.Workload != nil:
		return Join(", ", o.Workload.Phase, generations(o.Generation, o.Workload.ObservedGeneration))
	}
	switch typed := o.Typed.(type) {
	case *appsv1.Cluster:
		parts := []string{string(typed.Status.Phase), generations(o.Generation, typed.Status.ObservedGeneration)}
		for _, c := range typed.Spec.ComponentSpecs {
			parts = append(parts, fmt.Sprintf("%s ×%d", c.Name, c.Replicas))
		}
		for _, s := range typed.Spec.Shardings {
			parts = append(parts, fmt.Sprintf("%s %d×%d", s.Name, s.Shards, s.Template.Replicas))
		}
		return Join(", ", parts...)
	case *opsv1.OpsRequest:
		return Join(" ", string(typed.Spec.Type), string(typed.Status.Phase), progress(typed.Status))
	}
	return ""
}

func progress(status opsv1.OpsRequestStatus) string {
	if status.Progress == "-/-" {
		return ""
	}
	return status.Progress
}

func generations(generation, observed int64) string {
	if observed < generation {
		return fmt.Sprintf("generation %d (observed %d)", generation, observed)
	}
	return fmt.Sprintf("generation %d", generation)
}

func limits(r corev1.ResourceRequirements) string {
	var parts []string
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if quantity, set := r.Limits[name]; set {
			parts = append(parts, string(name)+" "+Readable(quantity.String()))
		}
	}
	return strings.Join(parts, " ")
}

func podCondition(p *record.Pod) string {
	switch {
	case p.Ready:
		return "Ready"
	case p.Unschedulable != nil:
		return cmp.Or(p.Unschedulable.Reason, "Unschedulable")
	}
	for _, c := range p.Containers {
		if c.Waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, c.Waiting.Reason) {
			return c.Waiting.Reason
		}
	}
	return notReady
}

const notReady = "not Ready"

func claimState(c *record.Claim) string {
	capacity, request := c.Capacity, c.Request // String caches into its receiver, and the claim is shared.
	if capacity.Cmp(request) >= 0 {
		return Join(" ", string(c.Phase), capacity.String())
	}
	if capacity.IsZero() {
		return Join(", ", string(c.Phase), "asks for "+request.String())
	}
	return fmt.Sprintf("%s %s, asks for %s", c.Phase, &capacity, &request)
}

func eventText(e *record.Event) string {
	if e.Role != nil {
		return "reports the role " + cmp.Or(*e.Role, "(none)")
	}
	if e.Failed {
		return e.Reason + " failed: " + e.Message
	}
	if e.Normal && e.Message == "" && e.Signer != "" {
		return e.Reason + " succeeded"
	}
	if e.Normal {
		return e.Reason + ": " + e.Message
	}
	return diagnose.Warning(e)
}

// news says what a reader of the story should know of an object's new version,
// or nothing. Before is nil if the object is new.
func news(before, o *record.Object) (text string, changes []Change) {
	switch {
	case o.Gone && before != nil && before.Terminating() && o.Kind == record.KindPod:
		return "", nil
	case o.Gone && o.Kind != record.KindOpsRequest:
		return "deleted", nil
	case o.Gone, o.Kind == record.KindOpsRequest, o.Workload != nil:
		return "", nil
	case o.Terminating() && (before == nil || !before.Terminating()):
		return "being deleted", nil
	case before == nil && o.Seen.Sub(o.Created) > foundLate && !o.Created.IsZero():
		return Join(": ", "first seen", state(o)), nil
	case before == nil:
		return Join(": ", "appeared", state(o)), nil
	case o.Kind == record.KindCluster:
		return clusterNews(before, o)
	case o.Terminating():
		return "", nil
	case o.Pod != nil && before.Pod != nil:
		return podNews(before, o), nil
	case state(before) != state(o):
		return state(o), nil
	}
	return "", nil
}

// foundLate is how long after its creation an object must first be seen to count as old.
const foundLate = 10 * time.Second

func clusterNews(before, o *record.Object) (string, []Change) {
	if changes := slices.DeleteFunc(under("spec.", allChanges(before, o)), sameValue); len(changes) > 0 {
		text := fmt.Sprintf("spec changed (generation %d)", o.Generation)
		return text + by(record.Actor{Name: fields.Writer(before, o)}), changes
	}
	was, is := record.As[appsv1.Cluster](before), record.As[appsv1.Cluster](o)
	if was != nil && is != nil && was.Status.Phase != is.Status.Phase {
		return "is " + string(is.Status.Phase), nil
	}
	return "", nil
}

func podNews(before, o *record.Object) string {
	var parts []string
	// Between a failure to start and Ready, "not Ready" is no news.
	if is := podCondition(o.Pod); is != podCondition(before.Pod) && (is != notReady || before.Pod.Ready) {
		parts = append(parts, is)
	}
	switch was, is := layout.Role(before), layout.Role(o); was {
	case is:
	case "":
		parts = append(parts, "role "+is)
	default:
		parts = append(parts, "role "+was+" → "+cmp.Or(is, "(none)"))
	}
	before, o = layout.MainFirst(before, nil), layout.MainFirst(o, nil)
	was, is := layout.MainContainer(before), layout.MainContainer(o)
	if was.Image != is.Image {
		parts = append(parts, "image "+was.Image+" → "+is.Image)
	}
	if layout.Resizing(before) && !layout.Resizing(o) {
		parts = append(parts, Join(" to ", "resized", limits(is.Resources)))
	}
	return strings.Join(parts, ", ")
}
