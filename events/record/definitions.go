package record

// DefinitionsKey is the key of the decisions that give definitions their status. A Cluster's key has a namespace, and no slash.
var DefinitionsKey = Key{Name: "Definitions/"}

// JudgedKinds are those whose status standalone mode writes.
var JudgedKinds = []Kind{KindClusterDefinition, KindComponentDefinition, KindComponentVersion, KindShardingDefinition}

// IsCluster reports whether a key names a Cluster, and neither an OpsRollout nor the definitions.
func (k Key) IsCluster() bool { return k != DefinitionsKey && !k.IsOpsRollout() }
