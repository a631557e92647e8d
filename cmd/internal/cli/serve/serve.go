// Package serve is the commands that own a data folder.
package serve

import (
	"errors"
	"log/slog"
	"os"
	"runtime/pprof"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/opslog/opslog/cmd/internal/datadir"
)

// Commands returns run and the commands that tend its data folder.
func Commands() []*cobra.Command {
	return []*cobra.Command{profiled(runCommand()), hubCommand(), profiled(rebuildCommand()), archiveCommand(),
		backupCommand(), restoreCommand(), recoverCommand()}
}

func addFolderFlags(cmd *cobra.Command, folder *datadir.Folder) {
	cmd.Flags().StringVar(&folder.Dir, "data", "opslog-data", "folder for the log, the views and the keys")
	cmd.Flags().StringVar(&folder.Site, "site", "default", "name of this Kubernetes cluster in the log")
	cmd.Flags().StringVar(&folder.Bus, "bus", "", "URL of a NATS server that holds the log, in place of the embedded one")
	cmd.Flags().StringVar(&folder.Archive, "archive", "", "folder for archived records (default archive in the data folder)")
}

func addMetricsFlag(cmd *cobra.Command, address *string) {
	cmd.Flags().StringVar(address, "metrics-listen", "",
		"address of /metrics and the probes /readyz and /livez, with no login (default none)")
}

// processLogger makes every library's log lines JSON, like our own.
func processLogger(cmd *cobra.Command) *slog.Logger {
	logger := slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil))
	slog.SetDefault(logger)
	klog.SetLogger(logr.FromSlogHandler(logger.Handler()))
	ctrllog.SetLogger(logr.FromSlogHandler(logger.Handler()))
	return logger
}

func addSigningKeyFlag(cmd *cobra.Command, folder *datadir.Folder) {
	cmd.Flags().StringVar(&folder.SigningKey, "signing-key", "",
		"file of the keys that sign the log, such as a mounted Secret (default signing.key in the data folder)")
}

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
