package apis

// AnnotationHoldRolls, "false" on a Cluster, leaves its rolls to KubeBlocks in operate mode, also one that is under way.
const AnnotationHoldRolls = "opslog.io/hold-rolls"
