package cluster

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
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
		deleted, err := deletedClaims(r, c, scaling.ScaleIn)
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

func deletedClaims(r *request, c component, in *opsv1.ScaleIn) ([]string, error) {
	members := []string{c.Name}
	if c.sharded {
		if *cmp.Or(in.ReplicaChanges, new(int32)) > c.Replicas {
			return nil, fmt.Errorf("its shards have only %d replicas", c.Replicas)
		}
		var err error
		if members, err = shardsWithClaims(r, c); err != nil {
			return nil, err
		}
	}
	policy := c.PersistentVolumeClaimRetentionPolicy
	var claims []string
	for _, member := range members {
		removed, err := removedInstances(apis.WorkloadName(r.cluster.Name, member), c, in)
		if err != nil || policy != nil && policy.WhenScaled == appsv1.RetentionRetain {
			return nil, err
		}
		for _, instance := range removed {
			for _, template := range c.claimTemplates(instance.Template) {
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

func removedInstances(workload string, c component, in *opsv1.ScaleIn) ([]apis.Instance, error) {
	before, err := apis.Instances(workload, c.Replicas, c.Instances, c.OfflineInstances)
	if err != nil {
		return nil, err
	}
	losses := map[string]int32{}
	for _, name := range in.OnlineInstancesToOffline {
		instance, _ := apis.ParseInstance(workload, name)
		losses[instance.Template]++
	}
	for _, change := range in.Instances {
		losses[change.Name] = change.ReplicaChanges
	}
	total := losses[""]
	templates := slices.Clone(c.Instances)
	for i, t := range templates {
		templates[i].Replicas = new(t.ReplicaCount() - losses[t.Name])
		total += losses[t.Name]
	}
	if in.ReplicaChanges != nil {
		total = *in.ReplicaChanges
	}
	if total > c.Replicas {
		return nil, fmt.Errorf("it has only %d replicas", c.Replicas)
	}
	after, err := apis.Instances(workload, c.Replicas-total, templates, slices.Concat(c.OfflineInstances, in.OnlineInstancesToOffline))
	if err != nil {
		return nil, err
	}
	kept := make(map[string]bool, len(after))
	for _, instance := range after {
		kept[instance.Name] = true
	}
	return slices.DeleteFunc(before, func(instance apis.Instance) bool { return kept[instance.Name] }), nil
}
