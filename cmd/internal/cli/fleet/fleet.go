// Package fleet is the commands beneath "opslog hub" that need no data folder.
package fleet

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/events/link"
)

// Commands returns them.
func Commands() []*cobra.Command {
	return []*cobra.Command{sitesCommand(), senderCommand(), leafConfigCommand()}
}

// WriteSecret writes to a new file that only its owner can read, or to stdout for "-".
func WriteSecret(cmd *cobra.Command, path string, secret []byte) error {
	if path == "-" {
		_, err := cmd.OutOrStdout().Write(secret)
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and may hold a key that is in use; name another file with --to", path)
	}
	if err != nil {
		return err
	}
	_, err = file.Write(secret)
	return errors.Join(err, file.Sync(), file.Close())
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
				err = WriteSecret(cmd, to, []byte(private+"\n"))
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

func sitesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sites",
		Short: "List the sites, with their last contact, lag and alarms",
		Args:  cobra.NoArgs,
	}
	flags := source.AddFlags(cmd)
	flags.OnlyHub()
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		from, err := flags.Open(cmd)
		if err != nil {
			return err
		}
		sites, err := from.Sites(cmd.Context())
		switch {
		case err != nil:
			return err
		case !sites.Hub:
			return errors.New("that is no hub; name one with --server")
		case flags.Output != "":
			return console.PrintJSON(cmd.OutOrStdout(), sites)
		case len(sites.Items) == 0:
			console.Linef(cmd.ErrOrStderr(), "No site is enrolled; opslog hub enrol adds one.")
			return nil
		}
		table := console.NewTable(cmd.OutOrStdout(),
			"SITE", "STATE", "LAST-CONTACT", "RECORDS", "LAG", "SIGNED", "MODE", "COMMANDS", "SUMMARY")
		number := func(n uint64) string { return strconv.FormatUint(n, 10) }
		for _, site := range sites.Items {
			contact := "never"
			if !site.LastContact.IsZero() {
				contact = site.LastContact.Format(time.RFC3339)
			}
			table.Row(site.Name, string(site.State), contact, number(site.Folded), number(site.Lag),
				number(site.Signed), string(site.Mode), strconv.FormatBool(site.Commands), site.Summary)
		}
		return table.Flush()
	}
	return cmd
}
