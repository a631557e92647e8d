package apis

import (
	"slices"
	"strings"
)

// The annotations by which an object's owner lets Clusters use it. Each holds names, with commas between them.
const (
	// AnnotationForNamespaces, on a Secret, names the other namespaces whose Clusters may copy from it.
	AnnotationForNamespaces = "opslog.io/for-namespaces"
	// AnnotationForClusters, on a ServiceAccount, names the Clusters that may give it their definitions' rights.
	AnnotationForClusters = "opslog.io/for-clusters"
)

// Lists reports whether the value of such an annotation has a name.
func Lists(value, name string) bool {
	return slices.Contains(strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' }), name)
}

// TLSSecretName returns the name of the Secret that a workload's pods have their certificate from.
func TLSSecretName(workload string) string { return workload + "-tls-certs" }
