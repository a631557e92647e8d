package serve

import (
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/engine"
	"github.com/opslog/opslog/events/archive/backup"
)

func backupCommand() *cobra.Command {
	var folder engine.Folder
	var to string
	cmd := &cobra.Command{
		Use:   "backup --to FILE",
		Short: "Save opslog's own log and keys to a file",
		Long: `Save the whole log, archived records too, and the keys in the data folder. The
engine may be running. The file holds private keys. This backs up no database.`,
		Example: "  opslog backup --data /var/lib/opslog --to monday.zip",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			var made backup.Manifest
			write := func(w io.Writer) error {
				made, err = engine.Backup(cmd.Context(), folder, w, processLogger(cmd))
				return err
			}
			report := cmd.OutOrStdout()
			switch to {
			case "":
				return errors.New("--to names the file to write, or is - for standard output")
			case "-":
				report, err = cmd.ErrOrStderr(), write(cmd.OutOrStdout())
			default:
				err = backup.WriteFile(to, write)
			}
			if err == nil {
				say(report, "Saved log %s of site %s, through record %d.", made.Log, made.Site, made.Records)
			}
			return err
		},
	}
	addFolderFlags(cmd, &folder)
	addSigningKeyFlag(cmd, &folder)
	cmd.Flags().StringVar(&to, "to", "", "file to write, or - for standard output")
	return cmd
}

func restoreCommand() *cobra.Command {
	var folder engine.Folder
	var from string
	cmd := &cobra.Command{
		Use:   "restore --from FILE",
		Short: "Put what opslog backup saved in a new data folder",
		Long: `Put a backup's log and keys in a data folder that has none, and with --bus on a
bus that has no log of the site. Nothing is replaced. This restores no database.`,
		Example: "  opslog restore --from monday.zip --data /var/lib/opslog",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if from == "" {
				return errors.New("--from names the file that opslog backup wrote")
			}
			if !cmd.Flags().Changed("site") {
				folder.Site = ""
			}
			made, err := engine.Restore(cmd.Context(), folder, from, processLogger(cmd))
			if err == nil {
				say(cmd.OutOrStdout(), "Restored log %s through record %d, of %s. Start the engine with --site %s.", made.Log, made.Records, made.Time.Format(time.RFC3339), made.Site)
			}
			return err
		},
	}
	addFolderFlags(cmd, &folder)
	cmd.Flags().Lookup("site").DefValue = ""
	cmd.Flags().StringVar(&from, "from", "", "file that opslog backup wrote")
	return cmd
}
