// Package dumper is opslog dump, which saves what why can use in a file that may be shared.
package dumper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/cmd/internal/kube/kubeconfig"
	"github.com/opslog/opslog/events/disk"
	"github.com/opslog/opslog/events/dump"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
)

const defaultTimeout = 2 * time.Minute

// Command returns opslog dump.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dump [cluster/NAME] --to FILE",
		Short: "Save all that why can use, redacted, for a bug report",
		Long: `Write one file with all that why can use for a Cluster, a namespace or (-A) every namespace.
It reads Kubernetes through the kubeconfig, and needs no engine. opslog why --from FILE reads it.

Secrets are taken out, and no container's log is read. The names of objects, nodes and images stay.`,
		Example: `  opslog dump cluster/orders -n prod --to dump.json
  opslog dump -n prod --to - | gzip > prod.json.gz`,
		Args: cobra.MaximumNArgs(1),
	}
	kube := genericclioptions.NewConfigFlags(true)
	kube.AddFlags(cmd.Flags())
	source.HideRareFlags(cmd)
	to := cmd.Flags().String("to", "", "the file to write, or - for standard output")
	allNamespaces := cmd.Flags().BoolP("all-namespaces", "A", false, "cover every namespace")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cluster, err := clusterName(args)
		if err = cmp.Or(err, checkTarget(*to)); err != nil {
			return err
		}
		config, err := kubeconfig.Load(kube)
		if err != nil {
			return err
		}
		namespace, _, err := kube.ToRawKubeConfigLoader().Namespace()
		if err != nil {
			return fmt.Errorf("cannot load the kubeconfig: %w", err)
		}
		if *allNamespaces {
			namespace = ""
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), cmp.Or(config.Timeout, defaultTimeout))
		defer cancel()
		saved, err := take(ctx, config, namespace, cluster)
		if err != nil {
			return err
		}
		return write(cmd, saved, *to)
	}
	return cmd
}

// clusterName returns "" for all Clusters.
func clusterName(args []string) (string, error) {
	if len(args) == 0 {
		return "", nil
	}
	kind, name, _ := strings.Cut(args[0], "/")
	// kubectl -o name prints the group too.
	kind, _, _ = strings.Cut(strings.ToLower(kind), ".")
	if name == "" || !slices.Contains([]string{"cluster", "clusters"}, kind) {
		return "", fmt.Errorf("dump takes cluster/NAME, not %q; a Cluster's dump has its ops, and a namespace goes in -n", args[0])
	}
	return name, nil
}

func checkTarget(to string) error {
	if to == "" {
		return errors.New("dump needs --to FILE, or --to - for standard output")
	}
	// A link, such as /dev/stdout, would itself be replaced.
	if info, err := os.Lstat(to); to != "-" && err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("--to %s: it is not a regular file; --to - writes to standard output", to)
	}
	return nil
}

func write(cmd *cobra.Command, saved dump.Saved, to string) error {
	file, err := saved.Encode()
	if err != nil {
		return err
	}
	if to == "-" {
		to = "standard output"
		_, err = cmd.OutOrStdout().Write(file)
	} else {
		err = disk.WriteFile(to, file)
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", to, cmp.Or(errors.Unwrap(err), err))
	}
	clusters := 0
	for _, o := range saved.Objects {
		if o.Kind == record.KindCluster {
			clusters++
		}
	}
	stderr := cmd.ErrOrStderr()
	console.Linef(stderr, "Wrote %s to %s, for %s in %s.",
		explain.Count(len(saved.Objects), "object"), to, explain.Count(clusters, "Cluster"), explain.Scope(saved.Namespace))
	if gaps := saved.Gaps(); gaps != "" {
		console.Linef(stderr, "%s", gaps)
	}
	return nil
}
