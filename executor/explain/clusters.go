package explain

import (
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store"
)

// Clusters lists the Clusters that have a history.
type Clusters struct {
	Items []Cluster `json:"items"`
}

// Cluster is the heading of a Cluster.
type Cluster struct {
	// Site is set only by a hub.
	Site string `json:"site,omitempty"`
	record.Key
	// Exists is false for one that was deleted, or that only an op names.
	Exists bool `json:"exists"`
	// Deleting says that its deletion was asked for, and it still exists.
	Deleting bool   `json:"deleting,omitempty"`
	Phase    string `json:"phase"`
	// Unfinished counts its unfinished ops.
	Unfinished int `json:"unfinished"`
	// Last is its latest record.
	Last uint64 `json:"last"`
}

// ListClusters covers one namespace, or all if it is empty.
func ListClusters(views *store.Store, namespace string) (Clusters, error) {
	list := Clusters{Items: []Cluster{}}
	err := views.Read(func(tx *store.Tx) error {
		unfinished := map[record.Key]int{}
		for _, op := range tx.UnfinishedOps(namespace) {
			unfinished[op.Cluster]++
		}
		head := tx.Cursor().Seq
		for _, key := range tx.Clusters(namespace) {
			if !key.IsCluster() {
				continue
			}
			row, found := tx.Object(record.Ref{Kind: record.KindCluster, Namespace: key.Namespace, Name: key.Name})
			item := Cluster{Key: key, Exists: found && !row.Gone, Unfinished: unfinished[key], Last: tx.Latest(key, head)}
			if item.Exists {
				item.Deleting = tx.ObjectAt(row.Seq).Terminating()
				if cluster := record.As[appsv1.Cluster](tx.ObjectAt(row.Seq)); cluster != nil {
					item.Phase = string(cluster.Status.Phase)
				}
			}
			list.Items = append(list.Items, item)
		}
		return nil
	})
	return list, err
}
