package serve

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/term"
	"github.com/opslog/opslog/cmd/internal/datadir"
	"github.com/opslog/opslog/cmd/internal/engine"
)

// addKeepingFlags adds the flags of failover and archiving. The function that it returns checks them.
func addKeepingFlags(cmd *cobra.Command, options *engine.Options) func() error {
	var monitors []string
	var archiveAfter string
	flags := cmd.Flags()
	flags.StringSliceVar(&monitors, "bus-monitor", nil, "URLs of the monitoring ports of the bus's servers, to check that they sync always")
	flags.BoolVar(&options.BusSyncsAlways, "bus-syncs-always", false, "vouch that servers with no --bus-monitor have sync_interval: always")
	flags.BoolVar(&options.ReplaceKeys, "replace-keys", false, "make keys in place of lost ones, and accept other keys than the log's")
	flags.DurationVar(&options.FailoverAfter, "failover-after", engine.DefaultFailoverAfter, "with --bus, how long this engine may be silent before another takes over")
	flags.StringVar(&options.Name, "name", "", "with --bus, what the log and the other engines call this one (default the host name)")
	flags.StringVar(&options.DigestKey, "digest-key", "", "file of the 32 bytes that key the digests of secrets (default digest.key in the data folder)")
	flags.StringVar(&archiveAfter, "archive-after", "", "archive records once they are this old, such as 90d (default never)")
	return func() error {
		if options.FailoverAfter < time.Second {
			return errors.New("--failover-after must be at least 1s")
		}
		if archiveAfter != "" {
			var ok bool
			if options.ArchiveAfter, ok = term.ParseAge(archiveAfter); !ok || options.ArchiveAfter == 0 {
				return fmt.Errorf("--archive-after takes an age such as 90d or 36h, not %q", archiveAfter)
			}
		}
		for _, text := range monitors {
			if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
				text = "http://" + text
			}
			monitor, err := url.Parse(text)
			if err != nil || monitor.Host == "" || monitor.Scheme != "http" && monitor.Scheme != "https" || options.Bus == "" {
				return errors.New("--bus-monitor goes with --bus, and takes URLs such as http://nats-0:8222")
			}
			options.BusMonitors = append(options.BusMonitors, monitor)
		}
		return nil
	}
}

func addSigningKeyFlag(cmd *cobra.Command, folder *datadir.Folder) {
	cmd.Flags().StringVar(&folder.SigningKey, "signing-key", "", "file of the keys that sign the log, such as a mounted Secret (default signing.key in the data folder)")
}
