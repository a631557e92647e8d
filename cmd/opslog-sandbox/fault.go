package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/opslog/opslog/test/sandbox/node"
)

type faultOptions struct {
	kubeconfig    string
	fault         node.Fault
	current, next bool
}

func faultCommand() *cobra.Command {
	var opts faultOptions
	cmd := &cobra.Command{
		Use:   "fault",
		Short: "Make a pod, claim or Service of a running sandbox go wrong",
		Long:  "A fault holds for the object of that name, which need not exist yet, until it is cleared.\n\n" + faultTable(),
		Example: `  opslog-sandbox fault set unschedulable meta-etcd-2
  opslog-sandbox fault set action-fails meta-etcd-0 --action switchover
  opslog-sandbox fault clear unschedulable meta-etcd-2`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.PersistentFlags().StringVar(&opts.kubeconfig, "kubeconfig", "", "the sandbox's kubeconfig (default: $KUBECONFIG)")
	cmd.PersistentFlags().StringVarP(&opts.fault.Namespace, "namespace", "n", metav1.NamespaceDefault, "the object's namespace")

	set := &cobra.Command{Use: "set KIND NAME", Short: "Set a fault", Long: faultTable(), Args: cobra.ExactArgs(2),
		RunE: opts.connected(opts.set)}
	set.Flags().StringVar(&opts.fault.Action, "action", "", "limit action-fails or action-hangs to this action, such as switchover")
	set.Flags().StringVar(&opts.fault.RoundTo, "round-to", "", "the unit of capacity-rounding (default 8Gi)")
	set.Flags().BoolVar(&opts.current, "current", false, "only the pod that has the name now")
	set.Flags().BoolVar(&opts.next, "next", false, "only the pods that replace the one that has the name now")
	cmd.AddCommand(set,
		&cobra.Command{Use: "clear KIND NAME", Short: "Clear a fault", Args: cobra.ExactArgs(2), RunE: opts.connected(opts.clear)},
		&cobra.Command{Use: "list", Short: "List the faults that are set", Args: cobra.NoArgs, RunE: opts.connected(listFaults)},
	)
	return cmd
}

func faultTable() string {
	var b strings.Builder
	b.WriteString("Kinds:\n")
	for _, d := range node.FaultKinds {
		fmt.Fprintf(&b, "  %-18s %-8s %s\n", d.Kind, d.Target, d.Effect)
	}
	return b.String()
}

type faultVerb func(cmd *cobra.Command, client kubernetes.Interface, faults []node.Fault) error

// connected checks the arguments, and that the cluster is a sandbox, before it runs a verb.
func (o *faultOptions) connected(verb faultVerb) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			o.fault.Kind, o.fault.Name = node.FaultKind(args[0]), args[1]
			if err := o.fault.Validate(); err != nil {
				return usageError{fmt.Errorf("%w; see opslog-sandbox fault --help", err)}
			}
		}
		rules := clientcmd.NewDefaultClientConfigLoadingRules()
		rules.ExplicitPath = o.kubeconfig
		config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
		if err != nil {
			return usageError{fmt.Errorf("set KUBECONFIG as `opslog-sandbox up` says: %w", err)}
		}
		client, err := kubernetes.NewForConfig(config)
		if err != nil {
			return err
		}
		faults, err := node.ReadFaults(cmd.Context(), client)
		if apierrors.IsNotFound(err) {
			return usageError{fmt.Errorf("%s is not a sandbox; set KUBECONFIG as `opslog-sandbox up` says", config.Host)}
		} else if err != nil {
			return err
		}
		return verb(cmd, client, faults)
	}
}

func (o *faultOptions) set(cmd *cobra.Command, client kubernetes.Interface, _ []node.Fault) error {
	if o.current && o.next {
		return usageError{errors.New("give --current or --next, not both")}
	}
	if o.current || o.next {
		pod, err := client.CoreV1().Pods(o.fault.Namespace).Get(cmd.Context(), o.fault.Name, metav1.GetOptions{})
		if err != nil {
			return usageError{err}
		}
		if o.current {
			o.fault.OnlyUID = pod.UID
		} else {
			o.fault.ExceptUID = pod.UID
		}
	}
	return node.WriteFault(cmd.Context(), client, o.fault)
}

func (o *faultOptions) clear(cmd *cobra.Command, client kubernetes.Interface, faults []node.Fault) error {
	for _, f := range faults {
		if f.Kind == o.fault.Kind && f.Namespace == o.fault.Namespace && f.Name == o.fault.Name {
			return node.RemoveFault(cmd.Context(), client, f)
		}
	}
	return usageError{fmt.Errorf("%s/%s has no fault %s", o.fault.Namespace, o.fault.Name, o.fault.Kind)}
}

func listFaults(cmd *cobra.Command, _ kubernetes.Interface, faults []node.Fault) error {
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "KIND\tNAMESPACE\tNAME\tOPTIONS")
	for _, f := range faults {
		options, err := json.Marshal(f)
		if err != nil {
			return err
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", f.Kind, f.Namespace, f.Name, options)
	}
	return table.Flush()
}
