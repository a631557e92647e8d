package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/opslog/opslog/apis"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/cmd/internal/cli/kubeapi"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
)

// A span is a rollout that was submitted: its OpsRollout at each site, in order.
type span struct {
	namespace, name, id string
	legs                []*leg
}

// A leg is one site of a span.
type leg struct {
	site string
	// conn is nil for a site that the hub does not follow, and rollout for one that does not have it.
	conn    *connection
	rollout *opslogv1.OpsRollout
}

// readSpans returns the rollouts with a name, or with none all of them. An error at one site fails it, since a part would pass for absent.
func readSpans(ctx context.Context, conns []*connection, name string) (spans []*span, _ error) {
	for _, c := range conns {
		rollouts, err := c.readRollouts(ctx, name)
		if err != nil {
			return nil, err
		}
		for _, rollout := range rollouts {
			own := &leg{site: c.siteName(), conn: c.in(rollout.Namespace), rollout: rollout}
			shared := rollout.Spec.ID != "" && slices.Contains(rollout.Spec.Sites, own.site)
			i := slices.IndexFunc(spans, func(s *span) bool { return s.holds(rollout) && s.legAt(own.site) != nil })
			switch {
			case shared && i >= 0:
				*spans[i].legAt(own.site) = *own
			case shared:
				spans = append(spans, newSpan(conns, own))
			default:
				spans = append(spans, &span{rollout.Namespace, rollout.Name, rollout.Spec.ID, []*leg{own}})
			}
		}
	}
	return spans, nil
}

func newSpan(conns []*connection, known *leg) *span {
	s := &span{namespace: known.rollout.Namespace, name: known.rollout.Name, id: known.rollout.Spec.ID}
	for _, site := range known.rollout.Spec.Sites {
		l := &leg{site: site}
		if i := slices.IndexFunc(conns, func(c *connection) bool { return c.siteName() == site }); site == known.site {
			l = known
		} else if i >= 0 {
			l.conn = conns[i].in(s.namespace)
		}
		s.legs = append(s.legs, l)
	}
	return s
}

func (s *span) holds(r *opslogv1.OpsRollout) bool {
	return s.namespace == r.Namespace && s.name == r.Name && s.id == r.Spec.ID
}

func (s *span) legAt(site string) *leg {
	if i := slices.IndexFunc(s.legs, func(l *leg) bool { return l.site == site }); i >= 0 {
		return s.legs[i]
	}
	return nil
}

// present returns the legs that have the rollout.
func (s *span) present() []*leg {
	return slices.DeleteFunc(slices.Clone(s.legs), func(l *leg) bool { return l.rollout == nil })
}

func (c *connection) readRollouts(ctx context.Context, name string) (rollouts []*opslogv1.OpsRollout, err error) {
	if c.site != nil {
		return c.rolloutsAtHub(ctx, name)
	}
	var items []unstructured.Unstructured
	if name != "" && c.namespace != "" {
		one := kubeapi.Object(record.KindOpsRollout)
		if err = c.get(ctx, record.KindOpsRollout, name, one); apierrors.IsNotFound(err) {
			return nil, nil
		}
		items = append(items, *one)
	} else {
		items, err = c.listAll(ctx, record.KindOpsRollout, metav1.ListOptions{})
	}
	if err != nil {
		return nil, err
	}
	for _, item := range items {
		rollout := &opslogv1.OpsRollout{}
		if err := decode(&item, rollout); err != nil {
			return nil, err
		}
		if name == "" || rollout.Name == name {
			rollouts = append(rollouts, rollout)
		}
	}
	return rollouts, nil
}

// rolloutsAtHub gives them as far as the commands read them. The log has their progress in its decisions, and not in their status.
// It also renews what is known of the site, which the hub reads first: a release that has gone by then shows in its rollout.
func (c *connection) rolloutsAtHub(ctx context.Context, name string) (rollouts []*opslogv1.OpsRollout, _ error) {
	found, err := c.site.hub.OpsRollouts(ctx, explain.OpsRolloutQuery{Namespace: c.namespace, Name: name, Targets: true})
	if err != nil || len(found.Sites) != 1 {
		return nil, cmp.Or(err, fmt.Errorf("the hub cannot read its copy of site %s at present", c.site.Name))
	}
	c.site.Site = found.Sites[0]
	for _, item := range slices.DeleteFunc(found.Items, func(item explain.OpsRollout) bool { return item.Deleted }) {
		r := &opslogv1.OpsRollout{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: item.Namespace, Name: item.Name, UID: types.UID(item.UID), CreationTimestamp: metav1.NewTime(item.Created),
				Annotations: map[string]string{apis.AnnotationPaused: strconv.FormatBool(item.Paused)},
			},
			Spec:   opslogv1.OpsRolloutSpec{ID: item.ID, Sites: item.Sites, After: item.After, Template: &opslogv1.OpTemplate{}},
			Status: opslogv1.OpsRolloutStatus{Phase: item.Phase, Counts: item.Counts, StoppedAt: item.StoppedAt, Targets: item.Targets},
		}
		if r.Spec.Template.Spec.Type = item.Type; item.Released {
			r.Annotations[opslogv1.AnnotationReleased] = "true"
		}
		if item.Ending != nil {
			r.Status.Conditions = []metav1.Condition{{Type: opslogv1.ConditionReady, Message: item.Ending.Message}}
		} else if len(item.Waits) > 0 {
			r.Status.Conditions = []metav1.Condition{{Type: opslogv1.ConditionWaiting, Message: item.Waits[0].Detail}}
		}
		rollouts = append(rollouts, r)
	}
	return rollouts, nil
}

