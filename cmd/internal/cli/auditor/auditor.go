// Package auditor is the commands for auditors: audit, verify, export and keys.
package auditor

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/events/proof"
)

// Commands returns audit, verify, export and keys.
func Commands(inFolder FolderVerifier) []*cobra.Command {
	return []*cobra.Command{auditCommand(), verifyCommand(inFolder), exportCommand(), keysCommand()}
}

// timeFlag is a time, or how long ago.
type timeFlag struct{ *time.Time }

func addRange(cmd *cobra.Command, since, until *time.Time) {
	cmd.Flags().Var(timeFlag{since}, "since",
		"from this time on, such as 2026-01-01 or 2026-01-31T09:30:00Z (UTC unless it has a zone), or this long ago, such as 36h or 90d")
	cmd.Flags().Var(timeFlag{until}, "until", "up to this time, which is not included")
}

func (timeFlag) Type() string   { return "time" }
func (timeFlag) String() string { return "" }

func (f timeFlag) Set(text string) (err error) {
	*f.Time, err = console.ParseTime(text)
	return err
}

// readCheckpoint reads what --checkpoint names. An empty name or file must not turn the check off.
func readCheckpoint(cmd *cobra.Command, path string) (string, error) {
	if !cmd.Flags().Changed("checkpoint") {
		return "", nil
	}
	text, err := proof.ReadText(path)
	if err == nil {
		_, err = proof.ParseCheckpoint(text)
	}
	if err != nil {
		return "", fmt.Errorf("--checkpoint %s: %w", path, err)
	}
	return text, nil
}
