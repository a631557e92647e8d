package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/executor/plan/layout"
	"github.com/opslog/opslog/executor/plan/ops"
	"github.com/opslog/opslog/executor/plan/workload"
)

const deletesClaims = "This deletes these claims, and the data on them:"

// announceDeletedClaims names the claims that op would delete. It reads the op, not the flags, so that it holds after --edit.
func announceDeletedClaims(r *request, op *opsv1.OpsRequest) error {
	ahead, err := scalingsAhead(r, op)
	if err != nil {
		return err
	}
	claims, err := deletedClaims(r, op, ahead)
	if len(ahead) == 0 {
		announce(r.cmd, deletesClaims, claims)
		return err
	}
	// What is queued may yet be cancelled, so the op is refused only if it holds neither way.
	instead, insteadErr := deletedClaims(r, op, nil)
	if err != nil && insteadErr != nil {
		return err
	}
	var names []string
	for _, other := range ahead {
		names = append(names, other.Name)
	}
	queue := strings.Join(names, ", ")
	if err != nil {
		notef(r.cmd, "Warning: after what is queued ahead (%s) this will fail: %v", queue, err)
	}
	announce(r.cmd, deletesClaims, claims)
	if !slices.Equal(instead, claims) {
		announce(r.cmd, fmt.Sprintf("If what is queued ahead (%s) is cancelled, it deletes these:", queue), instead)
	}
	return nil
}

// announceRollback names the claims that the cancelling of op would delete.
func announceRollback(cmd *cobra.Command, client *client, op *opsv1.OpsRequest) {
	if !slices.ContainsFunc(op.Spec.HorizontalScaling, func(h opsv1.HorizontalScaling) bool { return h.ScaleOut != nil }) {
		return
	}
	// To cancel takes no right to read more than the op.
	if claims, err := addedClaims(&request{cmd: cmd, client: client}, op); err != nil {
		notef(cmd, "This removes any pods that the op has added, and their claims unless the component retains them. They cannot be named: %v", err)
	} else {
		announce(cmd, deletesClaims, claims)
	}
}

func announce(cmd *cobra.Command, heading string, claims []string) {
	if len(claims) > 0 {
		notef(cmd, "%s", heading)
	}
	for _, claim := range claims {
		notef(cmd, "  %s", claim)
	}
}

// scalingsAhead returns, oldest first, the scalings whose edit comes before op's and is not yet in the Cluster.
func scalingsAhead(r *request, op *opsv1.OpsRequest) (ahead []*opsv1.OpsRequest, err error) {
	if op.Spec.Force && !op.Spec.EnqueueOnForce || !slices.ContainsFunc(op.Spec.HorizontalScaling, func(h opsv1.HorizontalScaling) bool { return h.ScaleIn != nil }) {
		return nil, nil
	}
	ahead, err = r.queued(opsv1.TypeHorizontalScaling)
	if apierrors.IsForbidden(err) {
		notef(r.cmd, "Warning: you may not list ops, and a scaling that is queued ahead changes which claims this deletes.")
		return nil, nil
	}
	return ahead, err
}

func deletedClaims(r *request, op *opsv1.OpsRequest, ahead []*opsv1.OpsRequest) (claims []string, err error) {
	owed := workload.PendingRemovals(r.cluster)
	for _, scaling := range op.Spec.HorizontalScaling {
		if scaling.ScaleIn == nil && scaling.Shards == nil && len(owed) == 0 {
			continue
		}
		before, err := findComponent(r.cluster, scaling.ComponentName)
		if err != nil {
			return nil, err
		}
		for _, other := range ahead {
			// One that is invalid changes nothing.
			before, _ = before.scaled(r, other)
		}
		after, err := before.scaled(r, op)
		if err != nil {
			return nil, fmt.Errorf("cannot scale component %q: %w", before.Name, err)
		}
		lost, err := lostClaims(r, before, after, scaling.Shards, owed)
		if err != nil {
			return nil, err
		}
		claims = append(claims, lost...)
	}
	return claims, nil
}

// addedClaims returns the claims of the members that op has added, unless they are retained.
func addedClaims(r *request, op *opsv1.OpsRequest) (claims []string, err error) {
	if r.cluster, err = clusterKind.get(r.cmd.Context(), r.client, op.Spec.ClusterName); err != nil {
		return nil, err
	}
	for _, before := range componentsOf(r.cluster) {
		// An op that has not started has saved nothing.
		last := op.Status.LastConfiguration.Components[before.Name]
		if last.Replicas == nil || last.Shards != nil {
			continue
		}
		before.Replicas, before.Instances, before.OfflineInstances = *last.Replicas, last.Instances, last.OfflineInstances
		after, err := before.scaled(r, op)
		if err != nil {
			return nil, err
		}
		lost, err := lostClaims(r, after, before, nil, nil)
		if err != nil {
			return nil, err
		}
		claims = append(claims, lost...)
	}
	return claims, nil
}

// scaled returns c after op. With an error it returns c itself.
func (c component) scaled(r *request, op *opsv1.OpsRequest) (_ component, err error) {
	for _, scaling := range op.Spec.HorizontalScaling {
		if scaling.ComponentName == c.Name {
			c.ClusterComponentSpec, err = ops.Scaled(apis.WorkloadName(r.cluster.Name, c.Name), c.ClusterComponentSpec, scaling, op.Annotations)
		}
	}
	return c, err
}

// lostClaims returns the claims of the members, and of the owed ones, that after no longer has. Shards is how many stay, or nil.
func lostClaims(r *request, before, after component, shards *int32, owed []string) (claims []string, err error) {
	if keep, _ := (&layout.Component{Spec: &before.ClusterComponentSpec}).Retention(); keep {
		return nil, nil
	}
	members := []string{before.Name}
	if before.sharded {
		if members, err = shardsWithClaims(r, before); err != nil {
			return nil, err
		}
	}
	for i, member := range members {
		name := apis.WorkloadName(r.cluster.Name, member)
		had, _ := apis.Instances(name, before.Replicas, before.Instances, before.OfflineInstances)
		for _, pod := range owed {
			if instance, ours := apis.ParseInstance(name, pod); ours && !slices.Contains(had, instance) {
				had = append(had, instance)
			}
		}
		stay, _ := apis.Instances(name, after.Replicas, after.Instances, after.OfflineInstances)
		if shards != nil && i >= int(*shards) {
			stay = nil
		}
		for _, instance := range had {
			if slices.Contains(stay, instance) {
				continue
			}
			for _, template := range before.claimTemplates(instance.Template) {
				claims = append(claims, apis.ClaimName(template.Name, instance.Name))
			}
		}
	}
	return claims, nil
}

// shardsWithClaims finds shards by their claims: their names are random, and not in the spec.
func shardsWithClaims(r *request, c component) ([]string, error) {
	claims, err := claimKind.list(r.cmd.Context(), r.client, matching(c.selector(r.cluster.Name)))
	var shards []string
	for _, claim := range claims {
		shards = append(shards, claim.object.Labels[apis.LabelComponent])
	}
	slices.Sort(shards)
	return slices.Compact(shards), err
}
