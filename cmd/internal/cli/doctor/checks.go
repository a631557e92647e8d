package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	ctrlclient "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/cmd/internal/cli/kubeapi"
	"github.com/opslog/opslog/cmd/internal/kube/kubeblocks"
	"github.com/opslog/opslog/deploy/permissions"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

var (
	operate    = []string{string(record.ModeOperate)}
	standalone = []string{string(record.ModeStandalone)}
	beside     = []string{string(record.ModeObserve), string(record.ModeOperate)}

	// Our CRDs have CEL rules, which older servers ignore.
	oldestServer = version.MajorMinor(1, 25)
	testedServer = version.MajorMinor(1, 34)
)

type checker struct {
	config    *rest.Config
	api       ctrlclient.Client
	discovery discovery.DiscoveryInterface
	core      coreclient.CoreV1Interface
	reviews   authorizationclient.SelfSubjectAccessReviewInterface
	managers  kubeblocks.Managers

	managerNamespace string
	namespaces       []string
	served           map[record.Kind]bool
	allowed          map[authorizationv1.ResourceAttributes]bool
	checks           []check
}

func runChecks(ctx context.Context, config *rest.Config, namespaces []string, manager kubeblocks.Namespace) (_ []check, err error) {
	c := &checker{config: config, namespaces: namespaces, managerNamespace: string(manager)}
	c.served, c.allowed = map[record.Kind]bool{}, map[authorizationv1.ResourceAttributes]bool{}
	if len(namespaces) == 0 {
		c.namespaces = []string{metav1.NamespaceAll}
	}
	// The whole clientset would add every API group's client to the plugin.
	if c.discovery, err = discovery.NewDiscoveryClientForConfig(config); err != nil {
		return nil, err
	}
	c.core, c.reviews = coreclient.NewForConfigOrDie(config), authorizationclient.NewForConfigOrDie(config).SelfSubjectAccessReviews()
	if c.api, err = kubeapi.New(config, ""); err != nil {
		return nil, err
	}
	for _, look := range []func(context.Context) error{
		c.server, c.crds, c.findManagers, c.release, c.permissions, c.logs, c.workloadController, c.opsController, c.refusals,
	} {
		if err := look(ctx); err != nil {
			return nil, fmt.Errorf("ask the API server at %s: %w", config.Host, err)
		}
	}
	return c.checks, nil
}

func (c *checker) add(name string, r result, modes []string, format string, args ...any) {
	c.checks = append(c.checks, check{Name: name, Result: r, Modes: modes, Detail: fmt.Sprintf(format, args...)})
}

func (c *checker) server(context.Context) error {
	info, err := c.discovery.ServerVersion()
	if err != nil {
		return err
	}
	switch v, err := version.ParseGeneric(info.GitVersion); {
	case err != nil:
		c.add("server", unknown, permissions.Modes, "%q is no version", info.GitVersion)
	case v.LessThan(oldestServer):
		c.add("server", fail, permissions.Modes, "Kubernetes %s is older than %s", info.GitVersion, oldestServer)
	case v.Minor() != testedServer.Minor():
		c.add("server", warn, permissions.Modes, "Kubernetes %s; opslog has been tried only on %s", info.GitVersion, testedServer)
	default:
		c.add("server", pass, permissions.Modes, "Kubernetes %s", info.GitVersion)
	}
	return nil
}

