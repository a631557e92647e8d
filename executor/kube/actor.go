// Package kube takes the executor's steps on a real API server and real sidecars.
// It is not a supported API.
package kube

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store/view"
)

const (
	// Manager is the field manager and the reporter of all that the engine writes.
	Manager = view.Engine

	requestTimeout = 30 * time.Second
	// inFlight bounds the load on the API server, however many Clusters have work.
	inFlight   = 16
	maxMessage = 2048
)

// Actor implements executor.Actor.
type Actor struct {
	api rest.Interface
	// builtIn asks for protobuf, which is far cheaper at both ends.
	builtIn   rest.Interface
	dial      dialer
	converter filler
	slots     chan struct{}
}

// New returns an actor that fills in secrets with converter. It reaches sidecars too through config.Dial.
func New(config *rest.Config, converter *convert.Converter) (*Actor, error) {
	config = dynamic.ConfigFor(config)
	config.QPS, config.Timeout = -1, cmp.Or(config.Timeout, requestTimeout)
	api, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, err
	}
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.NegotiatedSerializer = scheme.Codecs.WithoutConversion()
	builtIn, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, err
	}
	return &Actor{api: api, builtIn: builtIn, dial: config.Dial, converter: filler{Converter: converter}, slots: make(chan struct{}, inFlight)}, nil
}

// Do takes one step. A write that fails is followed by a live read.
func (a *Actor) Do(ctx context.Context, step record.Step) (*record.Object, *record.Failure) {
	if len(step.Expressions) > 0 {
		forStep, err := a.withResults(ctx, step)
		if err != nil {
			return nil, a.failure(step, refusal{err})
		}
		a = forStep
	}
	if step.Custom() != nil {
		return a.doCustom(ctx, step)
	}
	if step.Verb == record.VerbAction {
		return nil, a.failure(step, a.call(ctx, step))
	}
	if step.Verb == record.VerbRead && step.ParameterChange() != nil {
		_, err := a.changedOverrides(ctx, step)
		return nil, a.failure(step, err)
	}
	if step.Verb == record.VerbRead {
		object, err := a.read(ctx, step)
		return object, a.failure(step, err)
	}
	if step.Verb == record.VerbReview {
		return nil, a.review(ctx, step)
	}
	request, err := a.write(ctx, step)
	if err != nil {
		return nil, a.failure(step, refusal{err})
	}
	if step.MadeFor != nil {
		err = a.addAuthor(ctx, step, request)
	}
	if err == nil {
		var object *record.Object
		if object, err = a.send(ctx, request, step); err == nil {
			return object, nil
		}
	}
	failure := a.failure(step, err)
	live, _ := a.read(ctx, step) // The write's own error says more.
	switch {
	case live == nil:
	case live.Gone && step.Verb == record.VerbDelete:
		failure = nil
	case failure.Class == record.FailureRefused && outdated(step, live):
		failure.Class = record.FailureStale
	}
	return live, failure
}

// outdated reports whether a step was made for another object, or another version, than live.
func outdated(step record.Step, live *record.Object) bool {
	// An edit begins by naming its version.
	var edit []struct{ Value any }
	if step.Verb == record.VerbEdit && json.Unmarshal(step.Body, &edit) == nil && len(edit) > 0 && edit[0].Value != live.ResourceVersion {
		return true
	}
	replaced := step.UID != "" && live.UID != step.UID
	return live.Gone || replaced
}

// read returns the target, or its deletion if the step knew of one, or nil.
func (a *Actor) read(ctx context.Context, step record.Step) (*record.Object, error) {
	// A Custom op may patch a kind that is not recorded.
	if kinds.Get(step.Target.Kind).Resource == "" {
		return nil, nil
	}
	step.Verb = record.VerbRead
	object, err := a.send(ctx, a.request(http.MethodGet, step.Target).Name(step.Target.Name), step)
	// A missing CRD or a proxy answers 404 too, and proves nothing about the object.
	if !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return object, err
	}
	if step.UID == "" {
		return nil, nil
	}
	return &record.Object{Ref: step.Target, UID: step.UID, Gone: true}, nil
}

func (a *Actor) request(method string, target record.Ref) *rest.Request {
	gvr, namespaced := kinds.Resource(target.Kind)
	root := "/apis"
	if gvr.Group == "" {
		root = "/api"
	}
	client := a.api
	if kinds.Get(target.Kind).BuiltIn() {
		client = a.builtIn
	}
	return client.Verb(method).AbsPath(root, gvr.Group, gvr.Version).NamespaceIfScoped(target.Namespace, namespaced).Resource(gvr.Resource)
}

