package uninstall

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	ctrlclient "sigs.k8s.io/controller-runtime/pkg/client"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/cmd/internal/cli/kubeapi"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// releaseRolls puts back the update strategies that an engine has set in order to hold rolls.
func (r *releaser) releaseRolls(ctx context.Context, namespace string) error {
	isMarker := func(key string) bool { return strings.HasPrefix(key, record.HeldPrefix) }
	clusters, err := r.list(ctx, record.KindCluster, namespace)
	for _, o := range clusters {
		if r.running[o.GetNamespace()] == nil && slices.ContainsFunc(slices.Collect(maps.Keys(o.GetAnnotations())), isMarker) {
			release := func() error { return r.releaseRoll(ctx, o.GetNamespace(), o.GetName()) }
			err = errors.Join(err, retry.RetryOnConflict(retry.DefaultBackoff, release))
		}
	}
	return err
}

func (r *releaser) releaseRoll(ctx context.Context, namespace, name string) error {
	o, cluster := kubeapi.Object(record.KindCluster), &appsv1.Cluster{}
	if err := r.api.Get(ctx, ctrlclient.ObjectKey{Namespace: namespace, Name: name}, o); err != nil {
		return ctrlclient.IgnoreNotFound(err)
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, cluster); err != nil {
		return fmt.Errorf("cannot put back the update strategy of Cluster %s/%s: %w", namespace, name, err)
	}
	l := &layout.Layout{Object: &record.Object{ResourceVersion: o.GetResourceVersion(), Annotations: o.GetAnnotations()}}
	components := layout.ComponentsOf(cluster)
	edit := draft.Edit(l.Object, layout.ReleaseAll(l.Object.Annotations, components), "")
	if err := r.api.Patch(ctx, o.DeepCopy(), ctrlclient.RawPatch(types.JSONPatchType, edit.Body)); err != nil {
		return err
	}
	for _, c := range components {
		if l.Held(c) != nil {
			fmt.Fprintf(r.out, "Component %s of Cluster %s/%s has its own update strategy back. "+
				"KubeBlocks updates the pods that are left, whatever held them.\n", c.Name, namespace, name)
		}
	}
	return nil
}
