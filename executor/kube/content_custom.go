package kube

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/custom"
)

// doCustom takes a step of a Custom op. One that may have written something is followed by a live read.
func (a *Actor) doCustom(ctx context.Context, step record.Step) (object *record.Object, failure *record.Failure) {
	runner := custom.Runner{API: liveAPI{a}}
	var err error
	if step.Verb == record.VerbCreate {
		object, err = a.createWorker(ctx, runner, step)
	} else {
		err = runner.Do(ctx, step)
	}
	failure = a.failure(step, err)
	if verdict, ok := errors.AsType[*custom.Error](err); ok {
		failure.Class = verdict.Class
	} else if apierrors.IsInvalid(err) {
		failure.Class = record.FailureInvalid
	}
	// The audit joins a change of the Cluster to the step that returned it.
	failedCreate, changedCluster := step.Verb == record.VerbCreate && err != nil, step.Target.Kind == record.KindCluster && err == nil
	if failedCreate || changedCluster {
		var readErr error
		if object, readErr = a.read(ctx, step); failedCreate && readErr != nil {
			failure = unconfirmed(failure, a.failure(step, readErr))
		}
	}
	return object, failure
}

// unconfirmed returns the failure of a create after which the read failed too. The
// planner takes a verdict to mean that the task does not exist, and it may be at work.
func unconfirmed(create, read *record.Failure) *record.Failure {
	if create.Class != record.FailureInvalid && create.Class != record.FailureUnmet {
		return create
	}
	return &record.Failure{Class: record.FailureUnreachable, Message: "cannot tell whether it exists: " + read.Message}
}

func (a *Actor) createWorker(ctx context.Context, runner custom.Runner, step record.Step) (*record.Object, error) {
	var body []byte
	manifest, err := a.converter.Fill(step, step.Body)
	if err == nil {
		body, err = runner.Complete(ctx, step, manifest)
	}
	if _, isVerdict := errors.AsType[*custom.Error](err); isVerdict {
		return nil, err
	} else if err != nil {
		return nil, refusal{err}
	}
	request := a.request(http.MethodPost, step.Target).SetHeader("Content-Type", "application/json")
	object, err := a.send(ctx, request.Param("fieldManager", Manager).Body(body), step)
	return object, custom.ConcealAdded(err, manifest, body)
}

// liveAPI implements custom.API, for objects of any kind.
type liveAPI struct{ *Actor }

func (a liveAPI) Get(ctx context.Context, ref record.Ref) (content map[string]any, err error) {
	request, err := a.about(ctx, http.MethodGet, ref)
	if err != nil {
		return nil, err
	}
	raw, err := a.raw(ctx, request)
	if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	err = kjson.Unmarshal(raw, &content)
	return content, err
}

func (a liveAPI) Patch(ctx context.Context, ref record.Ref, patch []byte) error {
	request, err := a.about(ctx, http.MethodPatch, ref)
	if err != nil {
		return err
	}
	_, err = a.raw(ctx, request.SetHeader("Content-Type", string(types.JSONPatchType)).Param("fieldManager", Manager).Body(patch))
	// The message may quote a parameter, or any part of the object.
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsInvalid(err) {
		var where []string
		if details := status.ErrStatus.Details; details != nil {
			for _, cause := range details.Causes {
				where = append(where, cause.Field+" ("+string(cause.Type)+")")
			}
		}
		return custom.Invalid("the API server finds the patched %s invalid: %s", ref, strings.Join(where, ", "))
	}
	return err
}

func (a liveAPI) HasEvents(ctx context.Context, ref record.Ref) (bool, error) {
	about := fields.Set{"involvedObject.kind": ref.Kind.Name(), "involvedObject.name": ref.Name}
	request := a.request(http.MethodGet, record.Ref{Kind: record.KindEvent, Namespace: ref.Namespace})
	var events corev1.EventList
	err := request.Param("fieldSelector", about.String()).Do(ctx).Into(&events)
	return len(events.Items) > 0, err
}

func (a liveAPI) raw(ctx context.Context, request *rest.Request) ([]byte, error) {
	a.slots <- struct{}{}
	result := request.Do(ctx)
	<-a.slots
	raw, _ := result.Raw()
	return raw, result.Error()
}

// about begins a request for an object. It asks the API server where a kind is that has no row.
func (a liveAPI) about(ctx context.Context, method string, ref record.Ref) (*rest.Request, error) {
	gk := ref.Kind.GroupKind()
	gvr, namespaced := kinds.Resource(ref.Kind)
	root := path.Join("/apis", gk.Group)
	if gk.Group == "" {
		root = "/api"
	}
	if gvr.Resource == "" {
		var err error
		if gvr.Version, gvr.Resource, namespaced, err = a.discover(ctx, root, gk.Kind); err != nil {
			return nil, err
		}
	}
	if ref.Namespace != "" && !namespaced {
		return nil, custom.Invalid("a %s has no namespace, and an op changes only what is in its own", gk.Kind)
	}
	request := a.api.Verb(method).AbsPath(root, gvr.Version).NamespaceIfScoped(ref.Namespace, namespaced)
	return request.Resource(gvr.Resource).Name(ref.Name), nil
}

func (a liveAPI) discover(ctx context.Context, root, kind string) (version, resource string, namespaced bool, err error) {
	get := func(into any, segments ...string) error {
		raw, err := a.raw(ctx, a.api.Get().AbsPath(segments...))
		if err != nil {
			return err
		}
		return json.Unmarshal(raw, into)
	}
	group := metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{Version: "v1"}}}
	if root != "/api" {
		// The versions come in order of preference.
		group.Versions = nil
		if err := get(&group, root); err != nil && !apierrors.IsNotFound(err) {
			return "", "", false, err
		}
	}
	for _, v := range group.Versions {
		var list metav1.APIResourceList
		if err := get(&list, root, v.Version); err != nil {
			return "", "", false, err
		}
		for _, r := range list.APIResources {
			if r.Kind == kind && !strings.Contains(r.Name, "/") {
				return v.Version, r.Name, r.Namespaced, nil
			}
		}
	}
	return "", "", false, custom.Invalid("the API server has no kind %s under %s", kind, root)
}
