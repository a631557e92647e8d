package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

// forbidden returns the optional writes that the engine may not make. An op that needs one can then fail before its first change.
func (e *engine) forbidden(ctx context.Context) (lacking []record.Permission, err error) {
	client, err := authorizationclient.NewForConfig(unthrottled(e.Kube))
	if err != nil {
		return nil, err
	}
	for _, row := range kinds.All() {
		for _, verb := range optionalWrites(row, e.Mode) {
			allowed, err := mayIn(ctx, client, verb, row, metav1.NamespaceAll)
			if narrower := !row.ClusterScoped && len(e.Namespaces) > 0; err == nil && !allowed && narrower {
				allowed, err = mayIn(ctx, client, verb, row, e.Namespaces...)
			}
			if err != nil {
				return nil, fmt.Errorf("ask whether opslog may %s %s: %w", verb, row.Resource, err)
			}
			if !allowed {
				lacking = append(lacking, record.Permission{Verb: verb, Kind: row.Kind})
			}
		}
	}
	return lacking, nil
}

// judgesDefinitions reports whether the engine is to write the status of definitions. One that has only
// some namespaces does not, since another release may serve the rest, and the two would never agree.
func (e *engine) judgesDefinitions(ctx context.Context) (bool, error) {
	if e.Mode != record.ModeStandalone || len(e.Namespaces) > 0 {
		return false, nil
	}
	client, err := authorizationclient.NewForConfig(unthrottled(e.Kube))
	if err != nil {
		return false, err
	}
	for _, kind := range record.JudgedKinds {
		row := kinds.Get(kind)
		row.Resource += "/status"
		if allowed, err := mayIn(ctx, client, "patch", row, metav1.NamespaceAll); err != nil || !allowed {
			return false, err
		}
	}
	return true, nil
}

func optionalWrites(row kinds.Row, mode record.Mode) (verbs []string) {
	for _, access := range row.Access {
		if access.Without == "" || access.Subresource != "" || !slices.Contains(access.Modes, mode) {
			continue
		}
		for _, verb := range []string{"create", "patch", "delete"} {
			if slices.Contains(access.Verbs, verb) && !slices.Contains(verbs, verb) {
				verbs = append(verbs, verb)
			}
		}
	}
	return verbs
}

// mayIn reports whether a verb is allowed in every one of the namespaces.
func mayIn(
	ctx context.Context, client *authorizationclient.AuthorizationV1Client, verb string, row kinds.Row, namespaces ...string,
) (bool, error) {
	for _, namespace := range namespaces {
		asked := &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: verb, Group: row.GVR().Group}
		asked.Resource, asked.Subresource, _ = strings.Cut(row.Resource, "/")
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: asked}}
		review, err := client.SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		if err != nil || !review.Status.Allowed {
			return false, err
		}
	}
	return true, nil
}
