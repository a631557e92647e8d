package fleet

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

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
			err := folder.Enrol(cmd.Context(), who, replace, func(credentials []byte) error { return writeSecret(cmd, to, credentials) })
			if err != nil {
				return err
			}
			if notef(cmd, "Enrolled %s.", who); to != "-" && who.Subscriber {
				notef(cmd, "%s is both its NATS credentials and its certificate authority.", to)
			} else if to != "-" {
				notef(cmd, "At the site: opslog run --hub tls://HUB:%s --hub-credentials %s", link.DefaultPort, to)
			}
			return nil
		},
	}
	AddFolderFlag(cmd, &folder)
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
				notef(cmd, "Revoked %s.", who)
			}
			return err
		},
	}
	AddFolderFlag(cmd, &folder)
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
				notef(cmd, "Accepted the present log of site %s. Ask about the old one with --site %s.", args[0], aside)
			}
			return err
		},
	}
	AddFolderFlag(cmd, &folder)
	return cmd
}

func senderCommand() *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use:   "sender NAME --to FILE",
		Short: "Make a key that signs commands, and print its public half",
		Long: `Make the key with which one person or pipeline signs commands. Run it where they
work: the hub never has the key. A site runs their commands once the line that
this prints is in its --hub-senders file.`,
		Example: "  opslog hub sender oncall --to oncall.key >> senders",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if to == "" || to == "-" {
				return errors.New("--to names the file for the private key")
			}
			private, public, err := link.NewSender(args[0])
			if err == nil {
				err = writeSecret(cmd, to, []byte(private+"\n"))
			}
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), public)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&to, "to", "", "file to write the private key to")
	return cmd
}
