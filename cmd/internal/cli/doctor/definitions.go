package doctor

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	ctrlclient "sigs.k8s.io/controller-runtime/pkg/client"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/workload/support"
)

// refusals names each definition and Cluster that standalone mode would refuse. It would still run the others.
func (c *checker) refusals(ctx context.Context) error {
	everywhere := []string{""}
	if err := checkEach(ctx, c, record.KindComponentDefinition, everywhere, support.CheckDefinition); err != nil {
		return err
	}
	if err := checkEach(ctx, c, record.KindShardingDefinition, everywhere, support.CheckSharding); err != nil {
		return err
	}
	return checkEach(ctx, c, record.KindCluster, c.namespaces, support.CheckManifest)
}

func checkEach[T any](ctx context.Context, c *checker, kind record.Kind, namespaces []string, check func(*T) error) error {
	if !c.served[kind] {
		return nil
	}
	name, before, count := kind.Name()+"s", len(c.checks), 0
	for _, namespace := range namespaces {
		// One object that cannot be read must not hide the others.
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(appsv1.GroupVersion.WithKind(kind.Name() + "List"))
		if err := c.api.List(ctx, &list, ctrlclient.InNamespace(namespace)); apierrors.IsForbidden(err) {
			return nil // The check of permissions says so.
		} else if err != nil {
			return err
		}
		count += len(list.Items)
		for _, item := range list.Items {
			object := new(T)
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, object); err != nil {
				c.add(name, warn, standalone, "%s cannot be read: %v", ctrlclient.ObjectKeyFromObject(&item), err)
			} else if err := check(object); err != nil {
				c.add(name, warn, standalone, "%v", err)
			}
		}
	}
	if count > 0 && len(c.checks) == before {
		c.add(name, pass, standalone, "none of %d uses a refused field", count)
	}
	return nil
}
