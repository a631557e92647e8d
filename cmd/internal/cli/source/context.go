package source

import (
	"context"
	"errors"
	"fmt"

	"github.com/opslog/opslog/cmd/internal/kube/kubeconfig"
)

// errOtherCluster means that an engine is not known to watch the Kubernetes cluster that the user means.
var errOtherCluster = errors.New("name that cluster's engine with --server or OPSLOG_SERVER, or the engine's cluster with --context")

// namesCluster reports whether the command line says which Kubernetes cluster it means.
func (f *Flags) namesCluster() bool {
	for _, flag := range []*string{f.kube.KubeConfig, f.kube.Context, f.kube.ClusterName, f.kube.APIServer} {
		if flag != nil && *flag != "" {
			return true
		}
	}
	return false
}

// checkEngine keeps a command from answering about another Kubernetes cluster than the user means. That is the one
// on the command line or, unless they named an engine, that of the current context, as it would be for kubectl.
func (f *Flags) checkEngine(ctx context.Context, engine *Source, named bool) error {
	explicit := f.namesCluster()
	if named && !explicit && !f.orCluster {
		return nil
	}
	status, err := engine.Status(ctx)
	// A hub watches no cluster, and there --site says which is meant.
	hub := status.Kubernetes == kubeconfig.Identity{}
	if err != nil || named && !explicit || hub && (*f.kube.Context == "" || f.site != "") {
		return err
	}
	config, err := kubeconfig.Load(f.kube)
	if err != nil {
		if explicit {
			return err
		}
		return nil // An engine needs no kubeconfig.
	}
	if hub {
		return fmt.Errorf("this is a hub, or an engine that does not say whether it watches the cluster at %s; use --site, or %w",
			config.Host, errOtherCluster)
	}
	switch same, err := status.Kubernetes.Reaches(ctx, config); {
	case same:
		return nil
	case err == nil:
		return fmt.Errorf("the engine of site %s watches another Kubernetes cluster than the one at %s; %w",
			status.Site, config.Host, errOtherCluster)
	default:
		return fmt.Errorf("cannot tell whether the engine of site %s watches the Kubernetes cluster at %s (%w); "+
			"to ask it all the same, give --server and no --context or --kubeconfig; or %w", status.Site, config.Host, err, errOtherCluster)
	}
}
