package serve

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/notify"
)

// addNotifyFlags adds the flags that name receivers. The function that it returns checks them, and fills options in.
func addNotifyFlags(cmd *cobra.Command, options *notify.Options) func() error {
	var settings notify.Settings
	flags := cmd.Flags()
	flags.StringArrayVar(&settings.URLs, "notify", nil,
		"`URL` of a Slack webhook, Alertmanager or CloudEvents receiver to tell when something needs a person; also $"+notify.Variable)
	flags.StringVar(&settings.File, "notify-file", "", "file of such URLs, one a line, which keeps them out of the process list")
	flags.StringVar(&settings.Page, "page-url", "", "where people open the page, for the links in notifications (default that of --listen)")
	return func() (err error) {
		settings.Environment = os.Getenv(notify.Variable)
		*options, err = settings.Options()
		return err
	}
}
