package serve

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/fleet"
	"github.com/opslog/opslog/cmd/internal/fleet/hub"
	"github.com/opslog/opslog/events/link"
)

func enrolCommand() *cobra.Command {
	var folder hub.Folder
	var who hub.Member
	var to string
	var replace bool
	cmd := &cobra.Command{
		Use:     "enrol SITE",
		Aliases: []string{"enroll"},
		Short:   "Enrol a site, and write its credentials",
		Long: `Give a site an account of its own on the hub's bus, and write the credentials
with which its engine dials the hub. The hub may be running.`,
		Example: "  opslog hub enrol eu-1\n  opslog hub enrol pager --subscriber --to -",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			who.Name, to = args[0], cmp.Or(to, args[0]+".creds")
			write := func(credentials []byte) error { return fleet.WriteSecret(cmd, to, credentials) }
			if err := folder.Enrol(cmd.Context(), who, replace, write); err != nil {
				return err
			}
			if console.Linef(cmd.ErrOrStderr(), "Enrolled %s.", who); to != "-" && who.Subscriber {
				console.Linef(cmd.ErrOrStderr(), "%s is both its NATS credentials and its certificate authority.", to)
			} else if to != "-" {
				console.Linef(cmd.ErrOrStderr(), "At the site: opslog run --hub tls://HUB:%s --hub-credentials %s", link.DefaultPort, to)
			}
			return nil
		},
	}
	addHubFolderFlag(cmd, &folder)
	cmd.Flags().StringVar(&to, "to", "", "file to write, or - for standard output (default SITE.creds)")
	cmd.Flags().BoolVar(&replace, "replace", false, "revoke the credentials that it has")
	cmd.Flags().BoolVar(&who.Subscriber, "subscriber", false, "enrol a subscriber to op results, not a site")
	return cmd
}

func revokeCommand() *cobra.Command {
	var folder hub.Folder
	var who hub.Member
	cmd := &cobra.Command{
		Use:   "revoke SITE",
		Short: "Revoke a site's credentials, and cut its link",
		Long:  "Revoke a site's credentials. A running hub cuts its link, and keeps its history.",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			who.Name = args[0]
			err := folder.Revoke(cmd.Context(), who)
			if err == nil {
				console.Linef(cmd.ErrOrStderr(), "Revoked %s.", who)
			}
			return err
		},
	}
	addHubFolderFlag(cmd, &folder)
	cmd.Flags().BoolVar(&who.Subscriber, "subscriber", false, "revoke a subscriber, not a site")
	return cmd
}

func acceptCommand() *cobra.Command {
	var folder hub.Folder
	cmd := &cobra.Command{
		Use:   "accept SITE",
		Short: "End an alarm: keep the old log, and follow the site's present one",
		Long: `End the alarm about a recreated or rewritten log, once you know its cause. The hub
keeps what it holds under the name SITE.1, and copies the site's log from its start.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			aside, err := folder.Accept(cmd.Context(), args[0])
			if err == nil {
				console.Linef(cmd.ErrOrStderr(), "Accepted the present log of site %s. Ask about the old one with --site %s.",
					args[0], aside)
			}
			return err
		},
	}
	addHubFolderFlag(cmd, &folder)
	return cmd
}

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
				console.Linef(cmd.ErrOrStderr(), "Wrote %s. Include it in the server's configuration.", path)
			}
			return err
		},
	}
	addHubFolderFlag(cmd, &folder)
	flags := cmd.Flags()
	flags.StringVar(&server.To, "to", "", "folder to write")
	flags.StringVar(&server.Accounts, "accounts", "opslog-accounts", "folder in which the server keeps the accounts")
	flags.StringVar(&server.LeafListen, "leaf-listen", "127.0.0.1:"+link.DefaultPort, "address at which the server takes sites")
	flags.StringSliceVar(&server.Hosts, "host", nil, "names and addresses by which subscribers and sites' own NATS servers reach it")
	return cmd
}

func addHubFolderFlag(cmd *cobra.Command, folder *hub.Folder) {
	cmd.Flags().StringVar((*string)(folder), "data", "opslog-hub", "the hub's data folder")
}
