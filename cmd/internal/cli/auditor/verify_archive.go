package auditor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/events/archive/segment"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/executor/explain"
)

// ArchiveVerifyCommand returns opslog archive verify.
func ArchiveVerifyCommand() *cobra.Command {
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
			span, err := segment.CheckAll(files, keys)
			if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
				return err
			}
			if err != nil {
				return console.Failed(err)
			}
			console.Linef(cmd.OutOrStdout(), "Verified records %d to %d of log %s of site %s, in %s.",
				span.First, span.Last, span.Log, span.Site, explain.Count(len(files), "segment"))
			if keys == nil {
				console.Linef(cmd.OutOrStdout(), "That shows damage but not forgery: add --key.")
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
