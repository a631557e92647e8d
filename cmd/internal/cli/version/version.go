// Package version is the command that names this program's release, and the engine's.
package version

import (
	"cmp"
	"context"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/cmd/internal/kube/kubeconfig"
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
		timeout, err := flags.Check()
		if err != nil {
			return err
		}
		asJSON := flags.Output == "json"
		r := report{Client: program{release.Version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}}
		if !asJSON {
			console.Linef(cmd.OutOrStdout(), "Client: %s (%s, %s)", r.Client.Version, r.Client.Go, r.Client.Platform)
		}
		if !*clientOnly {
			r.Engine, err = kubeconfig.Within(cmd.Context(), cmp.Or(timeout, defaultTimeout),
				func(context.Context) (*engine, error) { return ask(cmd, flags) })
			if err != nil {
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