// findSpan returns the one rollout with a name. Sites, if there are any, narrow the choice and not the rollout.
func findSpan(ctx context.Context, conns []*connection, name string, sites []string) (*span, error) {
	spans, err := readSpans(ctx, conns, name)
	switch spans = spansAt(spans, sites); {
	case err != nil:
		return nil, err
	case len(spans) == 0:
		return nil, missingRollout{name, conns[0].namespace}
	case len(spans) > 1:
		places := texts(spans, func(s *span) string { return s.namespace + s.present()[0].conn.atSite() })
		return nil, fmt.Errorf("%d rollouts are named %s, in %s; choose one with -n or --site", len(spans), name, listOrNone(places))
	}
	return spans[0], nil
}

func spansAt(spans []*span, sites []string) []*span {
	return slices.DeleteFunc(spans, func(s *span) bool {
		return len(sites) > 0 && !slices.ContainsFunc(s.legs, func(l *leg) bool { return slices.Contains(sites, l.site) })
	})
}

type missingRollout struct{ name, namespace string }

func (e missingRollout) Error() string {
	if e.namespace == "" {
		return fmt.Sprintf("there is no rollout %q", e.name)
	}
	return fmt.Sprintf("there is no rollout %q in namespace %q", e.name, e.namespace)
}

func (s *span) refresh(ctx context.Context) error {
	for _, l := range s.legs {
		if l.conn == nil {
			continue
		}
		found, err := l.conn.readRollouts(ctx, s.name)
		if err != nil {
			return err
		}
		// Without an id, only the UID tells it from a later one of the name.
		same := len(found) == 1 && s.holds(found[0]) && (s.id != "" || l.rollout != nil && l.rollout.UID == found[0].UID)
		if l.rollout = nil; same {
			l.rollout = found[0]
		}
	}
	return nil
}

func (l *leg) phase() opslogv1.RolloutPhase {
	return cmp.Or(l.rollout.Status.Phase, opslogv1.RolloutPending)
}

// awaitsRelease reports whether the site is yet to be told that the one before it has succeeded.
func (l *leg) awaitsRelease() bool {
	return l.rollout != nil && l.rollout.Spec.After != "" && l.rollout.Annotations[opslogv1.AnnotationReleased] == "" && !l.phase().Final()
}

// heldRelease returns the longest-lived release that the hub holds for the site, or nil.
func (l *leg) heldRelease() (held *explain.Release) {
	if l.conn == nil || l.conn.site == nil || l.rollout == nil {
		return nil
	}
	for _, r := range l.conn.site.Releases {
		ours := r.Namespace == l.rollout.Namespace && r.Rollout == l.rollout.Name && r.ID == l.rollout.Spec.ID
		if ours && (held == nil || r.Expires.After(held.Expires)) {
			held = &r
		}
	}
	return held
}

func (l *leg) lacksRelease() bool {
	return l.awaitsRelease() && l.conn.site != nil && l.heldRelease() == nil
}

// message says what the site's part waits for, or how it has ended.
func (l *leg) message() string {
	for _, kind := range []string{opslogv1.ConditionWaiting, opslogv1.ConditionStalled, opslogv1.ConditionReady} {
		if c := meta.FindStatusCondition(l.rollout.Status.Conditions, kind); c != nil && c.Message != "" {
			return strings.ReplaceAll(c.Message, "\n", " ")
		}
	}
	if l.rollout.Status.Phase == "" {
		return "not yet taken up by an engine"
	}
	return ""
}

// opType returns the type of its ops, which only a list of requests can mix.
func (s *span) opType() string {
	var all []string
	for _, l := range s.present() {
		if template := l.rollout.Spec.Template; template != nil {
			all = append(all, string(template.Spec.Type))
		}
		all = append(all, texts(l.rollout.Spec.Requests, func(r opslogv1.Request) string { return string(r.Spec.Type) })...)
	}
	slices.Sort(all)
	return strings.Join(slices.Compact(all), ",")
}

// rolloutName takes rollout/NAME, and what kubectl -o name prints.
func rolloutName(arg string) (name string, prefixed bool) {
	kind, name, found := strings.Cut(arg, "/")
	kind, _, _ = strings.Cut(strings.ToLower(kind), ".")
	if found && slices.Contains([]string{"rollout", "rollouts", "opsrollout", "opsrollouts"}, kind) {
		return name, true
	}
	return arg, false
}
