package apis

import (
	"regexp"
	"slices"
	"strings"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

// WorkloadName returns the name that a component's pods and Services start with.
func WorkloadName(cluster, component string) string { return cluster + "-" + component }

// ClaimName returns the name of the claim that a claim template with no persistentVolumeClaimName gives a pod.
func ClaimName(claimTemplate, pod string) string { return claimTemplate + "-" + pod }

// ClaimNameOf returns the name of the claim that any claim template gives a pod of a workload.
func ClaimNameOf(t appsv1.VolumeClaimTemplate, workload, pod string) string {
	if t.PersistentVolumeClaimName == "" {
		return ClaimName(t.Name, pod)
	}
	return t.PersistentVolumeClaimName + strings.TrimPrefix(pod, workload)
}

// HeadlessServiceName returns the name of the Service that gives a workload's pods their DNS names.
func HeadlessServiceName(workload string) string { return workload + "-headless" }

// Matches reports whether pattern selects the definition called name: it is a
// prefix of name, or a regular expression that matches anywhere in it. A
// pattern with no metacharacter, or one that does not compile, is only a prefix.
func Matches(pattern, name string) bool {
	if strings.HasPrefix(name, pattern) {
		return true
	}
	if regexp.QuoteMeta(pattern) == pattern {
		return false
	}
	matched, err := regexp.MatchString(pattern, name)
	return err == nil && matched
}

// RulesFor returns the rules of a ComponentVersion that offer releases to a definition.
func RulesFor(versions *appsv1.ComponentVersion, definition string) (rules []appsv1.CompatibilityRule) {
	for _, rule := range versions.Spec.CompatibilityRules {
		if slices.ContainsFunc(rule.CompDefs, func(pattern string) bool { return Matches(pattern, definition) }) {
			rules = append(rules, rule)
		}
	}
	return rules
}

const (
	// LeaseName is the name of the Lease that says which log may act in its namespace. See docs/reference/engine.md.
	LeaseName = "opslog"
	// LeaseNamespaceForAll holds the Lease that covers every namespace without one of its own.
	LeaseNamespaceForAll = "kube-public"
)

// AnchorName returns the name of the ConfigMap that, in standalone mode, keeps the pods of a
// DoNotTerminate Cluster from the garbage collector. No component's name has a dot.
func AnchorName(cluster string) string { return cluster + ".anchor" }
