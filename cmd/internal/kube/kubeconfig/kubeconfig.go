// Package kubeconfig turns kubectl's connection flags into a client's configuration.
package kubeconfig

import (
	"cmp"
	"errors"
	"fmt"

	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/ptr"
)

// ErrNone means that nothing says where the cluster is.
var ErrNone = errors.New("no kubeconfig names a cluster: pass --kubeconfig or --context, or set KUBECONFIG")

// Load returns the configuration that the flags name. It never guesses a server.
func Load(kube *genericclioptions.ConfigFlags) (*rest.Config, error) {
	config, err := kube.ToRESTConfig()
	guessed := err == nil && guessedServer(kube, config.Host)
	if clientcmd.IsEmptyConfig(err) || guessed {
		return nil, ErrNone
	}
	if err != nil {
		return nil, fmt.Errorf("cannot load the kubeconfig: %w", err)
	}
	return config, nil
}

// guessedServer reports whether host is only client-go's fallback, which is
// whatever happens to listen on localhost:8080.
func guessedServer(kube *genericclioptions.ConfigFlags, host string) bool {
	if host != clientcmd.ClusterDefaults.Server || ptr.Deref(kube.APIServer, "") != "" {
		return false
	}
	raw, err := kube.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return true
	}
	name := ptr.Deref(kube.ClusterName, "")
	if current := raw.Contexts[cmp.Or(ptr.Deref(kube.Context, ""), raw.CurrentContext)]; current != nil {
		name = cmp.Or(name, current.Cluster)
	}
	return raw.Clusters[name] == nil || raw.Clusters[name].Server != host
}
