package dumper

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/cmd/internal/release"
	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/dump"
	"github.com/opslog/opslog/events/informer"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/replay"
	"github.com/opslog/opslog/store"
)

// take reads a Cluster, or all if its name is empty, in a namespace, or in all if that is.
func take(ctx context.Context, config *rest.Config, namespace, cluster string) (dump.Saved, error) {
	// The key is thrown away, so nobody can test a guess against a digest.
	converter := convert.New([]byte(rand.Text()))
	listing, err := list(ctx, informer.Options{Config: config, Namespaces: []string{namespace}, Converter: converter})
	if err != nil {
		return dump.Saved{}, fmt.Errorf("the cluster at %s cannot be read: %w", config.Host, err)
	}
	saved := dump.Saved{
		Version: release.Version(), Taken: time.Now().UTC(), Namespace: namespace, Cluster: cluster,
		Kinds: listing.Kinds, Unknown: map[record.Kind]string{},
	}
	for kind, err := range listing.Unread {
		// The error itself names the user.
		if saved.Unknown[kind] = dump.NoCRD; apierrors.IsForbidden(err) {
			saved.Unknown[kind] = dump.Forbidden
		}
	}
	clusters := sets.New[record.Key]()
	for _, o := range listing.Objects {
		subject := o.Kind == record.KindCluster || o.Kind == record.KindOpsRequest
		if asked := cluster == "" || o.Cluster == cluster; subject && asked && o.Cluster != "" {
			clusters.Insert(o.Key())
		}
	}
	if cluster != "" && len(clusters) == 0 {
		absent := fmt.Errorf("there is no Cluster %s in %s", cluster, explain.Scope(namespace))
		return saved, cmp.Or(listing.Unread[record.KindCluster], absent)
	}
	saved.Objects, err = shareable(ctx, listing, saved.Taken, clusters)
	return saved, err
}

// shareable returns what the file holds for some Clusters. It changes the listing's objects.
func shareable(ctx context.Context, listing informer.Listing, now time.Time, clusters sets.Set[record.Key]) ([]*record.Object, error) {
	clusters, viewed, err := inViews(ctx, dump.Snapshot(listing.Objects, listing.Kinds, now), clusters)
	if err != nil {
		return nil, err
	}
	objects := choose(listing.Objects, clusters, viewed)
	withhold(objects)
	return objects, nil
}

// list first reads all that holds secrets, Secrets too, and keeps none of it. So whichever
// object's message quotes a secret, the Redactor knows it by then.
func list(ctx context.Context, options informer.Options) (informer.Listing, error) {
	for _, row := range kinds.All() {
		if row.Conversion.Full || row.HasSecrets {
			options.Kinds = append(options.Kinds, row.Kind)
		}
	}
	if _, err := informer.List(ctx, options); err != nil {
		return informer.Listing{}, err
	}
	options.Kinds = source.ClusterKinds
	listing, err := informer.List(ctx, options)
	return listing, cmp.Or(err, source.CheckListing(listing))
}

// inViews returns the UIDs of what the planner reads for the Clusters. So a kind that joins the views joins the dump.
// It covers too the Clusters whose ops theirs wait for, since the cause lies there.
func inViews(ctx context.Context, all *dump.Recording, asked sets.Set[record.Key]) (sets.Set[record.Key], sets.Set[string], error) {
	views, err := replay.Play(ctx, all)
	if err != nil {
		return nil, nil, err
	}
	clusters, uids := asked.Clone(), sets.New[string]()
	return clusters, uids, views.Read(func(tx *store.Tx) error {
		for due := asked.Clone(); len(due) > 0; {
			cluster, _ := due.PopAny()
			v, err := tx.View(cluster)
			if err != nil {
				return err
			}
			for _, seq := range slices.Concat(v.Basis.Objects, tx.LastDecision(cluster).Basis.Objects) {
				o := tx.ObjectAt(seq)
				uids.Insert(o.UID)
				op := record.As[opsv1.OpsRequest](o)
				if unfinished := op != nil && !op.Status.Phase.Final(); unfinished && o.Cluster != "" && !clusters.Has(o.Key()) {
					clusters.Insert(o.Key())
					due.Insert(o.Key())
				}
			}
		}
		return nil
	})
}

// choose returns the Clusters' own objects with their Events, what else their views hold, and the room that they have to run in.
func choose(objects []*record.Object, clusters sets.Set[record.Key], viewed sets.Set[string]) []*record.Object {
	own, scopes := sets.New[string](), sets.New(metav1.NamespaceNone)
	for _, o := range objects {
		if clusters.Has(o.Key()) {
			own.Insert(o.UID)
			scopes.Insert(o.Namespace)
		}
	}
	chosen := []*record.Object{}
	for _, o := range objects {
		// With only some of the Nodes or quotas, a plan would misjudge what fits.
		inScope := kinds.Get(o.Kind).View == kinds.ByScope && scopes.Has(o.Namespace)
		aboutOwn := o.Event != nil && own.Has(o.Event.AboutUID)
		if own.Has(o.UID) || viewed.Has(o.UID) || aboutOwn || inScope || o.Kind == record.KindNode {
			chosen = append(chosen, o)
		}
	}
	return chosen
}
