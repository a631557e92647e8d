package source

import (
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
)

// Beside gives a command that has kubectl's flags, where --server is the API server, a way to ask an engine too.
func Beside(cmd *cobra.Command, kube *genericclioptions.ConfigFlags) *Flags {
	f := &Flags{kube: kube}
	cmd.Flags().StringVar(&f.server, "engine", "", "URL of the engine that --plan asks (default $OPSLOG_SERVER, or "+defaultServer+")")
	f.OrCluster(cmd)
	return f
}

// Kube returns the flags by which a reading command can reach Kubernetes too.
func (f *Flags) Kube() *genericclioptions.ConfigFlags { return f.kube }
