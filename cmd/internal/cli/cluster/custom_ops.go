package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/custom"
	"github.com/opslog/opslog/executor/plan/layout"
)

// A customOps is one run of the verb. Its flags are partly those of an OpsDefinition, so it reads the command line in two passes.
type customOps struct {
	cmd  *cobra.Command
	kube *genericclioptions.ConfigFlags

	component, account string
	plain, fromSecrets []string

	name string
	// definition gives the flags. It is that of the first site that has one, and nil if the user may not read it.
	definition *opsv1.OpsDefinition
	parameters []opsv1.CustomParameter
}

func customOpsCommand(kube *genericclioptions.ConfigFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "custom-ops OPSDEF CLUSTER",
		Short: "Run the actions of an OpsDefinition on a component",
		Long: `Run the actions of an OpsDefinition on a component.

Each of its parameters is a flag, which --help after its name lists.
There, --user and --cluster are never kubectl's flags.`,
		Example: `  opslog cluster custom-ops kafka-topic queue --type create --topic orders --partitions 3

  opslog cluster custom-ops redis-master-account-ops cache --component redis --param-from-secret ACL_COMMAND=acl/command`,
	}
	c := &customOps{cmd: cmd, kube: kube}
	flags := cmd.Flags()
	flags.StringVar(&c.component, "component", "", "the component or sharding (default the only one that the OpsDefinition is for)")
	flags.StringArrayVar(&c.plain, "param", nil, "NAME=VALUE: a parameter by its exact name, even if that is one of these flags")
	flags.StringArrayVar(&c.fromSecrets, "param-from-secret", nil, "NAME=SECRET/KEY: a parameter whose value stays in a Secret")
	flags.StringVar(&c.account, "service-account", "", "the ServiceAccount that the actions' pods run as")
	verb{opsType: opsv1.TypeCustom, body: c.body, unjudged: true, components: componentsAbsent}.attach(cmd, kube)

	// All that follows the OpsDefinition's name comes as arguments.
	flags.SetInterspersed(false)
	checkClusters, run := cmd.Args, cmd.RunE
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 || args[0] == "" {
			return errors.New("custom-ops needs the name of an OpsDefinition; kubectl get opsdefinitions lists them")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c.name = args[0]
		own, rest := splitOwnFlags(flags, args[1:])
		if err := flags.Parse(own); err != nil {
			return err
		}
		err := c.readDefinition()
		if flagText(cmd, "help") == "true" {
			return c.help(err)
		} else if err != nil {
			return err
		}
		clusters, err := c.readParameters(rest)
		if err != nil {
			return err
		}
		if len(clusters) > 1 {
			// They may be the words of a secret that lacks its quotes.
			return fmt.Errorf("custom-ops takes one OpsDefinition and one cluster, and got %d words more", len(clusters)-1)
		}
		if err := checkClusters(cmd, clusters); err != nil {
			return err
		}
		return run(cmd, clusters)
	}
	return cmd
}

// readDefinition passes over a site that lacks it, which may have no Cluster that matches either.
func (c *customOps) readDefinition() error {
	conns, err := connectMany(c.cmd, c.kube)
	for _, conn := range conns {
		if c.definition, err = c.definitionAt(conn); !apierrors.IsNotFound(err) {
			break
		}
	}
	return err
}

// definitionAt returns nil if the user may not read it.
func (c *customOps) definitionAt(conn *connection) (*opsv1.OpsDefinition, error) {
	definition := &opsv1.OpsDefinition{}
	if err := conn.get(c.cmd.Context(), record.KindOpsDefinition, c.name, definition); apierrors.IsForbidden(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return definition, nil
}

func (c *customOps) help(unread error) error {
	if err := c.cmd.Help(); err != nil || c.definition == nil {
		return cmp.Or(err, unread)
	}
	var p page
	p.section("Parameters of " + c.name + ":")
	for _, parameter := range c.declared() {
		p.rows([]string{c.spelling(parameter), parameter.usage()})
	}
	_, err := fmt.Fprint(c.cmd.OutOrStdout(), "\n", p.String())
	return err
}

func (c *customOps) body(r *request) (_ any, err error) {
	definition := c.definition
	// Each site of a rollout has its own.
	if r.many && r.conn.site != nil {
		if definition, err = c.definitionAt(r.conn); err != nil {
			return nil, err
		}
	}
	definition = cmp.Or(definition, &opsv1.OpsDefinition{ObjectMeta: metav1.ObjectMeta{Name: c.name}})
	component, err := c.chooseComponent(r, definition.Spec.ComponentInfos)
	if err != nil {
		return nil, err
	}
	request := &opsv1.CustomOps{
		OpsDefinitionName: c.name, Components: []opsv1.CustomComponent{{ComponentName: component.Name, Parameters: c.parameters}},
	}
	if c.account != "" {
		request.ServiceAccountName = &c.account
	}
	return request, custom.CheckParameters(definition, request)
}

func (c *customOps) chooseComponent(r *request, infos []opsv1.ComponentInfo) (*layout.Component, error) {
	if c.cmd.Flags().Changed("component") {
		return findComponent(r.later.Cluster, c.component)
	}
	fitting := slices.DeleteFunc(slices.Clone(r.later.Components), func(component *layout.Component) bool { return !isFor(infos, component) })
	if len(fitting) != 1 {
		return nil, fmt.Errorf("--component is required: %s is for %d of the components of cluster %q, which has %s",
			c.name, len(fitting), r.now.Cluster.Name, listComponents(r.now.Cluster))
	}
	return fitting[0], nil
}

func isFor(infos []opsv1.ComponentInfo, component *layout.Component) bool {
	return len(infos) == 0 || slices.ContainsFunc(infos, func(info opsv1.ComponentInfo) bool {
		return apis.Matches(info.ComponentDefinitionName, component.Spec.ComponentDef)
	})
}

// secretParameter reads the SECRET/KEY of --param-from-secret.
func secretParameter(name, source string) (opsv1.CustomParameter, error) {
	secret, key, _ := strings.Cut(source, "/")
	if secret == "" || key == "" {
		return opsv1.CustomParameter{}, errors.New("--param-from-secret takes NAME=SECRET/KEY")
	}
	from := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: key}
	return opsv1.CustomParameter{Name: name, ValueFrom: &opsv1.ParameterSource{SecretKeyRef: from}}, nil
}
