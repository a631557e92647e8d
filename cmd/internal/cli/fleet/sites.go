package fleet

import (
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/cmd/internal/cli/term"
)

func sitesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sites",
		Short: "List the sites, with their last contact, lag and alarms",
		Args:  cobra.NoArgs,
	}
	flags := source.AddFlags(cmd)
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
			return source.PrintJSON(cmd.OutOrStdout(), sites)
		case len(sites.Items) == 0:
			term.Linef(cmd.ErrOrStderr(), "No site is enrolled; opslog hub enrol adds one.")
			return nil
		}
		table := term.NewTable(cmd.OutOrStdout(), "SITE", "STATE", "LAST-CONTACT", "RECORDS", "LAG", "SIGNED", "MODE", "COMMANDS", "SUMMARY")
		number := func(n uint64) string { return strconv.FormatUint(n, 10) }
		for _, site := range sites.Items {
			contact := "never"
			if !site.LastContact.IsZero() {
				contact = site.LastContact.Format(time.RFC3339)
			}
			table.Row(site.Name, string(site.State), contact, number(site.Folded), number(site.Lag), number(site.Signed), string(site.Mode), strconv.FormatBool(site.Commands), site.Summary)
		}
		return table.Flush()
	}
	return cmd
}