func (c *checker) findManagers(ctx context.Context) (err error) {
	if c.managers, err = kubeblocks.Find(ctx, c.core); apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// release names the KubeBlocks that is installed, and fails if operate mode does not know it.
func (c *checker) release(ctx context.Context) error {
	const name = "KubeBlocks release"
	if !c.served[record.KindCluster] || !c.served[record.KindComponent] {
		return nil
	}
	schema := kubeblocks.SchemaCheck{Client: c.discovery}
	switch err := cmp.Or(c.managers.CheckRelease(), schema.Run(ctx)); {
	case err == nil && c.managers.Known != "":
		c.add(name, pass, operate, "%s, and the Cluster CRD is that of %s", c.managers.Known, schema.Release)
	case err == nil:
		c.add(name, pass, operate, "the Cluster CRD is that of %s", schema.Release)
	case errors.Is(err, kubeblocks.ErrUnknownRelease):
		c.add(name, fail, operate, "%v", err)
	default:
		c.add(name, unknown, operate, "%v", err)
	}
	return nil
}

func (c *checker) crds(context.Context) error {
	if err := kubeblocks.CheckVersions(c.discovery); errors.Is(err, kubeblocks.ErrUnknownRelease) {
		c.add("CRDs", fail, permissions.Modes, "%v", err)
		return nil
	} else if err != nil {
		return err
	}
	var missing []kinds.Row
	for _, row := range kinds.All() {
		if row.BuiltIn() {
			continue
		}
		served, err := discovery.IsResourceEnabled(c.discovery, row.GVR())
		if err != nil {
			return err
		}
		if c.served[row.Kind] = served; !served {
			missing = append(missing, row)
		}
	}
	before := len(c.checks)
	report := func(r result, modes []string, advice string, concerns func(kinds.Row) bool) {
		var names []string
		for _, row := range missing {
			if concerns(row) {
				names = append(names, row.Kind.Name()+" "+row.Version)
			}
		}
		if len(names) > 0 {
			c.add("CRDs", r, modes, "not served: %s; %s", strings.Join(names, ", "), advice)
		}
	}
	report(fail, beside, "install KubeBlocks 1.0 or 1.1", func(row kinds.Row) bool { return row.Required(record.ModeObserve) })
	report(fail, operate, "install KubeBlocks 1.0 or 1.1", func(row kinds.Row) bool {
		return row.Required(record.ModeOperate) && !row.Required(record.ModeObserve)
	})
	report(warn, operate, "ops that need them will fail", func(row kinds.Row) bool {
		return row.Watched(record.ModeOperate) && !row.Required(record.ModeOperate) && row.Kind != record.KindOpsRollout
	})
	report(warn, slices.Concat(operate, standalone), kinds.NoOpsRollout+" until the engine starts with --install-opsrollout-crd",
		func(row kinds.Row) bool { return row.Kind == record.KindOpsRollout })
	report(warn, standalone, "run with --install-crds, which needs get, create and patch on CRDs", func(row kinds.Row) bool {
		return row.Required(record.ModeStandalone)
	})
	if len(c.checks) == before {
		c.add("CRDs", pass, permissions.Modes, "all are served")
	}
	return nil
}

func (c *checker) permissions(ctx context.Context) error {
	for _, mode := range permissions.Modes {
		var losses []string
		lacking := map[string][]string{}
		for _, grant := range permissions.For(mode) {
			denied, err := c.denied(ctx, grant, c.namespaces)
			if err != nil {
				return err
			}
			if len(denied) > 0 && lacking[grant.Without] == nil {
				losses = append(losses, grant.Without)
			}
			lacking[grant.Without] = append(lacking[grant.Without], denied...)
		}
		for _, loss := range losses {
			if what := strings.Join(lacking[loss], "; "); loss == "" {
				c.add("permissions", fail, []string{mode}, "may not %s", what)
			} else {
				c.add("permissions", warn, []string{mode}, "%s: may not %s", loss, what)
			}
		}
		if len(losses) == 0 {
			c.add("permissions", pass, []string{mode}, "all are granted")
		}
	}
	return nil
}

// logs looks at the rights to read pods' logs, which no mode needs.
func (c *checker) logs(ctx context.Context) error {
	for _, need := range []struct {
		name              string
		grants            []permissions.Grant
		namespaces, modes []string
	}{
		{"pods' logs", permissions.Logs(), c.namespaces, permissions.Modes},
		{"manager's log", permissions.ManagerLogs(), []string{c.managerNamespace}, beside},
	} {
		var lacking []string
		for _, grant := range need.grants {
			denied, err := c.denied(ctx, grant, need.namespaces)
			if err != nil {
				return err
			}
			lacking = append(lacking, denied...)
		}
		if len(lacking) == 0 {
			c.add(need.name, pass, need.modes, "optional, and granted")
		} else {
			c.add(need.name, warn, need.modes, "optional; %s: may not %s", need.grants[0].Without, strings.Join(lacking, "; "))
		}
	}
	return nil
}

// denied returns what is lacking of a grant, in words.
func (c *checker) denied(ctx context.Context, grant permissions.Grant, namespaces []string) (denied []string, err error) {
	if grant.ClusterScoped {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, name := range grant.Resources {
		resource, subresource, _ := strings.Cut(name, "/")
		for _, namespace := range namespaces {
			var verbs []string
			for _, verb := range grant.Verbs {
				allowed, err := c.may(ctx, authorizationv1.ResourceAttributes{
					Namespace: namespace, Verb: verb, Group: grant.Group, Resource: resource, Subresource: subresource, Name: grant.Name,
				})
				if err != nil {
					return nil, err
				}
				if !allowed {
					verbs = append(verbs, verb)
				}
			}
			if len(verbs) > 0 {
				what := strings.Join(verbs, ",") + " " + schema.GroupResource{Group: grant.Group, Resource: name}.String()
				denied = append(denied, strings.TrimSuffix(what+" in "+namespace, " in "))
			}
		}
	}
	return denied, nil
}

func (c *checker) may(ctx context.Context, what authorizationv1.ResourceAttributes) (bool, error) {
	if allowed, asked := c.allowed[what]; asked {
		return allowed, nil
	}
	question := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &what}}
	review, err := c.reviews.Create(ctx, question, metav1.CreateOptions{})
	if err != nil {
		return false, err
	}
	c.allowed[what] = review.Status.Allowed
	return review.Status.Allowed, nil
}
