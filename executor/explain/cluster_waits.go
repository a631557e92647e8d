package explain

import (
	"slices"

	"github.com/opslog/opslog/events/record"
)

// ClusterWaits are the waits of a Cluster that no op shows, such as for a claim that is kept.
type ClusterWaits struct {
	// Site is set only by a hub.
	Site string `json:"site,omitempty"`
	record.Key
	Waits []Wait `json:"waits"`
}

// clusterWaits covers the Clusters of a subject that names no op, and leaves out what the items say.
func (a *asker) clusterWaits(subject Subject, items []Item) (all []ClusterWaits, err error) {
	if subject.Op != "" {
		return nil, nil
	}
	keys := a.tx.Clusters(subject.Namespace)
	if subject.Cluster != "" {
		_, key, err := subject.Resolve(a.tx)
		if err != nil {
			return nil, err
		}
		keys = []record.Key{key}
	}
	type cause struct {
		cluster record.Key
		reason  record.Reason
		object  string
	}
	shown := map[cause]bool{}
	for _, item := range items {
		for _, w := range item.Waits {
			shown[cause{record.Key{Namespace: item.Namespace, Name: item.Cluster}, w.Reason, w.Object}] = true
		}
	}
	for _, key := range keys {
		row, found := a.tx.Object(record.Ref{Kind: record.KindCluster, Namespace: key.Namespace, Name: key.Name})
		decided := a.tx.Decided(key).Seq
		if !found || row.Gone || decided == 0 {
			continue
		}
		last, err := a.tx.Record(decided)
		if err != nil {
			return nil, err
		}
		waits := slices.DeleteFunc(a.judge(last.Decision.Memory.Waits, ""), func(w Wait) bool { return shown[cause{key, w.Reason, w.Object}] })
		if len(waits) > 0 {
			all = append(all, ClusterWaits{Key: key, Waits: waits})
		}
	}
	return all, nil
}
