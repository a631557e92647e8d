package complete

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/cmd/internal/cli/kubeapi"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/cmd/internal/kube/kubeconfig"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

// defaultTimeout is short, because the user's prompt is frozen meanwhile.
const defaultTimeout = 2 * time.Second

// A finder returns names. It returns none on any error, which a shell has no place to show.
type finder func(context.Context, line) []string

// A line is what has been typed so far.
type line struct {
	kube *genericclioptions.ConfigFlags
	args []string
	// allNamespaces is -A.
	allNamespaces bool
	// elsewhere says that the command is about a file or a hub's site, and so not about the kubeconfig's cluster.
	elsewhere bool
}

func lookUp(cmd *cobra.Command, args []string, find finder) []string {
	klog.SetLogger(klog.Logger{})
	l := line{kube: kubeFlags(cmd), args: args}
	l.elsewhere = slices.ContainsFunc([]string{"from", "site", "hub", "all-sites"}, cmd.Flags().Changed)
	l.allNamespaces, _ = cmd.Flags().GetBool("all-namespaces")
	timeout, _ := clientcmd.ParseTimeout(*l.kube.Timeout)
	names, _ := kubeconfig.Within(cmd.Context(), cmp.Or(timeout, defaultTimeout),
		func(ctx context.Context) ([]string, error) { return find(ctx, l), nil })
	return names
}

// kubeFlags returns the connection flags that cmd was given.
func kubeFlags(cmd *cobra.Command) *genericclioptions.ConfigFlags {
	kube, flags := genericclioptions.NewConfigFlags(true), pflag.NewFlagSet("", pflag.ContinueOnError)
	kube.AddFlags(flags)
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flags.Lookup(flag.Name) == nil || source.Redefines(cmd, flag.Name) {
			return
		}
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			_ = flags.Set(flag.Name, value) // A flag of the same type has taken it.
		}
	})
	return kube
}

func (l line) connect() (config *rest.Config, namespace string, ok bool) {
	config, err := kubeconfig.Load(l.kube)
	if err != nil || l.elsewhere {
		return nil, "", false
	}
	config.WarningHandlerWithContext = rest.NoWarnings{}
	if config.ExecProvider != nil {
		config.ExecProvider.StdinUnavailable = true
	}
	if !l.allNamespaces {
		namespace, _, err = l.kube.ToRawKubeConfigLoader().Namespace()
	}
	return config, namespace, err == nil
}

func (l line) list(ctx context.Context, resource schema.GroupVersionResource, namespaced bool, selector string) (names []string) {
	config, namespace, ok := l.connect()
	if !ok {
		return nil
	}
	if !namespaced {
		namespace = ""
	}
	api, err := metadata.NewForConfig(config)
	if err != nil {
		return nil
	}
	list, err := api.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil
	}
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names
}

// cluster returns the spec of the Cluster that the line names, or an empty one.
func (l line) cluster(ctx context.Context) appsv1.ClusterSpec {
	var cluster appsv1.Cluster
	if config, namespace, ok := l.connect(); ok && len(l.args) > 0 {
		if api, err := kubeapi.New(config, ""); err == nil {
			_ = api.Get(ctx, client.ObjectKey{Namespace: namespace, Name: l.args[0]}, &cluster)
		}
	}
	return cluster.Spec
}

func named(kind record.Kind) finder {
	return func(ctx context.Context, l line) []string { return l.list(ctx, kinds.Get(kind).GVR(), true, "") }
}

func subjects(ctx context.Context, l line) []string {
	return append(named(record.KindOpsRequest)(ctx, l), prefixedClusters(ctx, l)...)
}

func opsAndRollouts(ctx context.Context, l line) []string {
	return append(named(record.KindOpsRequest)(ctx, l), prefixed(rolloutPrefix, named(record.KindOpsRollout)(ctx, l))...)
}

func definitionThenCluster(ctx context.Context, l line) []string {
	switch len(l.args) {
	case 0:
		return l.list(ctx, kinds.Get(record.KindOpsDefinition).GVR(), false, "")
	case 1:
		return named(record.KindCluster)(ctx, l)
	}
	return nil
}

func prefixedClusters(ctx context.Context, l line) []string {
	return prefixed(clusterPrefix, named(record.KindCluster)(ctx, l))
}

func namespaces(ctx context.Context, l line) []string {
	return l.list(ctx, corev1.SchemeGroupVersion.WithResource("namespaces"), false, "")
}

func contexts(_ context.Context, l line) []string {
	config, _ := l.kube.ToRawKubeConfigLoader().RawConfig()
	return slices.Collect(maps.Keys(config.Contexts))
}

func components(ctx context.Context, l line) (names []string) {
	spec := l.cluster(ctx)
	for _, component := range spec.ComponentSpecs {
		names = append(names, component.Name)
	}
	for _, sharding := range spec.Shardings {
		names = append(names, sharding.Name)
	}
	return names
}

func instances(ctx context.Context, l line) []string {
	if len(l.args) == 0 {
		return nil
	}
	return l.list(ctx, kinds.Get(record.KindPod).GVR(), true, apis.LabelInstance+"="+l.args[0]+","+apis.LabelWorkloadInstance)
}

func offlineInstances(ctx context.Context, l line) (names []string) {
	for _, component := range l.cluster(ctx).ComponentSpecs {
		names = append(names, component.OfflineInstances...)
	}
	return names
}
