package serve

import (
	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/engine"
)

func recoverCommand() *cobra.Command {
	var folder engine.Folder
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
			done, err := engine.Recover(cmd.Context(), folder, force, processLogger(cmd))
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			say(out, "Set the log aside in %s: %s.", done.Aside, done.Problem)
			if done.Salvage != "" {
				say(out, "Saved records 1 to %d in %s, which opslog restore reads.", done.Salvaged, done.Salvage)
			}
			if done.Salvaged < done.Head {
				say(out, "Records %d to %d are lost from the chain.", done.Salvaged+1, done.Head)
			}
			if done.Loose > 0 {
				say(out, "Saved %d of those, from behind the damage, in %s.", done.Loose, done.LooseFile)
			}
			say(out, "Started a new log that records this. Start the engine: it adopts the running ops.")
			return nil
		},
	}
	addFolderFlags(cmd, &folder)
	addSigningKeyFlag(cmd, &folder)
	cmd.Flags().BoolVar(&force, "force", false, "replace a log that is sound, or that lacks only its archive")
	return cmd
}
