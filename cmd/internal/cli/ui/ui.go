// Package ui is the command that serves the timeline page on this machine.
package ui

import (
	"fmt"
	"net/url"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/cmd/internal/server/auth"
	"github.com/opslog/opslog/cmd/internal/server/web"
)

// Command returns opslog ui.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve the timeline page for a file, or for an engine elsewhere",
		Long: `Serve the timeline page on loopback, and print its address.

With --from it shows a bundle, a watch stream or a dump, and needs no cluster.
Otherwise it relays to an engine, which it finds as the other commands do.`,
		Example: `  kubectl opslog ui
  opslog ui --from incident.jsonl
  opslog dump cluster/orders --to - | opslog ui --from -
  OPSLOG_TOKEN=$(kubectl create token sre) opslog ui --server https://opslog.example.com`,
		Args: cobra.NoArgs,
	}
	flags := source.AddFlags(cmd)
	address := cmd.Flags().String("listen", "127.0.0.1:0", "loopback address of the page; port 0 takes a free one")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		listener, err := auth.Listen(*address, auth.Options{}, nil)
		if err != nil {
			return fmt.Errorf("--listen %s: %w", *address, err)
		}
		defer listener.Close()
		src, err := flags.Open(cmd)
		if err != nil {
			return err
		}
		if _, err := src.Status(cmd.Context()); err != nil {
			return err
		}
		about := web.About{Notes: src.Notes()}
		if about.File = flags.From; about.File == "-" {
			about.File = "standard input"
		} else if about.File != "" {
			about.File = filepath.Base(about.File)
		}
		page, filters := listener.URL+"/", url.Values{}
		if cmd.Flags().Changed("namespace") && src.Namespace != "" {
			filters.Set("namespace", src.Namespace)
		}
		if src.Site != "" {
			filters.Set("site", src.Site)
		}
		if len(filters) > 0 {
			page += "#/?" + filters.Encode()
		}
		if flags.Output == "json" {
			if err := console.PrintJSONLine(cmd.OutOrStdout(), map[string]string{"url": page}); err != nil {
				return err
			}
		} else {
			fmt.Fprintf(cmd.OutOrStdout(), "Open %s\nCtrl-C stops it.\n", page)
		}
		return listener.Serve(cmd.Context(), web.Handler(about, src.Relay()))
	}
	return cmd
}
