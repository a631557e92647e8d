package cluster

import (
	"fmt"
	"slices"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/executor/plan/ops"
)

// announceDeletedClaims names the claims that op would delete if it ran on the
// Cluster as it is now. It reads the op, not the flags, so that it holds after --edit.
func announceDeletedClaims(r *request, op *opsv1.OpsRequest) error {
	var claims []string
	for _, scaling := range op.Spec.HorizontalScaling {
		if scaling.ScaleIn == nil {
			continue
		}
		c, err := findComponent(r.cluster, scaling.ComponentName)
		if err != nil {
			return err
		}
		deleted, err := deletedClaims(r, c, scaling, op.Annotations)
		if err != nil {
			return fmt.Errorf("cannot scale in component %q: %w", c.Name, err)
		}
		claims = append(claims, deleted...)
	}
	if len(claims) > 0 {
		notef(r.cmd, "This deletes these claims, and the data on them:")
	}
	for _, claim := range claims {
		notef(r.cmd, "  %s", claim)
	}
	return nil
}

func deletedClaims(r *request, c component, scaling opsv1.HorizontalScaling, annotations map[string]string) ([]string, error) {
	of := func(member string) ([]string, error) {
		return ops.DeletedClaims(apis.WorkloadName(r.cluster.Name, member), &c.ClusterComponentSpec, scaling, annotations)
	}
	// For a sharding this only judges the request, which must hold even if no shard has a claim.
	claims, err := of(c.Name)
	if err != nil || !c.sharded {
		return claims, err
	}
	shards, err := shardsWithClaims(r, c)
	if err != nil {
		return nil, err
	}
	claims = nil
	for _, shard := range shards {
		deleted, err := of(shard)
		if err != nil {
			return nil, err
		}
		claims = append(claims, deleted...)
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
