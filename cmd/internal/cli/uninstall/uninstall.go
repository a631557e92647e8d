// Package uninstall is the command that lets go of what a removed engine held.
package uninstall

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	ctrlclient "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/cmd/internal/cli/kubeapi"
	"github.com/opslog/opslog/cmd/internal/kube/kubeconfig"
	"github.com/opslog/opslog/cmd/internal/kube/kubelease"
	"github.com/opslog/opslog/deploy/permissions"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store/view"
)

// Command returns `opslog uninstall`.
func Command() *cobra.Command {
	var mode string
	var namespaces []string
	flags := genericclioptions.NewConfigFlags(true)
	cmd := &cobra.Command{
		Use:   "uninstall --mode MODE",
		Short: "Take the engine's finalizers off ops and Clusters, once it has stopped",
		Long: `Take the engine's finalizers off ops and Clusters, so that they can be deleted
without it, and delete its Lease, so that an engine on any log may start. Stop
the engine first. This deletes nothing else, and an engine that is started
again puts the finalizers and the Lease back.

After operate mode it also puts back the update strategy of each component whose
roll is held. KubeBlocks then finishes that roll, even one that was paused.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !slices.Contains(permissions.Modes, strings.ToLower(mode)) {
				return fmt.Errorf("--mode takes the mode that the engine ran in: observe, operate or standalone, not %q", mode)
			}
			config, err := kubeconfig.Load(flags)
			if err != nil {
				return err
			}
			config.QPS = -1
			r := releaser{out: cmd.OutOrStdout()}
			if r.api, err = kubeapi.New(config, view.Engine); err != nil {
				return err
			}
			if len(namespaces) == 0 {
				namespaces = []string{metav1.NamespaceAll}
			}
			kinds := finalized(record.Mode(strings.ToLower(mode)))
			if len(kinds) > 0 {
				if r.running, err = vacate(cmd.Context(), config, namespaces); err != nil {
					return err
				}
			}
			if record.Mode(strings.ToLower(mode)) == record.ModeOperate {
				for _, namespace := range namespaces {
					err = errors.Join(err, r.releaseRolls(cmd.Context(), namespace))
				}
			}
			for _, kind := range kinds {
				for _, namespace := range namespaces {
					err = errors.Join(err, r.releaseAll(cmd.Context(), kind, namespace))
				}
			}
			if slices.Contains(kinds, record.KindCluster) {
				for _, namespace := range namespaces {
					err = errors.Join(err, r.nameBudgets(cmd.Context(), namespace))
				}
			}
			fmt.Fprintf(r.out, "Finalizers taken off: %d.\n", r.released)
			return err
		},
	}
	cmd.Flags().StringVar(&mode, "mode", "", "the mode that the engine ran in")
	cmd.Flags().StringSliceVar(&namespaces, "namespaces", nil, "only these namespaces")
	flags.Namespace = nil
	flags.AddFlags(cmd.Flags())
	return cmd
}

// finalized returns the kinds on which an engine puts a finalizer, ops before the Clusters that own them.
// The finalizers have KubeBlocks' names, so only the mode says whose they are.
func finalized(mode record.Mode) (found []record.Kind) {
	for _, row := range slices.Backward(kinds.All()) {
		if slices.Contains(row.FinalizedIn, mode) {
			found = append(found, row.Kind)
		}
	}
	return found
}

// vacate deletes the engine's Leases, and returns those of other engines, whose namespaces are to be left alone.
func vacate(ctx context.Context, config *rest.Config, namespaces []string) (kubelease.Leases, error) {
	client, err := coordinationclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	running, err := kubelease.Vacate(ctx, client, namespaces)
	if err != nil {
		return nil, err
	}
	for _, namespace := range namespaces {
		if l := running.For(namespace); l != nil {
			return nil, fmt.Errorf("an engine still runs in %s, on the log kept at %s; stop it first", l.Scope(), l.Holder().Location)
		}
	}
	return running, nil
}

type releaser struct {
	running  kubelease.Leases
	api      ctrlclient.Client
	out      io.Writer
	released int
}

func (r *releaser) list(ctx context.Context, kind record.Kind, namespace string) ([]unstructured.Unstructured, error) {
	list := kubeapi.List(kind)
	err := r.api.List(ctx, list, ctrlclient.InNamespace(namespace))
	return list.Items, ctrlclient.IgnoreNotFound(err)
}

func (r *releaser) releaseAll(ctx context.Context, kind record.Kind, namespace string) error {
	if kind == record.KindCluster {
		components, err := r.list(ctx, record.KindComponent, namespace)
		if err != nil {
			return err
		}
		if len(components) > 0 {
			fmt.Fprintln(r.out, "KubeBlocks manages the Clusters here, so they keep their finalizers.")
			return nil
		}
	}
	objects, err := r.list(ctx, kind, namespace)
	for _, o := range objects {
		if r.running[o.GetNamespace()] == nil && slices.ContainsFunc(o.GetFinalizers(), kinds.Get(kind).OwnFinalizer) {
			release := func() error { return r.release(ctx, kind, o.GetNamespace(), o.GetName()) }
			err = errors.Join(err, retry.RetryOnConflict(retry.DefaultBackoff, release))
		}
	}
	return err
}

// nameBudgets tells of the budgets that stay. They still guard the quorum, but no evicted pod comes back.
func (r *releaser) nameBudgets(ctx context.Context, namespace string) error {
	budgets, err := r.list(ctx, record.KindBudget, namespace)
	if apierrors.IsForbidden(err) {
		return nil // Nor could an engine with these permissions make one.
	}
	for _, o := range budgets {
		if r.running[o.GetNamespace()] == nil && o.GetAnnotations()[record.AnnotationApplied] != "" {
			fmt.Fprintf(r.out, "PodDisruptionBudget %s/%s stays, and blocks drains once a pod is gone, since nothing replaces it. "+
				"To lift it: kubectl delete pdb -n %[1]s %[2]s\n", o.GetNamespace(), o.GetName())
		}
	}
	return err
}

func (r *releaser) release(ctx context.Context, kind record.Kind, namespace, name string) error {
	o := kubeapi.Object(kind)
	if err := r.api.Get(ctx, ctrlclient.ObjectKey{Namespace: namespace, Name: name}, o); err != nil {
		return ctrlclient.IgnoreNotFound(err)
	}
	// Here the finalizer is all that keeps a protected database's spec.
	policy, _, _ := unstructured.NestedString(o.Object, "spec", "terminationPolicy")
	if o.GetDeletionTimestamp() != nil && policy == string(appsv1.DoNotTerminate) {
		fmt.Fprintf(r.out, "Cluster %s/%s keeps its finalizer: it was deleted, and its terminationPolicy is DoNotTerminate.\n",
			namespace, name)
		return nil
	}
	patch := ctrlclient.MergeFromWithOptions(o.DeepCopy(), ctrlclient.MergeFromWithOptimisticLock{})
	o.SetFinalizers(slices.DeleteFunc(o.GetFinalizers(), kinds.Get(kind).OwnFinalizer))
	err := r.api.Patch(ctx, o, patch)
	if err != nil {
		return err
	}
	if r.released++; policy == string(appsv1.DoNotTerminate) {
		fmt.Fprintf(r.out, "Cluster %s/%s is DoNotTerminate: if it is deleted, its pods run for as long as the ConfigMap %s exists.\n",
			namespace, name, apis.AnchorName(name))
	}
	return nil
}
