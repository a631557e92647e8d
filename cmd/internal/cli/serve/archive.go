package serve

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/auditor"
	"github.com/opslog/opslog/cmd/internal/cli/term"
	"github.com/opslog/opslog/cmd/internal/datadir"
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
		Example: "  opslog archive --data /var/lib/opslog --before 90d\n  opslog archive verify --key site.pub /var/lib/opslog/archive/default",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			age, isAge := term.ParseAge(before)
			cut := time.Now().Add(-age)
			if !isAge {
				if cut, err = explain.ParseTime(before); err != nil {
					return fmt.Errorf("--before: %w", err)
				}
			}
			done, err := datadir.Archive(cmd.Context(), folder, cut, processLogger(cmd))
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			for _, file := range done.Segments {
				term.Linef(out, "Sealed records %d to %d in %s.", file.First, file.Last, file.Path)
			}
			term.Linef(out, "Trimmed %s; the stream begins at record %d.", explain.Count(int(done.Trimmed), "record"), done.First)
			if done.HeldBack {
				term.Linef(out, "More are old enough, and stay until the hub has mirrored them.")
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
