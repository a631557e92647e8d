package auditor

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/history"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/events/bundle"
	"github.com/opslog/opslog/events/disk"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/explain"
)

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export [OP | cluster/NAME] --to FILE",
		Short: "Write a signed bundle that replays and verifies offline",
		Long: `Write one file with the records of an op, a Cluster, a namespace or (-A) the whole
site, and their proofs. Every reading command takes it with --from.`,
		Example: `  opslog export orders-restart --to ticket-4711.bundle
  opslog export -A --since 2026-01-01 --until 2026-04-01 --to q1.bundle`,
	}
	var e audit.Export
	var to, checkpoint string
	from, subjectOf := source.AddFlags(cmd), history.SubjectFlag(cmd)
	cmd.Flags().StringVar(&to, "to", "", "the file to write, or - for standard output")
	cmd.Flags().StringVar(&checkpoint, "checkpoint", "", "file of an earlier checkpoint that the bundle is to be verified against")
	addRange(cmd, &e.Since, &e.Until)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		switch {
		case to == "":
			return errors.New("export needs --to FILE, or --to - for standard output")
		case cmd.Flags().Changed("from"):
			return errors.New("only an engine can sign a bundle, so export takes no --from; pass the file itself on")
		}
		if e.Subject, err = subjectOf(args); err != nil {
			return err
		}
		if e.Checkpoint, err = readCheckpoint(cmd, checkpoint); err != nil {
			return err
		}
		s, err := from.Open(cmd)
		if err != nil {
			return err
		}
		body, err := source.Ask(s, nil, func(namespace string) (io.ReadCloser, error) {
			e.Namespace = namespace
			return s.Export(cmd.Context(), e)
		})
		if err != nil {
			return err
		}
		defer body.Close()
		result, err := save(body, to, cmd.OutOrStdout(), e.Checkpoint)
		if err != nil {
			return err
		}
		if from.Output == "json" && to != "-" {
			return console.PrintJSON(cmd.OutOrStdout(), result)
		}
		s.Notef("Wrote %s of %s to %s.", explain.Count(int(result.Records), "record"), result.Scope, to)
		return nil
	}
	return cmd
}

// save verifies a bundle while it copies it. A file is replaced only by a whole one.
func save(body io.Reader, to string, out io.Writer, checkpoint string) (result verdict, err error) {
	copyTo := func(w io.Writer) (err error) {
		result.Report, result.Scope, err = audit.VerifyBundle(io.TeeReader(body, w), bundle.Trust{Checkpoint: checkpoint})
		if err != nil {
			return fmt.Errorf("the export failed: %w", err)
		}
		if result.Fault != nil {
			return console.Failed(fmt.Errorf("what the engine sent does not verify: %w", result.Fault))
		}
		result.OK, result.OwnKeys = true, true
		return nil
	}
	if to == "-" {
		err = copyTo(out)
		return result, err
	}
	if info, err := os.Stat(to); err == nil && !info.Mode().IsRegular() {
		return result, fmt.Errorf("--to %s: it is not a regular file", to)
	}
	err = disk.Write(to, copyTo, nil)
	if _, ofFile := errors.AsType[*fs.PathError](err); ofFile {
		err = fmt.Errorf("--to %s: %w", to, err)
	}
	return result, err
}
