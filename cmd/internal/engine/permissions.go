package engine

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"github.com/opslog/opslog/events/record"
)

// mayHoldRolls reports whether the engine is to operate, and may delete pods wherever it does.
func (e *engine) mayHoldRolls(ctx context.Context) (bool, error) {
	if e.Mode != record.ModeOperate {
		return false, nil
	}
	client, err := authorizationclient.NewForConfig(unthrottled(e.Kube))
	if err != nil {
		return false, err
	}
	namespaces := e.Namespaces
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, namespace := range namespaces {
		review := &authorizationv1.SelfSubjectAccessReview{}
		review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "delete", Resource: "pods"}
		if review, err = client.SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{}); err != nil {
			return false, fmt.Errorf("cannot tell whether the engine may delete pods: %w", err)
		}
		if !review.Status.Allowed {
			e.Logger.Warn("the engine may not delete pods, so it leaves rolls to KubeBlocks", "namespace", namespace)
			return false, nil
		}
	}
	return true, nil
}
