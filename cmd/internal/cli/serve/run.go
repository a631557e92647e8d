package serve

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/engine"
	"github.com/opslog/opslog/cmd/internal/kube/kubeconfig"
	"github.com/opslog/opslog/cmd/internal/server/admission"
	"github.com/opslog/opslog/cmd/internal/tails"
	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/log/embedded"
	"github.com/opslog/opslog/events/record"
)

func runCommand() *cobra.Command {
	var options engine.Options
	var mode string
	var checkNotify, checkStorage, checkHub, checkLogs func() error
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
			if options.InstallOpsRolloutCRD && options.Mode == record.ModeObserve {
				return errors.New("--install-opsrollout-crd needs --mode operate or standalone: observe mode writes nothing")
			}
			if options.InstallCRDs && options.Mode != record.ModeStandalone {
				return fmt.Errorf("--install-crds needs --mode standalone: in %s mode the CRDs are KubeBlocks'", options.Mode)
			}
			if len(options.TakeOver) > 0 && options.Mode == record.ModeObserve {
				return errors.New("--take-over needs --mode operate or standalone: an engine that observes needs no Lease")
			}
			if err := cmp.Or(checkStorage(), checkHub(), checkNotify(), checkLogs(), options.Pods.Check()); err != nil {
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
	flags.BoolVar(&options.InstallOpsRolloutCRD, "install-opsrollout-crd", false, "install and upgrade the CRD of OpsRollouts, and no other")
	flags.BoolVar(&options.InstallCRDs, "install-crds", false, "install the CRDs that are missing, and upgrade those that opslog installed")
	flags.StringSliceVar(&options.Namespaces, "namespaces", nil, "watch only these namespaces")
	flags.StringSliceVar(&options.TakeOver, "take-over", nil, "id of a log to displace, if a Lease gives it these namespaces")
	flags.StringVar(&options.ClusterDomain, "cluster-domain", "cluster.local", "the Kubernetes cluster's DNS domain")
	addSigningKeyFlag(cmd, &options.Folder)
	checkStorage, checkHub = addStorageFlags(cmd, &options), addHubFlags(cmd, &options)
	checkNotify = addNotifyFlags(cmd, &options.Notify)
	addWebhookFlags(cmd, &options.Webhook)
	checkLogs = addLogFlags(cmd, &options)
	options.Pods.AddFlags(flags)
	kube.Namespace = nil
	kube.AddFlags(flags)
	return cmd
}

func addWebhookFlags(cmd *cobra.Command, webhook *admission.Options) {
	cmd.Flags().StringVar(&webhook.Listen, "webhook-listen", "",
		"address of the admission webhook that stamps the authenticated user (default none)")
	cmd.Flags().StringVar(&webhook.CertDir, "webhook-certs", "", "folder with the webhook's tls.crt and tls.key")
	cmd.Flags().StringVar(&webhook.ClientCA, "webhook-client-ca", "", "file of the authority of the API server's client certificate")
	cmd.Flags().BoolVar(&webhook.AnyClient, "webhook-any-client", false, "take every caller of the webhook for the API server")
}

// addLogFlags adds the flags of log tails. The function that it returns checks them.
func addLogFlags(cmd *cobra.Command, options *engine.Options) func() error {
	keep := cmd.Flags().String("keep-logs", tails.DefaultKeep,
		"how long to keep, in memory, the end of a failed container's log and the manager's lines on what lags; 0 reads none")
	options.ManagerNamespace.AddFlag(cmd.Flags())
	return func() error {
		var ok bool
		if options.KeepLogs, ok = console.ParseAge(*keep); !ok {
			return fmt.Errorf("--keep-logs takes an age such as 24h or 7d, or 0, not %q", *keep)
		}
		return nil
	}
}

// addStorageFlags adds the flags of failover and archiving. The function that it returns checks them.
func addStorageFlags(cmd *cobra.Command, options *engine.Options) func() error {
	var monitors []string
	var archiveAfter string
	flags := cmd.Flags()
	flags.StringSliceVar(&monitors, "bus-monitor", nil, "URLs of the monitoring ports of the bus's servers, to check that they sync always")
	flags.BoolVar(&options.BusSyncsAlways, "bus-syncs-always", false, "vouch that servers with no --bus-monitor have sync_interval: always")
	flags.BoolVar(&options.ReplaceKeys, "replace-keys", false, "make keys in place of lost ones, and accept other keys than the log's")
	flags.DurationVar(&options.FailoverAfter, "failover-after", engine.DefaultFailoverAfter,
		"with --bus, how long this engine may be silent before another takes over")
	flags.StringVar(&options.Name, "name", "", "with --bus, what the log and the other engines call this one (default the host name)")
	flags.StringVar(&options.DigestKey, "digest-key", "",
		"file of the 32 bytes that key the digests of secrets (default digest.key in the data folder)")
	flags.StringVar(&archiveAfter, "archive-after", "", "archive records once they are this old, such as 90d (default never)")
	return func() error {
		if options.FailoverAfter < time.Second {
			return errors.New("--failover-after must be at least 1s")
		}
		if archiveAfter != "" {
			var ok bool
			if options.ArchiveAfter, ok = console.ParseAge(archiveAfter); !ok || options.ArchiveAfter == 0 {
				return fmt.Errorf("--archive-after takes an age such as 90d or 36h, not %q", archiveAfter)
			}
		}
		for _, text := range monitors {
			if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
				text = "http://" + text
			}
			monitor, err := url.Parse(text)
			if err != nil || monitor.Host == "" || !slices.Contains([]string{"http", "https"}, monitor.Scheme) || options.Bus == "" {
				return errors.New("--bus-monitor goes with --bus, and takes URLs such as http://nats-0:8222")
			}
			options.BusMonitors = append(options.BusMonitors, monitor)
		}
		return nil
	}
}

