package engine

import (
	"cmp"
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/cmd/internal/kube/kubeblocks"
	"github.com/opslog/opslog/cmd/internal/release"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

const discoveryTimeout = 15 * time.Second

// unthrottled returns a config for the few requests that must neither queue nor hang.
func unthrottled(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.QPS, config.Timeout = -1, cmp.Or(config.Timeout, discoveryTimeout)
	return config
}

// discover checks that the mode can run here, and returns the settings that planners will read.
func (e *engine) discover(ctx context.Context) (record.Epoch, error) {
	epoch := record.Epoch{Mode: e.Mode, Version: release.Version(), Namespaces: e.Namespaces, ClusterDomain: e.ClusterDomain}
	objects, err := dynamic.NewForConfig(unthrottled(e.Kube))
	if err != nil {
		return epoch, err
	}
	api, err := discovery.NewDiscoveryClientForConfig(unthrottled(e.Kube))
	if err != nil {
		return epoch, err
	}
	resize := schema.GroupVersionResource{Version: "v1", Resource: "pods/resize"}
	if epoch.InPlaceResize, err = discovery.IsResourceEnabled(api, resize); err != nil {
		return epoch, fmt.Errorf("cannot reach the API server at %s: %w", e.Kube.Host, err)
	}
	if err := kubeblocks.CheckVersions(api); err != nil {
		return epoch, err
	}
	if e.Mode == record.ModeStandalone {
		e.addPodOptions(&epoch)
		if err := e.refuseKubeBlocks(ctx, api, objects); err != nil {
			return epoch, err
		}
	}
	if err := e.addTools(ctx, &epoch); err != nil {
		return epoch, err
	}
	if e.InstallCRDs {
		err = installCRDs(ctx, objects, "*.yaml", e.Logger)
	} else if e.InstallOpsRolloutCRD {
		err = installCRDs(ctx, objects, opsRolloutCRD, e.Logger)
	}
	if err != nil {
		return epoch, err
	}
	for _, kind := range kinds.Watched(e.Mode) {
		_, err := e.first(ctx, objects, kind)
		unreadable := apierrors.IsForbidden(err) || apierrors.IsNotFound(err)
		switch {
		case err == nil:
			epoch.Kinds = append(epoch.Kinds, kind)
		case unreadable && !kinds.Get(kind).Required(e.Mode):
			e.Logger.Warn("a kind cannot be read; opslog doctor says what is lost", "kind", kind, "error", err)
		case apierrors.IsNotFound(err):
			return epoch, fmt.Errorf("the CRD for %s is not installed: "+
				"install KubeBlocks 1.0 or 1.1, or run with --mode standalone --install-crds", kind)
		case apierrors.IsForbidden(err) && len(e.Namespaces) == 0:
			return epoch, fmt.Errorf("%s mode needs to read every %s (with only Roles, add --namespaces): %w", e.Mode, kind, err)
		default:
			return epoch, fmt.Errorf("%s mode needs to read every %s: %w", e.Mode, kind, err)
		}
	}
	if epoch.JudgesDefinitions, err = e.judgesDefinitions(ctx); err != nil {
		return epoch, err
	}
	epoch.Forbidden, err = e.forbidden(ctx)
	return epoch, err
}

// first returns some object of a kind, or nil, having listed every watched namespace.
func (e *engine) first(ctx context.Context, objects dynamic.Interface, kind record.Kind) (found *unstructured.Unstructured, err error) {
	gvr, namespaced := kinds.Resource(kind)
	namespaces := e.Namespaces
	if !namespaced || len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, namespace := range namespaces {
		list, err := objects.Resource(gvr).Namespace(namespace).List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return nil, err
		}
		if len(list.Items) > 0 {
			found = &list.Items[0]
		}
	}
	return found, nil
}

// refuseKubeBlocks keeps two controllers from fighting over the same pods.
func (e *engine) refuseKubeBlocks(ctx context.Context, api discovery.DiscoveryInterface, objects dynamic.Interface) error {
	for _, kind := range kubeblocks.WorkloadKinds {
		gvr, _ := kinds.Resource(kind)
		served, err := discovery.IsResourceEnabled(api, gvr)
		var found *unstructured.Unstructured
		if served {
			found, err = e.first(ctx, objects, kind)
		}
		if err != nil {
			return fmt.Errorf("cannot tell whether KubeBlocks manages the Clusters here: %w", err)
		}
		if found != nil {
			return fmt.Errorf("standalone mode would fight KubeBlocks, which manages the Clusters here (%s %s/%s exists); "+
				"use --mode observe or --mode operate", kind, found.GetNamespace(), found.GetName())
		}
	}
	return nil
}
