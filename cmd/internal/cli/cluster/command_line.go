package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/cmd/internal/cli/source"
)

// commandLines rebuilds the commands that ask for what op does, one for each
// entry. It gives none for an op that no flags can express, rather than a line
// that would do something else when pasted.
func commandLines(op *opsv1.OpsRequest) []string {
	var lines []string
	for _, args := range commandArgs(op) {
		if args == nil {
			return nil
		}
		verbWords := 1
		if op.Spec.Type == opsv1.TypeCustom {
			verbWords = 2
		}
		words := slices.Concat([]string{"opslog", "cluster"}, args[:verbWords], []string{op.Spec.ClusterName}, args[verbWords:])
		words = append(words, "--namespace="+op.Namespace)
		if op.Spec.Force {
			words = append(words, "--force")
		}
		words = withFlag(words, "at", op.Annotations[apis.AnnotationNotBefore])
		lines = append(lines, strings.Join(texts(words, source.ShellWord), " "))
	}
	return lines
}

// commandArgs returns a verb and its flags for each entry, or nil in its place.
func commandArgs(op *opsv1.OpsRequest) (all [][]string) {
	filled, _ := apis.ReadFilledIn(op.Annotations)
	switch spec := op.Spec; spec.Type {
	case opsv1.TypeStop, opsv1.TypeStart, opsv1.TypeRestart:
		lists := map[opsv1.OpsType][]opsv1.ComponentOps{"Stop": spec.Stop, "Start": spec.Start, "Restart": spec.Restart}
		names := texts(lists[spec.Type], func(e opsv1.ComponentOps) string { return e.ComponentName })
		all = append(all, withFlag([]string{strings.ToLower(string(spec.Type))}, "components", names...))
	case opsv1.TypeVerticalScaling:
		for _, e := range spec.VerticalScaling {
			if len(e.Requests)+len(e.Limits) > 0 {
				all = append(all, vscaleArgs(e.ComponentName, "", filled.Asked(e.ComponentName, e.ResourceRequirements)))
			}
			for _, t := range e.Instances {
				asked := filled.Asked(apis.ResourceOwner(e.ComponentName, t.Name), t.ResourceRequirements)
				all = append(all, vscaleArgs(e.ComponentName, t.Name, asked))
			}
		}
	case opsv1.TypeHorizontalScaling:
		for _, e := range spec.HorizontalScaling {
			all = append(all, scaleArgs(e))
		}
	case opsv1.TypeVolumeExpansion:
		for _, e := range spec.VolumeExpansion {
			for _, t := range e.VolumeClaimTemplates {
				args := []string{"volume-expand", "--components=" + e.ComponentName, "--volume-claim-templates=" + t.Name}
				all = append(all, withFlag(args, "storage", formatAmount(t.Storage)))
			}
		}
	case opsv1.TypeUpgrade:
		for _, e := range cmp.Or(spec.Upgrade, &opsv1.Upgrade{}).Components {
			args := withOptional([]string{"upgrade", "--components=" + e.ComponentName}, "component-def", e.ComponentDefinitionName)
			all = append(all, withOptional(args, "service-version", e.ServiceVersion))
		}
	case opsv1.TypeSwitchover:
		for _, e := range spec.Switchover {
			if e.CandidateName == "" {
				return nil
			}
			args := []string{"promote", "--candidate=" + e.CandidateName}
			if e.InstanceName != filled.Leader {
				args = withFlag(args, "instance", e.InstanceName)
			}
			all = append(all, args)
		}
	case opsv1.TypeExpose:
		for _, e := range spec.Expose {
			for _, s := range e.Services {
				all = append(all, exposeArgs(e, s))
			}
		}
	case opsv1.TypeReconfiguring:
		for _, e := range spec.Reconfigures {
			all = append(all, configureArgs(e))
		}
	case opsv1.TypeBackup:
		all = append(all, backupArgs(spec.Backup))
	case opsv1.TypeRestore:
		all = append(all, restoreArgs(spec.Restore))
	case opsv1.TypeRebuildInstance:
		for _, e := range spec.RebuildFrom {
			all = append(all, rebuildArgs(e))
		}
	case opsv1.TypeCustom:
		request, err := spec.CustomOps()
		if err != nil {
			return nil
		}
		for _, e := range request.Components {
			all = append(all, customArgs(request, e))
		}
	}
	return all
}

func vscaleArgs(component, template string, r corev1.ResourceRequirements) []string {
	args := withFlag([]string{"vscale", "--components=" + component}, "instance-tpl", template)
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if !apis.SameResource(name, r.Requests[name], r.Limits[name]) {
			return nil
		}
		if limit, ok := r.Limits[name]; ok {
			args = withFlag(args, string(name), formatAmount(limit))
		}
	}
	return args
}

func scaleArgs(e opsv1.HorizontalScaling) []string {
	if in := e.ScaleIn; in != nil && e.ScaleOut == nil && len(in.Instances) == 0 {
		args := withOptional([]string{"scale-in", "--components=" + e.ComponentName}, "replicas", in.ReplicaChanges)
		return withFlag(args, "offline-instances", in.OnlineInstancesToOffline...)
	}
	if out := e.ScaleOut; out != nil && e.ScaleIn == nil && len(out.Instances)+len(out.NewInstances) == 0 && out.FromBackup == nil {
		args := withOptional([]string{"scale-out", "--components=" + e.ComponentName}, "replicas", out.ReplicaChanges)
		return withFlag(args, "online-instances", out.OfflineInstancesToOnline...)
	}
	return nil
}

func exposeArgs(e opsv1.Expose, s opsv1.OpsService) []string {
	knownNetwork := s.Name == internet || s.Name == intranet
	if e.ComponentName == "" || !knownNetwork || len(s.Ports)+len(s.PodSelector) > 0 {
		return nil
	}
	enable := strconv.FormatBool(e.Switch == opsv1.ExposeEnable)
	args := []string{"expose", "--components=" + e.ComponentName, "--type=" + s.Name, "--enable=" + enable}
	for _, key := range slices.Sorted(maps.Keys(s.Annotations)) {
		args = withFlag(args, "annotation", key+"="+s.Annotations[key])
	}
	return withFlag(withFlag(args, "sub-type", string(s.ServiceType)), "role-selector", s.RoleSelector)
}

func withFlag(args []string, flag string, values ...string) []string {
	if value := strings.Join(values, ","); value != "" {
		return append(args, "--"+flag+"="+value)
	}
	return args
}

func withOptional[T any](args []string, flag string, value *T) []string {
	if value != nil {
		return append(args, fmt.Sprintf("--%s=%v", flag, *value))
	}
	return args
}