// addHubFlags adds the flags that make an engine a site of a hub. The function that it returns checks them.
func addHubFlags(cmd *cobra.Command, options *engine.Options) func() error {
	var address, credentialsFile, senders string
	flags := cmd.Flags()
	flags.StringVar(&address, "hub", "", "where the hub takes sites, such as tls://hub.example.com:7422")
	flags.StringVar(&credentialsFile, "hub-credentials", "", "file that opslog hub enrol wrote for this site")
	flags.StringVar(&senders, "hub-senders", "",
		"run the commands that these senders sign: a file of lines from opslog hub sender (default run none)")
	return func() error {
		switch {
		case address == "" && credentialsFile == "" && senders == "":
			return nil
		case credentialsFile == "":
			return errors.New("--hub and --hub-senders need --hub-credentials, which opslog hub enrol writes")
		case address == "" && options.Bus == "":
			return errors.New("--hub-credentials needs --hub")
		case address != "" && options.Bus != "":
			return errors.New("with --bus, its servers dial the hub: give them what opslog hub leaf-config prints, and leave out --hub")
		case senders != "" && options.Mode == record.ModeObserve:
			return errors.New("--hub-senders needs --mode operate or standalone: in observe mode nothing is written to Kubernetes")
		}
		credentials, err := link.ReadCredentials(credentialsFile)
		if err != nil {
			return fmt.Errorf("--hub-credentials: %w", err)
		}
		if flags.Changed("site") && options.Site != credentials.Site {
			return fmt.Errorf("--hub-credentials are those of site %q, not %q", credentials.Site, options.Site)
		}
		options.Site, options.HasHub, options.Senders = credentials.Site, true, senders
		if senders != "" {
			if _, err := link.ReadSenders(senders); err != nil {
				return fmt.Errorf("--hub-senders: %w", err)
			}
		}
		if address != "" {
			hub, err := link.ParseHub(address)
			if err != nil {
				return fmt.Errorf("--hub: %w", err)
			}
			options.Leaf = embedded.NewLeaf(credentials, hub)
		}
		return nil
	}
}
