package record

import appsv1 "github.com/opslog/opslog/apis/apps/v1"

// Managed says what the template of an externally managed config is rendered for, and when.
//
// The files stay as they are until Basis changes, or the trigger of one of them. Only the executor knows which files a template has.
type Managed struct {
	// Cluster is the name of one, which the executor reads live.
	Cluster string `json:"cluster"`
	// Definition and Component have the fields that the template sees. The latter has the name of the shard, if it is one.
	// The live definition would not do, since it may have changed in a way that has yet to reach this Cluster.
	Definition    appsv1.ComponentDefinition  `json:"definition"`
	Component     appsv1.ClusterComponentSpec `json:"component"`
	ClusterDomain string                      `json:"clusterDomain"`

	// Basis is a hash of what all the files follow. Triggers has, by file, a hash of what else that one follows.
	Basis    string            `json:"basis"`
	Triggers map[string]string `json:"triggers,omitempty"`
	// Reloaded names the files whose change takes no new pods.
	Reloaded []string `json:"reloaded,omitempty"`
}
