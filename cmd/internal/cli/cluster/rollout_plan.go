package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/kubeapi"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/dryrun"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/plan/opsrollout"
)

// rolloutPlan is the JSON of a rollout's plan.
type rolloutPlan struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Targets are in the order in which they get their ops.
	Targets []plannedTarget `json:"targets"`
	LeftOut []leftOut       `json:"leftOut"`
}

type plannedTarget struct {
	Site      string `json:"site,omitempty"`
	Namespace string `json:"namespace"`
	Cluster   string `json:"cluster"`
	// Batch is 0 for a canary.
	Batch int32 `json:"batch"`
	// Refusal says why the op would not succeed. Plan is absent if it could not even be planned.
	Refusal string       `json:"refusal,omitempty"`
	Plan    *dryrun.Plan `json:"plan,omitempty"`
}

// leftOut is a Cluster that gets no op.
type leftOut struct {
	Site      string `json:"site,omitempty"`
	Namespace string `json:"namespace"`
	Cluster   string `json:"cluster"`
	Why       string `json:"why"`
}

// showRolloutPlan shows what the rollout of a verb would do.
func (f *requestFlags) showRolloutPlan(r *rollout) error {
	var engine *client.Client
	if r.parts[0].conn.site == nil {
		f.source.AllNamespaces(r.allNamespaces)
		s, err := f.source.Open(r.cmd)
		if err != nil {
			return err
		}
		engine = s.Client
	}
	if err := r.planTargets(engine); err != nil {
		return err
	}
	return r.showPlan(f.output == "json")
}

// planTargets asks the hub, or else the engine, for the plan of each op.
func (r *rollout) planTargets(engine *client.Client) error {
	for _, p := range r.parts {
		planner := engine
		if p.conn.site != nil {
			planner = p.conn.site.hub
		}
		for _, t := range p.changed() {
			if t.refusal != nil {
				continue
			}
			plan, err := planner.PlanRequest(r.cmd.Context(), t.Namespace, t.op.Object)
			if isAnswer(err) {
				t.refusal = err
				continue
			}
			if err == nil && t.uid != "" {
				err = sameCluster(plan, t.uid)
			}
			if err != nil {
				return err
			}
			if t.plan = &plan; plan.Failure != "" {
				t.refusal = errors.New(plan.Failure)
			}
		}
	}
	return nil
}

// isAnswer reports whether an error is about the one request, and so says nothing of the next.
func isAnswer(err error) bool {
	failure, ok := errors.AsType[*client.Error](err)
	return ok && slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusForbidden}, failure.Status)
}

func (r *rollout) plan() rolloutPlan {
	plan := rolloutPlan{Namespace: r.namespace, Name: r.name, Targets: []plannedTarget{}, LeftOut: []leftOut{}}
	for _, p := range r.parts {
		for i, t := range p.changed() {
			planned := plannedTarget{Site: p.conn.siteName(), Namespace: t.Namespace, Cluster: t.Name, Batch: r.pace.BatchOf(i), Plan: t.plan}
			if t.refusal != nil {
				planned.Refusal = t.refusal.Error()
			}
			plan.Targets = append(plan.Targets, planned)
		}
		for _, t := range p.targets {
			if t.leftOut != "" {
				plan.LeftOut = append(plan.LeftOut, leftOut{p.conn.siteName(), t.Namespace, t.Name, t.leftOut})
			}
		}
	}
	return plan
}

// showPlan prints the plan, and fails if an op would.
func (r *rollout) showPlan(asJSON bool) (err error) {
	plan := r.plan()
	if asJSON {
		err = console.PrintJSON(r.cmd.OutOrStdout(), plan)
	} else {
		err = r.printPlan(plan)
	}
	refused := slices.DeleteFunc(plan.Targets, func(t plannedTarget) bool { return t.Refusal == "" })
	if err == nil && len(refused) > 0 {
		names := texts(refused, func(t plannedTarget) string { return t.Namespace + "/" + t.Cluster })
		return console.Failed(fmt.Errorf("the op would not succeed for %d of %s: %s",
			len(refused), explain.Count(r.size(), "Cluster"), listOrNone(names)))
	}
	return err
}

