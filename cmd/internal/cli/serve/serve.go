// Package serve is the commands that own a data folder.
package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/opslog/opslog/cmd/internal/datadir"
	"github.com/opslog/opslog/cmd/internal/engine"
	"github.com/opslog/opslog/cmd/internal/kube/kubeconfig"
	"github.com/opslog/opslog/cmd/internal/server/admission"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
)

// Commands returns run and the commands that tend its data folder.
func Commands() []*cobra.Command {
	return []*cobra.Command{profiled(runCommand()), hubCommand(), profiled(rebuildCommand()), archiveCommand(), backupCommand(), restoreCommand(), recoverCommand()}
}

func runCommand() *cobra.Command {
	var options engine.Options
	var mode string
	var checkKeeping, checkHub func() error
	kube := genericclioptions.NewConfigFlags(true)
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the engine",
		Long: `Run the engine: record what happens to Clusters and their ops, and serve it.

In observe mode it writes nothing to Kubernetes. In operate mode it runs ops on
the pods that KubeBlocks manages. In standalone mode it makes the pods too.`,
		Example: "  opslog run\n  opslog run --mode standalone --install-crds --data /var/lib/opslog",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			options.Mode = record.Mode(strings.ToLower(mode))
			if !slices.Contains([]record.Mode{record.ModeObserve, record.ModeOperate, record.ModeStandalone}, options.Mode) {
				return fmt.Errorf("--mode takes observe, operate or standalone, not %q", mode)
			}
			if options.InstallCRDs && options.Mode != record.ModeStandalone {
				return fmt.Errorf("--install-crds needs --mode standalone: in %s mode the CRDs are KubeBlocks'", options.Mode)
			}
			if len(options.TakeOver) > 0 && options.Mode == record.ModeObserve {
				return errors.New("--take-over needs --mode operate or standalone: an engine that observes needs no Lease")
			}
			if err := cmp.Or(checkKeeping(), checkHub()); err != nil {
				return err
			}
			if options.Kube, err = kubeconfig.Load(kube); err != nil {
				return err
			}
			options.Logger = processLogger(cmd)
			return engine.Run(cmd.Context(), options)
		},
	}
	flags := cmd.Flags()
	addFolderFlags(cmd, &options.Folder)
	flags.StringVar(&mode, "mode", string(record.ModeObserve), "observe, operate or standalone")
	flags.StringVar(&options.Listen, "listen", "127.0.0.1:7070", "address of the page and the HTTP API")
	options.Access.AddFlags(flags)
	addMetricsFlag(cmd, &options.MetricsListen)
	flags.BoolVar(&options.InstallCRDs, "install-crds", false, "install the CRDs that are missing, and upgrade those that opslog installed")
	flags.StringSliceVar(&options.Namespaces, "namespaces", nil, "watch only these namespaces")
	flags.StringSliceVar(&options.TakeOver, "take-over", nil, "id of a log to displace, if a Lease gives it these namespaces")
	flags.StringVar(&options.ClusterDomain, "cluster-domain", "cluster.local", "the Kubernetes cluster's DNS domain")
	addSigningKeyFlag(cmd, &options.Folder)
	checkKeeping, checkHub = addKeepingFlags(cmd, &options), addHubFlags(cmd, &options)
	addWebhookFlags(cmd, &options.Webhook)
	flags.StringVar(&options.AgentImage, "agent-image", "opslog", "an image with opslog-agent on its PATH, for the pods of standalone mode")
	kube.Namespace = nil
	kube.AddFlags(flags)
	return cmd
}

func rebuildCommand() *cobra.Command {
	var folder datadir.Folder
	cmd := &cobra.Command{
		Use:   "rebuild",
		Short: "Rebuild the views from the log, with the engine stopped",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			head, err := datadir.Rebuild(cmd.Context(), folder, processLogger(cmd))
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "Rebuilt the views from %d records.\n", head)
			}
			return err
		},
	}
	addFolderFlags(cmd, &folder)
	return cmd
}

func addFolderFlags(cmd *cobra.Command, folder *datadir.Folder) {
	cmd.Flags().StringVar(&folder.Dir, "data", "opslog-data", "folder for the log, the views and the keys")
	cmd.Flags().StringVar(&folder.Site, "site", "default", "name of this Kubernetes cluster in the log")
	cmd.Flags().StringVar(&folder.Bus, "bus", "", "URL of a NATS server that holds the log, in place of the embedded one")
	cmd.Flags().StringVar(&folder.Archive, "archive", "", "folder for archived records (default archive in the data folder)")
}

func addMetricsFlag(cmd *cobra.Command, address *string) {
	cmd.Flags().StringVar(address, "metrics-listen", "", "address of /metrics and the probes /readyz and /livez, with no login (default none)")
}

func addWebhookFlags(cmd *cobra.Command, webhook *admission.Options) {
	cmd.Flags().StringVar(&webhook.Listen, "webhook-listen", "", "address of the admission webhook that stamps the authenticated user (default none)")
	cmd.Flags().StringVar(&webhook.CertDir, "webhook-certs", "", "folder with the webhook's tls.crt and tls.key")
	cmd.Flags().StringVar(&webhook.ClientCA, "webhook-client-ca", "", "file of the authority of the API server's client certificate")
	cmd.Flags().BoolVar(&webhook.AnyClient, "webhook-any-client", false, "take every caller of the webhook for the API server")
}

// processLogger makes every library's log lines JSON, like our own.
func processLogger(cmd *cobra.Command) *slog.Logger {
	logger := slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil))
	slog.SetDefault(logger)
	klog.SetLogger(logr.FromSlogHandler(logger.Handler()))
	ctrllog.SetLogger(logr.FromSlogHandler(logger.Handler()))
	return logger
}

// VerifyFolder is opslog verify --data.
func VerifyFolder(ctx context.Context, dir, archive, site string, keys *proof.Keys, earlier string) (_ proof.Report, err error) {
	folder := datadir.Folder{Dir: dir, Archive: archive, Site: cmp.Or(site, "default")}
	if keys == nil {
		if keys, err = proof.ReadKeys(folder.KeyFile()); err != nil {
			return proof.Report{}, fmt.Errorf("%w; name the site's public key with --key", err)
		}
	}
	return datadir.Verify(ctx, folder, keys, earlier)
}
