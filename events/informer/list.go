package informer

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/opslog/opslog/events/record"
)

// Listing is what one read of a cluster found.
type Listing struct {
	Objects []*record.Object
	// Kinds were read in full. Unread says of each other why not: it is forbidden, or has no CRD.
	Kinds  []record.Kind
	Unread map[record.Kind]error
}

// List reads once what Start would watch. It needs only the verb list, and no Sink.
func List(ctx context.Context, opts Options) (Listing, error) {
	listing := Listing{Unread: map[record.Kind]error{}}
	sources, err := newSources(opts.Config, opts.Kinds, opts.Namespaces)
	if err != nil {
		return listing, err
	}
	slices.SortStableFunc(sources, func(a, b source) int { return a.stage() - b.stage() })
	for _, src := range sources {
		err := pager.New(src.list).EachListItem(ctx, metav1.ListOptions{}, func(obj runtime.Object) error {
			o, err := opts.Converter.Object(obj)
			if src.keeps(obj, o) {
				listing.Objects = append(listing.Objects, o)
			}
			return err
		})
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			listing.Unread[src.Kind] = err
		} else if err != nil {
			return listing, err
		}
	}
	listing.Kinds = slices.DeleteFunc(distinct(opts.Kinds), func(kind record.Kind) bool { return listing.Unread[kind] != nil })
	return listing, nil
}
