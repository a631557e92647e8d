package serve

import (
	"errors"
	"os"
	"runtime/pprof"

	"github.com/spf13/cobra"
)

// profiled gives a command the flag --cpu-profile.
func profiled(cmd *cobra.Command) *cobra.Command {
	path, run := cmd.Flags().String("cpu-profile", "", "write a CPU profile of the whole run to this file, for go tool pprof"), cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *path == "" {
			return run(cmd, args)
		}
		file, err := os.Create(*path)
		if err != nil {
			return err
		}
		if err = pprof.StartCPUProfile(file); err == nil {
			err = run(cmd, args)
			pprof.StopCPUProfile()
		}
		return errors.Join(err, file.Close())
	}
	return cmd
}
