// Command opslog-agent is the sidecar of the pods that opslog makes in standalone
// mode. The engine sets its arguments and its environment.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/cmd/internal/agent"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := 2 // until the usage is known to be right
	root := &cobra.Command{
		Use:               "opslog-agent",
		Short:             "Run a database pod's lifecycle actions and report its role",
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		PersistentPreRun:  func(*cobra.Command, []string) { status = 1 },
	}
	root.AddCommand(serveCommand(), loadCommand(), &cobra.Command{
		Use:   "install FOLDER",
		Short: "Copy this program into a folder",
		Args:  cobra.ExactArgs(1),
		RunE:  func(_ *cobra.Command, args []string) error { return agent.Install(args[0]) },
	})
	err := root.ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "opslog-agent:", err)
		os.Exit(status)
	}
}

func serveCommand() *cobra.Command {
	var port uint16
	var keyed bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Answer the engine on the pod's address",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return serve(cmd.Context(), port, keyed) },
	}
	cmd.Flags().Uint16Var(&port, "port", apis.AgentPort, "the port to listen on")
	cmd.Flags().BoolVar(&keyed, strings.TrimPrefix(apis.AgentKeyFlag, "--"), false, "serve TLS and sign reports with the pod's own key")
	return cmd
}

func serve(ctx context.Context, port uint16, keyed bool) error {
	options, err := readOptions("serve", keyed)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(os.Getenv("KB_AGENT_POD_IP"), strconv.Itoa(int(port))))
	if err != nil {
		return err
	}
	return agent.Serve(ctx, listener, options)
}

func loadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "load",
		Short: "Fill a new member's volumes from another member's dump",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := readOptions("load", true)
			if err != nil {
				return err
			}
			return agent.Load(cmd.Context(), options)
		},
	}
}

func readOptions(verb string, keyed bool) (agent.Options, error) {
	for _, name := range []string{"KB_AGENT_POD_IP", apis.AgentActionsEnv} {
		if os.Getenv(name) == "" {
			return agent.Options{}, fmt.Errorf("%s is not set: %s runs only in a pod that opslog made", name, verb)
		}
	}
	options := agent.Options{
		Pod: os.Getenv("KB_AGENT_POD_NAME"), Actions: os.Getenv(apis.AgentActionsEnv), Keyed: keyed,
		Roles: strings.Split(os.Getenv("OPSLOG_ROLES"), ","), Vars: strings.Split(os.Getenv(apis.AgentVarsEnv), ","),
		Inputs: apis.AgentInputFolder, State: apis.AgentFolder,
		Report: reporter(), Logger: slog.New(slog.NewJSONHandler(os.Stderr, nil)),
	}
	if err := json.Unmarshal([]byte(cmp.Or(os.Getenv(apis.AgentTestsEnv), "null")), &options.OutputTests); err != nil {
		return options, fmt.Errorf("read %s: %w", apis.AgentTestsEnv, err)
	}
	return options, nil
}

// reporter fails only when it is used: a pod without a role probe needs no ServiceAccount token.
func reporter() (report func(context.Context, agent.Report) error) {
	config, err := rest.InClusterConfig()
	if err == nil {
		config.UserAgent = "opslog-agent"
		report, err = agent.EventReporter(config, agent.Pod{
			Namespace: os.Getenv("KB_AGENT_NAMESPACE"), Name: os.Getenv("KB_AGENT_POD_NAME"), UID: os.Getenv("KB_AGENT_POD_UID"),
			Node: os.Getenv("KB_AGENT_NODE_NAME"), Component: os.Getenv("OPSLOG_COMPONENT"),
		})
	}
	if err != nil {
		return func(context.Context, agent.Report) error { return err }
	}
	return report
}
