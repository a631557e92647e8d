package apis

const (
	// LeaseName is the name of the Lease that says which log may act in its namespace. See docs/engine.md.
	LeaseName = "opslog"
	// LeaseNamespaceForAll holds the Lease that covers every namespace without one of its own.
	LeaseNamespaceForAll = "kube-public"
)
