package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/auditor"
	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/datadir"
	"github.com/opslog/opslog/events/archive/backup"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/executor/explain"
)

func archiveCommand() *cobra.Command {
	var folder datadir.Folder
	var before string
	cmd := &cobra.Command{
		Use:   "archive",
		Short: "Move old records into sealed segments, and trim the stream",
		Long: `Move the records from before a time into sealed files, and trim them from the
stream. The engine may be running. It goes on reading them from there, so give it
the same --archive. Nothing is trimmed that the hub has not mirrored.`,
		Example: `  opslog archive --data /var/lib/opslog --before 90d
  opslog archive verify --key site.pub /var/lib/opslog/archive/default`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cut, err := console.ParseTime(before)
			if err != nil {
				return fmt.Errorf("--before: %w", err)
			}
			done, err := datadir.Archive(cmd.Context(), folder, cut, processLogger(cmd))
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			for _, file := range done.Segments {
				console.Linef(out, "Sealed records %d to %d in %s.", file.First, file.Last, file.Path)
			}
			console.Linef(out, "Trimmed %s; the stream begins at record %d.", explain.Count(int(done.Trimmed), "record"), done.First)
			if done.HeldBack {
				console.Linef(out, "More are old enough, and stay until the hub has mirrored them.")
			}
			return nil
		},
	}
	addFolderFlags(cmd, &folder)
	addSigningKeyFlag(cmd, &folder)
	cmd.Flags().StringVar(&before, "before", "90d", "a time, such as 2026-01-01, or how long ago, such as 36h or 90d")
	cmd.AddCommand(auditor.ArchiveVerifyCommand())
	return cmd
}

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
				console.Linef(report, "Saved log %s of site %s, through record %d.", made.Log, made.Site, made.Records)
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
				console.Linef(cmd.OutOrStdout(), "Restored log %s through record %d, of %s. Start the engine with --site %s.",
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
			console.Linef(out, "Set the log aside in %s: %s.", done.Aside, done.Problem)
			if done.Salvage != "" {
				console.Linef(out, "Saved records 1 to %d in %s, which opslog restore reads.", done.Salvaged, done.Salvage)
			}
			if done.Salvaged < done.Head {
				console.Linef(out, "Records %d to %d are lost from the chain.", done.Salvaged+1, done.Head)
			}
			if done.Loose > 0 {
				console.Linef(out, "Saved %d of those, from behind the damage, in %s.", done.Loose, done.LooseFile)
			}
			console.Linef(out, "Started a new log that records this. Start the engine: it adopts the running ops.")
			return nil
		},
	}
	addFolderFlags(cmd, &folder)
	addSigningKeyFlag(cmd, &folder)
	cmd.Flags().BoolVar(&force, "force", false, "replace a log that is sound, or that lacks only its archive")
	return cmd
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
				console.Linef(cmd.OutOrStdout(), "Archiving at site %s no longer waits for a hub.", folder.Site)
			}
			return err
		},
	}
	addFolderFlags(cmd, &folder)
	addSigningKeyFlag(cmd, &folder)
	return cmd
}

func rebuildCommand() *cobra.Command {
	var folder datadir.Folder
	cmd := &cobra.Command{
		Use:   "rebuild",
		Short: "Rebuild the views from the log, with the engine stopped",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			head, err := datadir.Rebuild(cmd.Context(), folder, processLogger(cmd))
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "Rebuilt the views from %d records.\n", head)
			}
			return err
		},
	}
	addFolderFlags(cmd, &folder)
	return cmd
}

// VerifyFolder is opslog verify --data.
func VerifyFolder(ctx context.Context, dir, archive, site string, keys *proof.Keys, earlier string) (_ proof.Report, err error) {
	folder := datadir.Folder{Dir: dir, Archive: archive, Site: cmp.Or(site, "default")}
	if keys == nil {
		if keys, err = proof.ReadKeys(folder.KeyFile()); err != nil {
			return proof.Report{}, fmt.Errorf("%w; name the site's public key with --key", err)
		}
	}
	return datadir.Verify(ctx, folder, keys, earlier)
}
