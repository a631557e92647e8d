package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

// review asks the API server whether an OpsRollout's author has a right. Their groups come from the live object, not from the log.
func (a *Actor) review(ctx context.Context, step record.Step) *record.Failure {
	var rollout unstructured.Unstructured
	if err := a.get(ctx, step.Target, &rollout); err != nil {
		return a.failure(step, err)
	}
	user, sender, err := a.converter.Author(&rollout)
	switch {
	case err != nil:
		return a.failure(step, refusal{err})
	case string(rollout.GetUID()) != step.UID || user.Username != step.Review.User:
		return a.failure(step, refusal{errors.New("another OpsRollout has taken its name")})
	case sender:
		return nil
	}
	gvr, _ := kinds.Resource(step.Review.Kind)
	question := authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: step.Review.Namespace, Verb: step.Review.Verb, Group: gvr.Group, Version: gvr.Version, Resource: gvr.Resource,
		},
	}}
	for key, values := range user.Extra {
		question.Spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	body, _ := json.Marshal(question) // It is made of strings.
	var answer authorizationv1.SubjectAccessReview
	err = a.builtIn.Post().AbsPath("/apis", authorizationv1.SchemeGroupVersion.String(), "subjectaccessreviews").
		SetHeader("Content-Type", "application/json").Body(body).Do(ctx).Into(&answer)
	switch {
	case err != nil:
		return a.failure(step, err)
	case !answer.Status.Allowed:
		return &record.Failure{Class: record.FailureDenied, Message: "the API server says that they may not"}
	}
	return nil
}

// addAuthor has a request create an op that is sealed as submitted by the author of its OpsRollout, who then cannot approve it.
func (a *Actor) addAuthor(ctx context.Context, step record.Step, create *rest.Request) error {
	var op, stored unstructured.Unstructured
	body, err := a.converter.Fill(step, step.Body)
	if err = cmp.Or(err, op.UnmarshalJSON(body)); err != nil {
		return refusal{err}
	}
	// A seal covers the spec as it is stored, with its defaults.
	err = a.request(http.MethodPost, step.Target).Param("dryRun", metav1.DryRunAll).Param("fieldManager", Manager).
		SetHeader("Content-Type", "application/json").Body(body).Do(ctx).Into(&stored)
	if err != nil {
		return err
	}
	stamps, err := a.converter.StampSender(record.KindOpsRequest, nil, &stored, step.MadeFor.Author, time.Now())
	if err != nil {
		return refusal{fmt.Errorf("seal its author: %w", err)}
	}
	op.SetAnnotations(labels.Merge(op.GetAnnotations(), stamps))
	body, err = op.MarshalJSON()
	create.Body(body)
	return err
}
