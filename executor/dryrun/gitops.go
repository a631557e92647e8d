package dryrun

import (
	"encoding/json"
	"slices"
	"strings"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

// GitOps says what to commit so that the Cluster's source agrees with the op.
type GitOps struct {
	// Tool is Argo CD or Flux.
	Tool string `json:"tool"`
	// Patch is a JSON patch of the Cluster, as a kustomization takes it.
	Patch []map[string]any `json:"patch"`
}

func trackedBy(cluster *record.Object) string {
	has := func(key string) bool { return cluster.Labels[key] != "" || cluster.Annotations[key] != "" }
	switch {
	// Argo CD's oldest mark is app.kubernetes.io/instance, which any Cluster may have, so its field manager has to show it.
	case has("argocd.argoproj.io/tracking-id"), has("argocd.argoproj.io/instance"), strings.HasPrefix(cluster.Writer, "argocd"):
		return "Argo CD"
	case has("kustomize.toolkit.fluxcd.io/name"), has("helm.toolkit.fluxcd.io/name"):
		return "Flux"
	}
	return ""
}

var digest = record.DigestPattern

func (s *scene) warnOfGitOps(p *Plan, cluster *record.Object, edits []record.Step) {
	tool := trackedBy(cluster)
	var patch []map[string]any
	for _, edit := range edits {
		var operations []map[string]any
		_ = json.Unmarshal(digest.ReplaceAll(edit.Body, []byte("(as in the op)")), &operations) // The planner has just encoded it.
		patch = append(patch, slices.DeleteFunc(operations, func(o map[string]any) bool {
			return !strings.HasPrefix(o["path"].(string), "/spec/")
		})...)
	}
	// A restart adds an annotation, which neither tool removes unless the source sets it too.
	if tool == "" || len(patch) == 0 || s.spec.Type == opsv1.TypeRestart {
		return
	}
	p.GitOps = &GitOps{Tool: tool, Patch: patch}
	p.warnf(WarnGitOps, "%s tracks Cluster %s, and may put its spec back at the next sync unless the patch is committed", tool, cluster.Name)
}
