package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/deploy"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

const disclosure = `etcd and kube-apiserver are real. The node is simulated: no container runs,
and each database is a small model that reports roles and answers lifecycle actions.`

type siteOptions struct {
	binary     string
	listen     string
	noEngine   bool
	startDelay time.Duration
	// elsewhere picks the pods that the simulated node does not run.
	elsewhere func(*corev1.Pod) bool
}

func (o *siteOptions) addFlags(flags *pflag.FlagSet, startDelay time.Duration) {
	flags.StringVar(&o.binary, "opslog", "", "the opslog binary (default: beside this program, else on PATH)")
	flags.DurationVar(&o.startDelay, "start-delay", startDelay, "how long a pod takes to start")
}

// A site is a sandbox with the definitions installed and the examples on disk.
type site struct {
	*sandbox.Sandbox
	binary   string
	engine   *sandbox.Engine // nil with noEngine
	examples string
}

func startSite(ctx context.Context, out io.Writer, opts siteOptions) (_ *site, err error) {
	s := &site{}
	if !opts.noEngine {
		if s.binary, err = findProgram(cmp.Or(opts.binary, "opslog")); err != nil {
			return nil, usageError{fmt.Errorf("find opslog (name it with --opslog): %w", err)}
		}
	}
	fmt.Fprintf(out, "Starting the sandbox.\n%s\n", disclosure)
	s.Sandbox, err = sandbox.Start(ctx, sandbox.Options{
		Definitions: true,
		Node:        node.Options{StartDelay: opts.startDelay, Elsewhere: opts.elsewhere},
		Logf:        func(format string, args ...any) { fmt.Fprintf(out, format+"\n", args...) },
	})
	if err != nil {
		return nil, err
	}
	s.examples = filepath.Join(s.Dir, "examples")
	err = os.CopyFS(s.examples, deploy.Examples)
	if err == nil && !opts.noEngine {
		s.engine, err = s.StartEngine(ctx, sandbox.EngineOptions{Binary: s.binary, Data: filepath.Join(s.Dir, "data"), Listen: opts.listen})
	}
	if err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

func (s *site) stop() error {
	var err error
	if s.engine != nil {
		if err = s.engine.Stop(); err != nil {
			err = fmt.Errorf("the engine failed: %w\n%s", err, s.engine.Log())
		}
	}
	return errors.Join(err, s.Stop())
}

// findProgram looks for a bare name beside this program, and then on PATH.
func findProgram(name string) (string, error) {
	if self, err := os.Executable(); err == nil && filepath.Base(name) == name {
		if beside, err := exec.LookPath(filepath.Join(filepath.Dir(self), name)); err == nil {
			return beside, nil
		}
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}
