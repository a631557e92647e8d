package fleet

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/fleet/hub"
	"github.com/opslog/opslog/events/link"
)

func busConfigCommand() *cobra.Command {
	var folder hub.Folder
	var server hub.External
	cmd := &cobra.Command{
		Use:   "bus-config --to FOLDER",
		Short: "Write what makes an external NATS server part of the hub's bus",
		Long: `Write opslog.conf, a certificate and its key for a server of the cluster that
opslog hub --bus will use. Enrolling and revoking need no later change to it.`,
		Example: "  opslog hub bus-config --to /etc/nats/opslog --host hub.example.com --leaf-listen :7422",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if server.To == "" {
				return errors.New("--to names the folder to write, which is also where the server will look")
			}
			path, err := folder.WriteServerConfig(server)
			if err == nil {
				notef(cmd, "Wrote %s. Include it in the server's configuration.", path)
			}
			return err
		},
	}
	AddFolderFlag(cmd, &folder)
	flags := cmd.Flags()
	flags.StringVar(&server.To, "to", "", "folder to write")
	flags.StringVar(&server.Accounts, "accounts", "opslog-accounts", "folder in which the server keeps the accounts")
	flags.StringVar(&server.LeafListen, "leaf-listen", "127.0.0.1:"+link.DefaultPort, "address at which the server takes sites")
	flags.StringSliceVar(&server.Hosts, "host", nil, "names and addresses by which subscribers and sites' own NATS servers reach it")
	return cmd
}

func leafConfigCommand() *cobra.Command {
	var address string
	cmd := &cobra.Command{
		Use:     "leaf-config CREDENTIALS --hub URL",
		Short:   "Print what makes a site's own NATS servers dial the hub",
		Long:    "Print the leafnodes block for each server of a site whose engines run with --bus.",
		Example: "  opslog hub leaf-config /etc/nats/eu-1.creds --hub tls://hub.example.com:7422",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			urls, err := link.ParseHub(address)
			if err != nil {
				return fmt.Errorf("--hub: %w", err)
			}
			path, err := filepath.Abs(args[0])
			if err == nil {
				_, err = link.ReadCredentials(path)
			}
			if err == nil {
				_, err = fmt.Fprint(cmd.OutOrStdout(), link.LeafConfig(urls, path))
			}
			return err
		},
	}
	cmd.Flags().StringVar(&address, "hub", "", "where the hub takes sites, by a name that its --host lists")
	return cmd
}
