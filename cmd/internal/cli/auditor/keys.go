package auditor

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/events/proof"
)

func keysCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "keys", Short: "Make, rotate and publish the keys that sign the log", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	for _, verb := range []struct {
		name, short string
		keys        func(path string) (*proof.Keys, error)
	}{
		{"public", "Print the public keys of a key file, for an auditor", proof.ReadKeys},
		{"rotate", "Give a key file, new or not, a new private key, and print its public keys", proof.RotateFile},
	} {
		var site string
		sub := &cobra.Command{
			Use: verb.name + " FILE", Short: verb.short, Args: cobra.ExactArgs(1),
			Example: "  opslog keys " + verb.name + " opslog-data/signing.key > site.pub",
			RunE: func(cmd *cobra.Command, args []string) error {
				prefix := ""
				if cmd.Flags().Changed("site") {
					if err := proof.ValidateSite(site); err != nil {
						return err
					}
					prefix = site + " "
				}
				keys, err := verb.keys(args[0])
				if err == nil {
					_, err = fmt.Fprintln(cmd.OutOrStdout(), prefix+strings.Join(keys.Public(), "\n"+prefix))
				}
				return err
			},
		}
		sub.Flags().StringVar(&site, "site", "", "print this site's name before each key, so that it counts for no other")
		cmd.AddCommand(sub)
	}
	return cmd
}
