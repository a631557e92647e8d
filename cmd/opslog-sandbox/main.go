// Command opslog-sandbox runs opslog against a real etcd and kube-apiserver with
// a simulated node, for trying it without a Kubernetes cluster.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

const (
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// A usageError is the user's to fix.
type usageError struct{ error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := run(ctx, os.Args[1:])
	stop()
	os.Exit(status)
}

func run(ctx context.Context, args []string) int {
	parsed := false
	root := &cobra.Command{
		Use:               "opslog-sandbox",
		Short:             "Try opslog on a real API server with a simulated node",
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		PersistentPreRun:  func(*cobra.Command, []string) { parsed = true },
	}
	root.AddCommand(upCommand(), demoCommand(), fleetCommand(), faultCommand())
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		return exitInterrupted
	}
	fmt.Fprintln(os.Stderr, "opslog-sandbox:", err)
	if _, usage := errors.AsType[usageError](err); usage || !parsed {
		return exitUsage
	}
	return exitFailed
}
