package serve

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/term"
	"github.com/opslog/opslog/cmd/internal/datadir"
	"github.com/opslog/opslog/cmd/internal/engine"
	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/log/embedded"
	"github.com/opslog/opslog/events/record"
)

// addHubFlags adds the flags that make an engine a site of a hub. The function that it returns checks them.
func addHubFlags(cmd *cobra.Command, options *engine.Options) func() error {
	var address, credentialsFile, senders string
	flags := cmd.Flags()
	flags.StringVar(&address, "hub", "", "where the hub takes sites, such as tls://hub.example.com:7422")
	flags.StringVar(&credentialsFile, "hub-credentials", "", "file that opslog hub enrol wrote for this site")
	flags.StringVar(&senders, "hub-senders", "", "run the commands that these senders sign: a file of lines from opslog hub sender (default run none)")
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

func leaveCommand() *cobra.Command {
	var folder datadir.Folder
	cmd := &cobra.Command{
		Use:   "leave",
		Short: "At a site, stop keeping the log for the hub",
		Long: `At a site that has left its hub for good, let opslog archive trim what the hub
has not mirrored. Restart the engine without --hub-credentials first.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := datadir.LeaveHub(cmd.Context(), folder, processLogger(cmd))
			if err == nil {
				term.Linef(cmd.OutOrStdout(), "Archiving at site %s no longer waits for a hub.", folder.Site)
			}
			return err
		},
	}
	addFolderFlags(cmd, &folder)
	addSigningKeyFlag(cmd, &folder)
	return cmd
}
