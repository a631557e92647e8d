package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/opslog/opslog/events/record"
)

// loggedKinds are the resources that the verbs read, and whose manifests a log holds.
var loggedKinds = map[string]record.Kind{
	clusterKind.resource.Resource:    record.KindCluster,
	opsKind.resource.Resource:        record.KindOpsRequest,
	definitionKind.resource.Resource: record.KindComponentDefinition,
}

func (r remoteResource) logged(ctx context.Context, name string) ([]*record.Object, error) {
	kind, known := loggedKinds[r.resource.Resource]
	if !known {
		return nil, apierrors.NewForbidden(r.resource.GroupResource(), name, errors.New("the hub does not list them"))
	}
	objects, err := r.hub.Objects(ctx, record.Ref{Kind: kind, Namespace: r.namespace, Name: name})
	if err != nil {
		// The callers would word a wrapped error as an API server's.
		return nil, errors.New(err.Error())
	}
	return objects.Items, nil
}

func asStored(o *record.Object) (*unstructured.Unstructured, error) {
	u := &unstructured.Unstructured{}
	return u, u.UnmarshalJSON(o.Manifest)
}

func (r remoteResource) Get(ctx context.Context, name string, _ metav1.GetOptions, _ ...string) (*unstructured.Unstructured, error) {
	found, err := r.logged(ctx, name)
	if err != nil {
		return nil, err
	}
	if len(found) != 1 || found[0].Gone {
		return nil, apierrors.NewNotFound(r.resource.GroupResource(), name)
	}
	return asStored(found[0])
}

func (r remoteResource) List(ctx context.Context, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	selector, err := labels.Parse(options.LabelSelector)
	if err != nil {
		return nil, err
	}
	found, err := r.logged(ctx, selectedName(options))
	list := &unstructured.UnstructuredList{}
	for _, o := range found {
		if !o.Gone && selector.Matches(labels.Set(o.Labels)) {
			u, err := asStored(o)
			if err != nil {
				return nil, fmt.Errorf("read %s: %w", o.Ref, err)
			}
			list.Items = append(list.Items, *u)
		}
	}
	return list, err
}

func selectedName(options metav1.ListOptions) (name string) {
	if selector, err := fields.ParseSelector(options.FieldSelector); err == nil {
		name, _ = selector.RequiresExactMatch("metadata.name")
	}
	return name
}

// Watch asks the hub about one op again and again. The word that it was created
// can come before the op does, so it passes over an earlier op of that name.
func (r remoteResource) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	events := make(chan watch.Event)
	watcher := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		for ticks, arrived := time.Tick(hubPoll), false; ; {
			found, err := r.logged(ctx, selectedName(options))
			if err != nil && arrived {
				return
			}
			if arrived = arrived || len(found) == 1 && found[0].UID == string(r.sentTo); arrived && len(found) == 1 {
				event := watch.Event{Type: watch.Modified}
				if found[0].Gone {
					event.Type = watch.Deleted
				}
				if event.Object, err = asStored(found[0]); err != nil {
					return
				}
				select {
				case events <- event:
				case <-watcher.StopChan():
					return
				}
			}
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			case <-watcher.StopChan():
				return
			}
		}
	}()
	return watcher, nil
}
