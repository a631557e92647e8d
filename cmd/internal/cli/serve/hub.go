package serve

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/cmd/internal/cli/fleet"
	"github.com/opslog/opslog/cmd/internal/fleet/hub"
	"github.com/opslog/opslog/cmd/internal/kube/kubeconfig"
	"github.com/opslog/opslog/cmd/internal/server/auth"
	"github.com/opslog/opslog/cmd/internal/server/metrics"
	"github.com/opslog/opslog/cmd/internal/server/web"
	"github.com/opslog/opslog/events/link"
)

func hubCommand() *cobra.Command {
	var options hub.Options
	var protection auth.Options
	var address, metricsAddress string
	var checkNotify func() error
	kube := genericclioptions.NewConfigFlags(true)
	cmd := &cobra.Command{
		Use:   "hub",
		Short: "Serve the shared bus and the fleet's history",
		Long: `Run a hub: keep a copy of each enrolled site's log, and answer why, timeline,
audit, replay, verify and the page for all of them. It needs Kubernetes only to
check logins, which it asks for on any --listen but loopback.`,
		Example: `  opslog hub --data /var/lib/opslog-hub --leaf-listen :7422
  opslog hub enrol eu-1 --data /var/lib/opslog-hub --to eu-1.creds`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.SilentAfter < time.Second {
				return errors.New("--silent-after must be at least 1s")
			}
			if err := checkNotify(); err != nil {
				return err
			}
			var config *rest.Config
			resolved, err := net.ResolveTCPAddr("tcp", address)
			// Without a certificate, Listen has the more useful complaint.
			if err == nil && protection.AsksLogin(resolved.IP) {
				if config = (&rest.Config{}); protection.CertFile != "" {
					config, err = kubeconfig.Load(kube)
				}
			}
			var listener *auth.Listener
			if err == nil {
				listener, err = auth.Listen(address, protection, config)
			}
			if err != nil {
				return fmt.Errorf("--listen %s: %w", address, err)
			}
			defer listener.Close()
			options.Logger = processLogger(cmd)
			return serveHub(cmd.Context(), options, listener, metricsAddress)
		},
	}
	flags := cmd.Flags()
	addHubFolderFlag(cmd, &options.Folder)
	flags.StringVar(&address, "listen", "127.0.0.1:7070", "address of the HTTP API and the page")
	flags.StringVar(&options.LeafListen, "leaf-listen", "127.0.0.1:"+link.DefaultPort, "address that sites dial")
	flags.StringVar(&options.EventsListen, "events-listen", "", "address that subscribers to op results dial (default none)")
	flags.StringSliceVar(&options.Hosts, "host", nil,
		"names and addresses by which subscribers and sites' own NATS servers reach the hub, for its certificate")
	flags.StringVar(&options.Bus, "bus", "", "URL of a NATS cluster set up with opslog hub bus-config, in place of the embedded server")
	flags.DurationVar(&options.SilentAfter, "silent-after", hub.DefaultSilentAfter,
		"how long a site may go unheard before it is SiteSilent")
	for _, embedded := range []string{"leaf-listen", "events-listen", "host"} {
		cmd.MarkFlagsMutuallyExclusive("bus", embedded)
	}
	protection.AddFlags(flags)
	checkNotify = addNotifyFlags(cmd, &options.Notify)
	addMetricsFlag(cmd, &metricsAddress)
	flags.StringVar(kube.KubeConfig, "kubeconfig", "", "kubeconfig of the Kubernetes cluster that checks logins")
	flags.StringVar(kube.Context, "context", "", "context of that kubeconfig")
	cmd.AddCommand(enrolCommand(), revokeCommand(), acceptCommand(), busConfigCommand(), leaveCommand())
	cmd.AddCommand(fleet.Commands()...)
	return cmd
}

func serveHub(ctx context.Context, options hub.Options, listener *auth.Listener, metricsAddress string) error {
	running, err := hub.Start(ctx, options)
	if err != nil {
		return err
	}
	defer running.Close()
	measured := metrics.New(running.Handler())
	measured.WatchVolume(string(options.Folder))
	stopMetrics, err := measured.Serve(metricsAddress, options.Logger)
	if err != nil {
		return err
	}
	defer stopMetrics()
	defer running.StartNotifying(ctx, listener.URL, measured.Notifications)()
	options.Logger.Info("listening", "address", listener.Addr().String(), "url", listener.URL)
	return listener.Serve(ctx, web.Handler(web.About{Login: listener.Login()}, running.Handler()))
}