func (a *Actor) write(ctx context.Context, step record.Step) (*rest.Request, error) {
	if step.Verb == record.VerbDelete {
		deletion := metav1.NewPreconditionDeleteOptions(step.UID)
		// By default a Job leaves its pods running.
		if step.Target.Kind == record.KindJob {
			deletion.PropagationPolicy = new(metav1.DeletePropagationBackground)
		}
		if step.Body != nil {
			if err := json.Unmarshal(step.Body, deletion); err != nil {
				return nil, err
			}
		}
		options, err := json.Marshal(deletion)
		request := a.request(http.MethodDelete, step.Target).Name(step.Target.Name)
		return request.SetHeader("Content-Type", "application/json").Body(options), err
	}
	// A body gets the result of an expression only where withVars puts it. Elsewhere it could come back into the log.
	body, err := a.converter.Converter.Fill(step, step.Body)
	if step.Verb == record.VerbStatus {
		// A status may speak of a value that no object holds any more.
		body, err = a.converter.FillKnown(step, step.Body), nil
	}
	if err == nil {
		body, err = a.withVars(ctx, step, body)
	}
	if err == nil && step.Content != nil {
		body, err = a.withContent(ctx, step, body)
	}
	if err == nil && step.Target.Kind == record.KindPod && step.Verb == record.VerbPatch {
		body, err = a.withRevisionChecked(step, body)
	}
	if err != nil {
		return nil, err
	}
	patch := func(patchType types.PatchType, subresource ...string) *rest.Request {
		request := a.request(http.MethodPatch, step.Target).Name(step.Target.Name)
		return request.SubResource(subresource...).SetHeader("Content-Type", string(patchType))
	}
	var request *rest.Request
	switch step.Verb {
	case record.VerbCreate:
		request = a.request(http.MethodPost, step.Target).SetHeader("Content-Type", "application/json")
	case record.VerbEdit:
		request = patch(types.JSONPatchType)
	case record.VerbPatch:
		request = patch(types.MergePatchType)
	case record.VerbStatus:
		if request = patch(types.MergePatchType, "status"); step.HasJSONPatch() {
			request = patch(types.JSONPatchType, "status")
		}
	case record.VerbResize:
		request = patch(types.StrategicMergePatchType, "resize")
	default:
		return nil, errors.New("this release cannot " + string(step.Verb))
	}
	return request.Param("fieldManager", Manager).Body(body), nil
}

// send returns the record of the API server's answer.
func (a *Actor) send(ctx context.Context, request *rest.Request, step record.Step) (*record.Object, error) {
	a.slots <- struct{}{}
	result := request.Do(ctx)
	<-a.slots
	if err := result.Error(); err != nil {
		return nil, err
	}
	decoded, err := decode(result, step.Target.Kind)
	if err != nil {
		return nil, err
	}
	answer, isObject := decoded.(metav1.Object)
	if !isObject {
		// It is a Status, which says that the object was removed.
		return &record.Object{Ref: step.Target, UID: step.UID, Gone: true}, nil
	}
	object, err := a.converter.Object(decoded)
	if err != nil || step.Verb == record.VerbRead {
		return object, err
	}
	// The server also answers with the object when it has just removed it.
	awaited := len(answer.GetFinalizers()) > 0 || ptr.Deref(answer.GetDeletionGracePeriodSeconds(), 0) > 0
	finishedTerminating := object.Terminating() && !awaited
	removedAtOnce := !object.Terminating() && step.Verb == record.VerbDelete
	if finishedTerminating || removedAtOnce {
		object.Gone, object.ResourceVersion = true, ""
	}
	return object, nil
}

func decode(result rest.Result, kind record.Kind) (runtime.Object, error) {
	if kinds.Get(kind).BuiltIn() {
		return result.Get()
	}
	// The client's own decoder would read the bytes three times.
	raw, _ := result.Raw()
	u := &unstructured.Unstructured{}
	if err := kjson.Unmarshal(raw, &u.Object); err != nil || u.GetKind() == "Status" {
		return &metav1.Status{}, err
	}
	return u, nil
}

// refusal is an error after which the step is known not to have taken effect.
type refusal struct{ error }

func (a *Actor) failure(step record.Step, err error) *record.Failure {
	if err == nil {
		return nil
	}
	// An action's vars and a template's variables are filled in as a body is.
	sent, _ := json.Marshal(step) // It was recorded as JSON.
	message := a.converter.ScrubFilled(err.Error(), sent)
	failure := &record.Failure{Class: record.FailureUnreachable, Message: strings.ToValidUTF8(message[:min(len(message), maxMessage)], "")}
	_, refused := errors.AsType[refusal](err)
	status, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case errors.Is(err, errInProgress):
		failure.Class = record.FailureInProgress
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		failure.Class = record.FailureStale
	case refused, answered && status.ErrStatus.Code < http.StatusInternalServerError && !apierrors.IsTooManyRequests(err):
		failure.Class = record.FailureRefused
	}
	return failure
}

// Warn leaves a Warning Event, whose name follows from what it says.
func (a *Actor) Warn(ctx context.Context, about *record.Object, reason, message string) error {
	gvr, _ := kinds.Resource(about.Kind)
	now, name := metav1.Now(), sha256.Sum256([]byte(about.UID+reason+message))
	body, err := json.Marshal(&corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", Manager, name[:12])},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: gvr.GroupVersion().String(), Kind: about.Kind.Name(),
			Namespace: about.Namespace, Name: about.Name, UID: types.UID(about.UID),
		},
		Type: corev1.EventTypeWarning, Reason: reason, Message: message,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
		Source: corev1.EventSource{Component: Manager}, ReportingController: Manager,
	})
	if err != nil {
		return err
	}
	err = a.request(http.MethodPost, record.Ref{Kind: record.KindEvent, Namespace: about.Namespace}).
		SetHeader("Content-Type", "application/json").Body(body).Do(ctx).Error()
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("leave a Warning on %s: %w", about.Ref, err)
	}
	return nil
}
