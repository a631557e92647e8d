package serve

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/engine"
	"github.com/opslog/opslog/cmd/internal/term"
	"github.com/opslog/opslog/events/archive/segment"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/explain/printable"
)

func archiveCommand() *cobra.Command {
	var folder engine.Folder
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
			done, err := engine.Archive(cmd.Context(), folder, cut, processLogger(cmd))
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			for _, file := range done.Segments {
				say(out, "Sealed records %d to %d in %s.", file.First, file.Last, file.Path)
			}
			say(out, "Trimmed %s; the stream begins at record %d.", explain.Count(int(done.Trimmed), "record"), done.First)
			if done.HeldBack {
				say(out, "More are old enough, and stay until the hub has mirrored them.")
			}
			return nil
		},
	}
	addFolderFlags(cmd, &folder)
	addSigningKeyFlag(cmd, &folder)
	cmd.Flags().StringVar(&before, "before", "90d", "a time, such as 2026-01-01, or how long ago, such as 36h or 90d")
	cmd.AddCommand(archiveVerifyCommand())
	return cmd
}

func archiveVerifyCommand() *cobra.Command {
	var keyFile string
	cmd := &cobra.Command{
		Use:   "verify FILE|FOLDER",
		Short: "Check segments on their own, with no engine and no stream",
		Long: `Check the chain and the seal of one segment, or of all in a folder, where each
must also follow the one before. The exit status is 1 if one fails.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var keys *proof.Keys
			if cmd.Flags().Changed("key") {
				if keys, err = proof.ReadKeys(keyFile); err != nil {
					return fmt.Errorf("--key: %w", err)
				}
			}
			files, err := segmentsAt(args[0])
			if err != nil {
				return err
			}
			var first, end segment.Span
			for i, file := range files {
				span, err := segment.Check(file.Path, keys)
				if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
					return err
				}
				if i == 0 {
					first = span
				} else if err == nil && !span.Follows(end) {
					err = fmt.Errorf("%s does not follow record %d, where the segment before it ends", file.Path, end.Last)
				}
				if end = span; err != nil {
					return term.Failed(err)
				}
			}
			say(cmd.OutOrStdout(), "Verified records %d to %d of log %s of site %s, in %s.", first.First, end.Last, end.Log, end.Site, explain.Count(len(files), "segment"))
			if keys == nil {
				say(cmd.OutOrStdout(), "That shows damage but not forgery: add --key.")
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&keyFile, "key", "", "file of the site's public keys, from opslog keys public")
	return cmd
}

func segmentsAt(path string) ([]segment.File, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []segment.File{{Path: path}}, err
	}
	files, err := segment.List(path)
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s holds no segment; a site's are in the folder of its name", path)
	}
	return files, err
}

func say(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, printable.Line(fmt.Sprintf(format, args...)))
}
