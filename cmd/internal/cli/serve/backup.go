package serve

import (
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/term"
	"github.com/opslog/opslog/cmd/internal/datadir"
	"github.com/opslog/opslog/events/archive/backup"
)

func backupCommand() *cobra.Command {
	var folder datadir.Folder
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
				made, err = datadir.Backup(cmd.Context(), folder, w, processLogger(cmd))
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
				term.Linef(report, "Saved log %s of site %s, through record %d.", made.Log, made.Site, made.Records)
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
	var folder datadir.Folder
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
			made, err := datadir.Restore(cmd.Context(), folder, from, processLogger(cmd))
			if err == nil {
				term.Linef(cmd.OutOrStdout(), "Restored log %s through record %d, of %s. Start the engine with --site %s.",
					made.Log, made.Records, made.Time.Format(time.RFC3339), made.Site)
			}
			return err
		},
	}
	addFolderFlags(cmd, &folder)
	cmd.Flags().Lookup("site").DefValue = ""
	cmd.Flags().StringVar(&from, "from", "", "file that opslog backup wrote")
	return cmd
}

func recoverCommand() *cobra.Command {
	var folder datadir.Folder
	var force bool
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Set a damaged log aside, and start a new one",
		Long: `Set a damaged log aside with all that can be saved of it, and start a new one
whose first record says what was lost. Stop every engine of the site first. When
one starts again, it adopts the running ops from their status.`,
		Example: "  opslog recover --data /var/lib/opslog",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			done, err := datadir.Recover(cmd.Context(), folder, force, processLogger(cmd))
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			term.Linef(out, "Set the log aside in %s: %s.", done.Aside, done.Problem)
			if done.Salvage != "" {
				term.Linef(out, "Saved records 1 to %d in %s, which opslog restore reads.", done.Salvaged, done.Salvage)
			}
			if done.Salvaged < done.Head {
				term.Linef(out, "Records %d to %d are lost from the chain.", done.Salvaged+1, done.Head)
			}
			if done.Loose > 0 {
				term.Linef(out, "Saved %d of those, from behind the damage, in %s.", done.Loose, done.LooseFile)
			}
			term.Linef(out, "Started a new log that records this. Start the engine: it adopts the running ops.")
			return nil
		},
	}
	addFolderFlags(cmd, &folder)
	addSigningKeyFlag(cmd, &folder)
	cmd.Flags().BoolVar(&force, "force", false, "replace a log that is sound, or that lacks only its archive")
	return cmd
}
