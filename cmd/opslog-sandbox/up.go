package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
)

func upCommand() *cobra.Command {
	var opts siteOptions
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Run a sandbox and the engine until Ctrl-C, for your own kubectl",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return up(cmd.Context(), cmd.OutOrStdout(), opts) },
	}
	opts.addFlags(cmd.Flags(), time.Second)
	cmd.Flags().StringVar(&opts.listen, "listen", "", "the engine's address (default: a free port on loopback)")
	cmd.Flags().BoolVar(&opts.noEngine, "no-engine", false, "leave the engine for you to run")
	return cmd
}

func up(ctx context.Context, out io.Writer, opts siteOptions) error {
	s, err := startSite(ctx, out, opts)
	if err != nil {
		return err
	}
	if err := s.printWelcome(out); err != nil {
		return errors.Join(err, s.stop())
	}
	var engineExited <-chan struct{}
	if s.engine != nil {
		engineExited = s.engine.Exited()
	}
	select {
	case <-ctx.Done():
	case <-engineExited:
	}
	fmt.Fprintln(out, "Stopping the sandbox.")
	return s.stop()
}

// linkTools puts the programs that the user needs, and no others, in one folder.
func (s *site) linkTools() (dir string, err error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	dir = filepath.Join(s.Dir, "bin")
	err = os.Mkdir(dir, 0o700)
	links := map[string]string{"kubectl": s.Kubectl, "opslog-sandbox": self, "opslog": s.binary, "kubectl-opslog": s.binary}
	for name, target := range links {
		if target != "" {
			err = errors.Join(err, os.Symlink(target, filepath.Join(dir, name)))
		}
	}
	return dir, err
}

func (s *site) printWelcome(out io.Writer) error {
	tools, err := s.linkTools()
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\nIn another terminal:\n\n  export KUBECONFIG=%q\n  export PATH=%q:\"$PATH\"\n", s.Kubeconfig, tools)
	if s.engine != nil {
		fmt.Fprintf(out, "  export OPSLOG_SERVER=%s\n\nThe engine logs to %s.\n", s.engine.URL, s.engine.LogFile)
	} else {
		fmt.Fprintf(out, "\nStart the engine:\n\n  opslog run --mode standalone --data %q\n", filepath.Join(s.Dir, "data"))
	}
	fmt.Fprintf(out, `
Things to try:

  kubectl create -f %q
  kubectl wait cluster/meta --for jsonpath=.status.phase=Running --timeout 2m
  opslog cluster list-instances meta
  opslog cluster vscale meta --components etcd --cpu 200m --memory 1Gi --auto-approve --wait

  opslog-sandbox fault set image-pull meta-etcd-2
  opslog cluster restart meta --name stuck --auto-approve
  opslog why
  opslog-sandbox fault clear image-pull meta-etcd-2
  opslog timeline stuck
  opslog replay

Ctrl-C stops the sandbox and deletes everything in it.
`, filepath.Join(s.examples, "etcd.yaml"))
	return nil
}
