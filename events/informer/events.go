package informer

import (
	"context"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/opslog/opslog/events/record"
)

// reporter is the name under which the engine writes Events.
const reporter = "opslog"

// ownOpEvent reports whether obj only repeats what a decision already says.
func ownOpEvent(obj runtime.Object) bool {
	event, ok := obj.(*corev1.Event)
	if !ok || record.KindOf(event.InvolvedObject.APIVersion, event.InvolvedObject.Kind) != record.KindOpsRequest {
		return false
	}
	return event.ReportingController == reporter || event.Source.Component == reporter
}

// clusterNames holds the names of the live Clusters, by namespace.
type clusterNames struct {
	mu    sync.RWMutex
	names map[string]sets.Set[string]
}

// add reports whether the name is new.
func (c *clusterNames) add(cluster record.Ref) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.names[cluster.Namespace] == nil {
		c.names[cluster.Namespace] = sets.New[string]()
	}
	known := c.names[cluster.Namespace].Has(cluster.Name)
	c.names[cluster.Namespace].Insert(cluster.Name)
	return !known
}

func (c *clusterNames) remove(cluster record.Ref) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if delete(c.names[cluster.Namespace], cluster.Name); len(c.names[cluster.Namespace]) == 0 {
		delete(c.names, cluster.Namespace)
	}
}

// concern reports whether an Event may be about something that a Cluster owns.
// Events carry no labels, but all such objects have the Cluster's name in theirs.
func (c *clusterNames) concern(event *record.Object) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for name := range c.names[event.Namespace] {
		if strings.Contains(event.Event.About.Name, name) {
			return true
		}
	}
	return false
}

// deliverEarlyEvents passes on the Events that were seen before their Cluster.
// A sidecar reports a role only when it changes, so none may be dropped.
func (inf *Informers) deliverEarlyEvents(ctx context.Context, cluster record.Ref) {
	for _, w := range inf.watchers {
		if w.Kind != record.KindEvent {
			continue
		}
		w.mu.Lock()
		// The index is always there, so this cannot fail.
		objs, _ := w.informer.GetIndexer().ByIndex(cache.NamespaceIndex, cluster.Namespace)
		var early []*record.Object
		for _, obj := range objs {
			if o := recordOf(obj); o != nil && strings.Contains(o.Event.About.Name, cluster.Name) {
				early = append(early, o)
			}
		}
		slices.SortFunc(early, byAge)
		for _, o := range early {
			// It was converted before the Cluster's secrets were known.
			scrubbed, event := *o, *o.Event
			event.Message = inf.converter.Scrub(event.Message)
			scrubbed.Event = &event
			w.observe(ctx, scrubbed)
		}
		w.mu.Unlock()
	}
}
