// Package version is the command that names this program's release, and the engine's.
package version

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/cmd/internal/release"
	"github.com/opslog/opslog/events/record"
)

const defaultTimeout = 5 * time.Second

type report struct {
	Client program `json:"client"`
	Engine *engine `json:"engine,omitempty"`
	// EngineError says why Engine is absent, if it was asked for.
	EngineError string `json:"engineError,omitempty"`
}

type program struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

type engine struct {
	Version string      `json:"version"`
	Site    string      `json:"site,omitempty"`
	Mode    record.Mode `json:"mode,omitempty"`
}

// Command returns opslog version.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print this program's version, and the engine's if one answers",
		Long: `Print this program's version, and the engine's if one answers.

It waits five seconds for the engine, or for --request-timeout, and succeeds without one.`,
		Args: cobra.NoArgs,
	}
	flags := source.AddFlags(cmd)
	for _, name := range []string{"from", "now", "all-namespaces"} {
		_ = cmd.Flags().MarkHidden(name) // They are about history.
	}
	clientOnly := cmd.Flags().Bool("client", false, "do not ask an engine")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		asJSON := strings.EqualFold(flags.Output, "json")
		if flags.Output != "" && !asJSON {
			return fmt.Errorf("-o takes json, not %q", flags.Output)
		}
		timeout, err := clientcmd.ParseTimeout(*flags.Kube().Timeout)
		if err != nil {
			return fmt.Errorf("--request-timeout: %w", err)
		}
		r := report{Client: program{release.Version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}}
		if !asJSON {
			console.Linef(cmd.OutOrStdout(), "Client: %s (%s, %s)", r.Client.Version, r.Client.Go, r.Client.Platform)
		}
		if !*clientOnly {
			if r.Engine, err = askWithin(cmd, flags, cmp.Or(timeout, defaultTimeout)); err != nil {
				r.EngineError = err.Error()
			}
		}
		switch {
		case asJSON:
			return console.PrintJSON(cmd.OutOrStdout(), r)
		case r.EngineError != "":
			console.Linef(cmd.ErrOrStderr(), "The engine's version is unknown: %s", r.EngineError)
		case r.Engine != nil && r.Engine.Site != "":
			console.Linef(cmd.OutOrStdout(), "Engine: %s (site %s, %s)", r.Engine.Version, r.Engine.Site, r.Engine.Mode)
		case r.Engine != nil:
			console.Linef(cmd.OutOrStdout(), "Engine: %s", r.Engine.Version)
		}
		return nil
	}
	return cmd
}

// askWithin leaves the question behind when time is up, since a kubeconfig's credential plugin heeds no context.
func askWithin(cmd *cobra.Command, flags *source.Flags, timeout time.Duration) (*engine, error) {
	ctx, cancel := context.WithTimeoutCause(cmd.Context(), timeout, fmt.Errorf("no answer came in %s", timeout))
	defer cancel()
	var answer *engine
	done := make(chan error, 1)
	go func() {
		var err error
		answer, err = ask(cmd, flags)
		done <- err
	}()
	select {
	case err := <-done:
		return answer, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func ask(cmd *cobra.Command, flags *source.Flags) (*engine, error) {
	src, err := flags.Open(cmd)
	if err != nil {
		return nil, err
	}
	status, err := src.Status(cmd.Context())
	if err != nil {
		return nil, err
	}
	return &engine{status.Version, status.Site, status.Mode}, nil
}
