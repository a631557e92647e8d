package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/opslog/opslog/test/sandbox"
)

func demoCommand() *cobra.Command {
	opts := siteOptions{elsewhere: func(pod *corev1.Pod) bool { return pod.Namespace == realNamespace }}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run three kinds of operation, explain a stuck one, replay the log and exit",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := startSite(cmd.Context(), cmd.OutOrStdout(), opts)
			if err != nil {
				return err
			}
			d := &demo{s, &script{out: cmd.OutOrStdout()}}
			return errors.Join(d.play(cmd.Context()), s.stop())
		},
	}
	opts.addFlags(cmd.Flags(), 300*time.Millisecond)
	return cmd
}

// A script is a run of steps that ends at the first failure: the later steps do nothing.
type script struct {
	out io.Writer
	err error
}

type scene struct {
	title string
	play  func(context.Context)
}

func (s *script) do(step func() error) {
	if s.err == nil {
		s.err = step()
	}
}

func (s *script) say(format string, args ...any) {
	if s.err == nil {
		fmt.Fprintf(s.out, format+"\n", args...)
	}
}

func (s *script) run(ctx context.Context, scenes []scene) error {
	for i, scene := range scenes {
		s.say("\n== %d. %s", i+1, scene.title)
		if scene.play(ctx); s.err != nil {
			return fmt.Errorf("scene %d: %w", i+1, s.err)
		}
	}
	return nil
}

// verify waits until check passes, then tells the user what was checked.
func (s *script) verify(ctx context.Context, claim string, check func() error) {
	s.do(func() (last error) {
		if err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, sandbox.Timeout, true, func(context.Context) (bool, error) {
			last = check()
			return last == nil, nil
		}); err != nil {
			return fmt.Errorf("expected that %s: %w", claim, errors.Join(last, err))
		}
		return nil
	})
	s.say("checked: %s", claim)
}

// A demo plays scenes with the real binaries, as a user would.
type demo struct {
	*site
	*script
}

func (d *demo) play(ctx context.Context) error {
	defer d.say("\nDone. For a sandbox that stays up: make sandbox, or opslog-sandbox up.")
	return d.run(ctx, []scene{
		{"Create four database clusters", d.createClusters},
		{"Scale etcd up: followers first, the leader last", func(ctx context.Context) { d.scaleUp(ctx, "meta", "etcd") }},
		{"The same for MongoDB", func(ctx context.Context) { d.scaleUp(ctx, "docs", "mongodb") }},
		{"Take the last Kafka broker offline and bring it back", d.offlineAndBack},
		{"Stop MySQL and start it on the same volume", d.stopAndStart},
		{"Make an op stick, and ask why", d.explainStuckOp},
		{"Restart a real etcd, whose pods run as local processes", d.realEtcd},
		{"Recompute every decision from the log", func(ctx context.Context) { d.opslog(ctx, "replay -A") }},
	})
}

func (d *demo) command(ctx context.Context, program, line string) *exec.Cmd {
	cmd := d.Command(ctx, program, strings.Fields(line)...)
	cmd.Dir = d.Dir
	cmd.Env = append(cmd.Env, "OPSLOG_SERVER="+d.engine.URL)
	return cmd
}

func (d *demo) show(ctx context.Context, name, program, line string) {
	d.say("\n$ %s %s", name, line)
	d.do(func() error {
		ctx, cancel := context.WithTimeout(ctx, sandbox.Timeout)
		defer cancel()
		cmd := d.command(ctx, program, line)
		cmd.Stdout, cmd.Stderr = d.out, d.out
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("%s %s: %w", name, line, err)
		}
		return nil
	})
}

func (d *demo) opslog(ctx context.Context, format string, args ...any) {
	d.show(ctx, "opslog", d.binary, fmt.Sprintf(format, args...))
}