func (r *rollout) printPlan(plan rolloutPlan) error {
	var b strings.Builder
	console.Linef(&b, "Plan for %s of %s. Nothing was changed.", r.what, explain.Count(r.size(), "Cluster"))
	for _, line := range r.outline() {
		console.Linef(&b, "%s", line)
	}
	for _, t := range plan.Targets {
		b.WriteString("\n")
		console.Linef(&b, "== %s: %s/%s", explain.Join(", ", t.Site, batchName(t.Batch)), t.Namespace, t.Cluster)
		if t.Plan != nil {
			if err := printPlanBody(&b, *t.Plan); err != nil {
				return err
			}
		}
		if t.Refusal != "" {
			console.Linef(&b, "It would not succeed: %s", t.Refusal)
		}
	}
	_, err := fmt.Fprint(r.cmd.OutOrStdout(), b.String())
	return err
}

// planRolloutFile plans an OpsRollout at the one site that a source has.
func planRolloutFile(cmd *cobra.Command, flags *source.Flags, manifest *unstructured.Unstructured) error {
	asked := &opslogv1.OpsRollout{}
	if err := decode(manifest, asked); err != nil {
		return err
	}
	spec, requests := asked.Spec, link.OpsOf(record.KindOpsRollout, manifest.Object)
	given := flagText(cmd, "namespace")
	if given != "" && asked.Namespace != "" && given != asked.Namespace {
		return fmt.Errorf("the rollout is in namespace %q, not %q", asked.Namespace, given)
	}
	usual, _, _ := flags.Kube().ToRawKubeConfigLoader().Namespace() // With no kubeconfig it is the default.
	own := cmp.Or(asked.Namespace, usual, metav1.NamespaceDefault)
	asked.Namespace = own
	if err := opsrollout.Check(asked); err != nil {
		return fmt.Errorf("the rollout can never work: %w", err)
	}
	named := slices.Concat(spec.Namespaces, texts(spec.Requests, func(r opslogv1.Request) string { return cmp.Or(r.Namespace, own) }))
	flags.AllNamespaces(spec.AllNamespaces || slices.ContainsFunc(named, func(namespace string) bool { return namespace != own }))
	s, err := flags.Open(cmd)
	if err != nil {
		return err
	}
	r := newRollout(cmd, "", cmp.Or(asked.Name, asked.GenerateName), own, spec)
	p := &part{conn: &connection{}}
	add := func(key record.Key, request *unstructured.Unstructured) {
		op := kubeapi.Object(record.KindOpsRequest)
		op.Object["spec"], _, _ = unstructured.NestedMap(request.Object, "spec")
		op.SetAnnotations(request.GetAnnotations())
		t := &target{Key: key, op: op, refusal: unstructured.SetNestedField(op.Object, key.Name, "spec", "clusterName")}
		p.targets = append(p.targets, t)
	}
	for i, request := range spec.Requests {
		add(record.Key{Namespace: cmp.Or(request.Namespace, r.namespace), Name: request.ClusterName}, requests[i])
	}
	if spec.Selector != nil {
		keys, err := selectFrom(cmd, s, &spec, r.namespace)
		if err != nil {
			return err
		}
		for _, key := range keys {
			if len(spec.Only) == 0 || slices.Contains(spec.Only, key.String()) {
				add(key, requests[0])
			}
		}
	}
	switch {
	case len(p.targets) == 0:
		return console.Failed(errors.New("no Cluster matches the rollout's selector"))
	case len(p.targets) > opslogv1.MaxTargets:
		return fmt.Errorf("it has %d Clusters, and a rollout takes at most %d", len(p.targets), opslogv1.MaxTargets)
	}
	r.what, _, _ = unstructured.NestedString(requests[0].Object, "spec", "type")
	r.parts = []*part{p}
	if err := r.planTargets(s.Client); err != nil {
		return err
	}
	return r.showPlan(flags.Output == "json")
}

// selectFrom returns the Clusters of a source that a spec selects.
func selectFrom(cmd *cobra.Command, s *source.Source, spec *opslogv1.OpsRolloutSpec, own string) (keys []record.Key, _ error) {
	namespaces := spec.Namespaces
	if spec.AllNamespaces {
		namespaces = []string{""}
	} else if len(namespaces) == 0 {
		namespaces = []string{own}
	}
	for _, namespace := range namespaces {
		found, err := (&connection{site: &remoteSite{hub: s.Client}, namespace: namespace}).selectClusters(cmd.Context(), spec.Selector)
		if client.IsForbidden(err) {
			return nil, fmt.Errorf("%w; --no-engine reads the Clusters with your own rights", err)
		} else if err != nil {
			return nil, err
		}
		keys = append(keys, found...)
	}
	slices.SortFunc(keys, compareKeys)
	return slices.Compact(keys), nil
}
