// Package doctor is the command that says which modes are safe on a Kubernetes cluster.
package doctor

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/kube/kubeblocks"
	"github.com/opslog/opslog/cmd/internal/kube/kubeconfig"
	"github.com/opslog/opslog/deploy/permissions"
)

// A result is how a check bears on the modes that it is about.
type result string

// The results, the best first.
const (
	pass    result = "ok"
	warn    result = "warn"
	unknown result = "unknown"
	fail    result = "fail"
)

type check struct {
	Name   string   `json:"name"`
	Result result   `json:"result"`
	Modes  []string `json:"modes"`
	Detail string   `json:"detail"`
}

type report struct {
	Checks []check `json:"checks"`
	// Modes gives each mode one of safe, unconfirmed and unsafe.
	Modes map[string]string `json:"modes"`
}

const safe = "safe"

// Command returns opslog doctor.
func Command() *cobra.Command {
	var mode, output string
	var namespaces []string
	var manager kubeblocks.Namespace
	kube := genericclioptions.NewConfigFlags(true)
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say which modes are safe on this Kubernetes cluster",
		Long: `Check the server's version, the CRDs, permissions and other controllers, and say
which modes are safe. It changes nothing.

It checks your own permissions. Use --as to check those of the engine's account.
The exit status is 1 if the mode in --mode is not safe or, without it, if none is.`,
		Example: "  opslog doctor\n  opslog doctor --mode operate --as system:serviceaccount:opslog:opslog",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if mode = strings.ToLower(mode); mode != "" && !slices.Contains(permissions.Modes, mode) {
				return fmt.Errorf("--mode takes observe, operate or standalone, not %q", mode)
			}
			if output != "" && !strings.EqualFold(output, "json") {
				return fmt.Errorf("-o takes json, not %q", output)
			}
			config, err := kubeconfig.Load(kube)
			if err != nil {
				return err
			}
			config.QPS, config.Timeout = -1, cmp.Or(config.Timeout, 15*time.Second)
			checks, err := runChecks(cmd.Context(), config, namespaces, manager)
			if err != nil {
				return err
			}
			r := judge(checks, mode)
			if err := r.print(cmd.OutOrStdout(), output != ""); err != nil {
				return err
			}
			return r.verdict(mode)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&mode, "mode", "", "check only this mode")
	flags.StringVarP(&output, "output", "o", "", "json")
	flags.StringSliceVar(&namespaces, "namespaces", nil, "check for an engine that watches only these namespaces")
	manager.AddFlag(flags)
	kube.Namespace = nil
	kube.AddFlags(flags)
	return cmd
}

func judge(checks []check, only string) report {
	ofOtherModes := func(c check) bool { return only != "" && !slices.Contains(c.Modes, only) }
	r := report{Checks: slices.DeleteFunc(checks, ofOtherModes), Modes: map[string]string{}}
	for _, mode := range permissions.Modes {
		has := func(wanted result) bool {
			return slices.ContainsFunc(r.Checks, func(c check) bool { return c.Result == wanted && slices.Contains(c.Modes, mode) })
		}
		switch {
		case only != "" && mode != only:
		case has(fail):
			r.Modes[mode] = "unsafe"
		case has(unknown):
			r.Modes[mode] = "unconfirmed"
		default:
			r.Modes[mode] = safe
		}
	}
	return r
}

func (r report) verdict(mode string) error {
	for _, verdict := range r.Modes {
		if verdict == safe {
			return nil
		}
	}
	if mode == "" {
		return console.Failed(fmt.Errorf("no mode is known to be %s here", safe))
	}
	return console.Failed(fmt.Errorf("%s mode is %s here", mode, r.Modes[mode]))
}

func (r report) print(w io.Writer, asJSON bool) error {
	if asJSON {
		return console.PrintJSON(w, r)
	}
	checks, modes := console.NewTable(w, "CHECK", "RESULT", "MODES", "DETAIL"), console.NewTable(w, "MODE", "VERDICT")
	for _, c := range r.Checks {
		about := strings.Join(c.Modes, ",")
		if len(c.Modes) == len(permissions.Modes) {
			about = "all"
		}
		checks.Row(c.Name, string(c.Result), about, c.Detail)
	}
	if err := checks.Flush(); err != nil {
		return err
	}
	fmt.Fprintln(w)
	for _, mode := range permissions.Modes {
		if verdict := r.Modes[mode]; verdict != "" {
			modes.Row(mode, verdict)
		}
	}
	return modes.Flush()
}
