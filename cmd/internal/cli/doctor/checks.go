package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/cmd/internal/kube/kubeblocks"
	"github.com/opslog/opslog/cmd/internal/kube/kubeconfig"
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

type examiner struct {
	client     kubernetes.Interface
	objects    dynamic.Interface
	namespaces []string
	served     map[record.Kind]bool
	allowed    map[authorizationv1.ResourceAttributes]bool
	checks     []check
}

func examine(ctx context.Context, config *rest.Config, namespaces []string) (_ []check, err error) {
	e := &examiner{namespaces: namespaces, served: map[record.Kind]bool{}, allowed: map[authorizationv1.ResourceAttributes]bool{}}
	if len(namespaces) == 0 {
		e.namespaces = []string{metav1.NamespaceAll}
	}
	if e.client, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	if e.objects, err = dynamic.NewForConfig(config); err != nil {
		return nil, err
	}
	for _, look := range []func(context.Context) error{
		e.server, e.crds, e.release, e.permissions, e.workloadController, e.opsController,
	} {
		if err := look(ctx); err != nil {
			return nil, fmt.Errorf("ask the API server at %s: %w", config.Host, err)
		}
	}
	return e.checks, nil
}

func (e *examiner) add(name string, r result, modes []string, format string, args ...any) {
	e.checks = append(e.checks, check{Name: name, Result: r, Modes: modes, Detail: fmt.Sprintf(format, args...)})
}

func (e *examiner) server(context.Context) error {
	info, err := e.client.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	switch v, err := version.ParseGeneric(info.GitVersion); {
	case err != nil:
		e.add("server", unknown, permissions.Modes, "%q is no version", info.GitVersion)
	case v.LessThan(oldestServer):
		e.add("server", fail, permissions.Modes, "Kubernetes %s is older than %s", info.GitVersion, oldestServer)
	case v.Minor() != testedServer.Minor():
		e.add("server", warn, permissions.Modes, "Kubernetes %s; opslog has been tried only on %s", info.GitVersion, testedServer)
	default:
		e.add("server", pass, permissions.Modes, "Kubernetes %s", info.GitVersion)
	}
	return nil
}

// release looks for a KubeBlocks that operate mode does not know.
func (e *examiner) release(ctx context.Context) error {
	const name = "KubeBlocks release"
	if !e.served[record.KindCluster] || !e.served[record.KindComponent] {
		return nil
	}
	managers, err := kubeblocks.Find(ctx, e.client.CoreV1())
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	schema := kubeblocks.SchemaCheck{Client: e.client.Discovery()}
	switch err := cmp.Or(managers.CheckRelease(), schema.Run(ctx)); {
	case err == nil:
		e.add(name, pass, operate, "nothing shows another release than 1.0")
	case errors.Is(err, kubeblocks.ErrUnknownRelease):
		e.add(name, fail, operate, "%v", err)
	default:
		e.add(name, unknown, operate, "%v", err)
	}
	return nil
}

func (e *examiner) crds(context.Context) error {
	if err := kubeblocks.CheckVersions(e.client.Discovery()); errors.Is(err, kubeblocks.ErrUnknownRelease) {
		e.add("CRDs", fail, permissions.Modes, "%v", err)
		return nil
	} else if err != nil {
		return err
	}
	var missing []kinds.Row
	for _, row := range kinds.All() {
		if row.BuiltIn() {
			continue
		}
		served, err := kubeconfig.Serves(e.client.Discovery(), row.GVR())
		if err != nil {
			return err
		}
		if e.served[row.Kind] = served; !served {
			missing = append(missing, row)
		}
	}
	before := len(e.checks)
	report := func(r result, modes []string, advice string, concerns func(kinds.Row) bool) {
		var names []string
		for _, row := range missing {
			if concerns(row) {
				names = append(names, row.Kind.Name()+" "+row.Version)
			}
		}
		if len(names) > 0 {
			e.add("CRDs", r, modes, "not served: %s; %s", strings.Join(names, ", "), advice)
		}
	}
	report(fail, beside, "install KubeBlocks 1.0", func(row kinds.Row) bool { return row.Required(record.ModeObserve) })
	report(fail, operate, "install KubeBlocks 1.0", func(row kinds.Row) bool {
		return row.Required(record.ModeOperate) && !row.Required(record.ModeObserve)
	})
	report(warn, operate, "ops that need them will fail", func(row kinds.Row) bool {
		return row.Watched(record.ModeOperate) && !row.Required(record.ModeOperate)
	})
	report(warn, standalone, "run with --install-crds, which needs get, create and patch on CRDs", func(row kinds.Row) bool {
		return row.Required(record.ModeStandalone)
	})
	if len(e.checks) == before {
		e.add("CRDs", pass, permissions.Modes, "all are served")
	}
	return nil
}

func (e *examiner) permissions(ctx context.Context) error {
	for _, mode := range permissions.Modes {
		var losses []string
		lacking := map[string][]string{}
		for _, grant := range permissions.For(mode) {
			denied, err := e.denied(ctx, grant)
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
				e.add("permissions", fail, []string{mode}, "may not %s", what)
			} else {
				e.add("permissions", warn, []string{mode}, "%s: may not %s", loss, what)
			}
		}
		if len(losses) == 0 {
			e.add("permissions", pass, []string{mode}, "all are granted")
		}
	}
	return nil
}

// denied returns what is lacking of a grant, in words.
func (e *examiner) denied(ctx context.Context, grant permissions.Grant) (denied []string, err error) {
	namespaces := e.namespaces
	if grant.ClusterScoped {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, name := range grant.Resources {
		resource, subresource, _ := strings.Cut(name, "/")
		for _, namespace := range namespaces {
			var verbs []string
			for _, verb := range grant.Verbs {
				allowed, err := e.may(ctx, authorizationv1.ResourceAttributes{
					Namespace: namespace, Verb: verb, Group: grant.Group, Resource: resource, Subresource: subresource, Name: grant.Name,
				})
				if err != nil {
					return nil, err
				}
				if !allowed {
					verbs = append(verbs, verb)
				}
			}
			if what := strings.Join(verbs, ",") + " " + (schema.GroupResource{Group: grant.Group, Resource: name}).String(); len(verbs) > 0 {
				denied = append(denied, strings.TrimSuffix(what+" in "+namespace, " in "))
			}
		}
	}
	return denied, nil
}

func (e *examiner) may(ctx context.Context, what authorizationv1.ResourceAttributes) (bool, error) {
	if allowed, asked := e.allowed[what]; asked {
		return allowed, nil
	}
	question := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &what}}
	review, err := e.client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, question, metav1.CreateOptions{})
	if err != nil {
		return false, err
	}
	e.allowed[what] = review.Status.Allowed
	return review.Status.Allowed, nil
}
