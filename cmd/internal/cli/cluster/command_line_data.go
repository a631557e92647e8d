package cluster

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/redact"
)

// The command lines of the ops that carry users' own values. A description ends up in tickets
// and in the logs of pipelines, so an op with a value that looks secret has none.

// withPair returns nil if the value may not be shown.
func withPair(args []string, flag, key, value string) []string {
	if args == nil || redact.LooksSecret(key, value) {
		return nil
	}
	return append(args, "--"+flag+"="+key+"="+value)
}

func escapeCommas(value string) string { return strings.ReplaceAll(value, ",", `\,`) }

func configureArgs(e opsv1.Reconfigure) []string {
	args := []string{"configure", "--components=" + e.ComponentName}
	for _, p := range e.Parameters {
		if p.Value == nil {
			return nil
		}
		args = withPair(args, "set", p.Key, escapeCommas(*p.Value))
	}
	return args
}

func backupArgs(asked *opsv1.Backup) []string {
	b := cmp.Or(asked, &opsv1.Backup{})
	if len(b.Parameters) > 0 {
		return nil
	}
	args := withFlag(withFlag([]string{"backup"}, "method", b.BackupMethod), "policy", b.BackupPolicyName)
	args = withFlag(withFlag(args, "deletion-policy", b.DeletionPolicy), "retention-period", b.RetentionPeriod)
	return withFlag(withFlag(args, "parent-backup", b.ParentBackupName), "name", b.BackupName)
}

func restoreArgs(r *opsv1.Restore) []string {
	if r == nil || len(r.Parameters) > 0 {
		return nil
	}
	args := withFlag([]string{"restore", "--backup=" + r.BackupName}, "backup-namespace", r.BackupNamespace)
	args = withFlag(withFlag(args, "restore-to-time", r.RestorePointInTime), "volume-restore-policy", r.VolumeRestorePolicy)
	if r.DeferPostReadyUntilClusterRunning {
		args = append(args, "--restore-after-cluster-running")
	}
	for _, variable := range r.Env {
		flag := map[string]string{envRestoreKeys: "restore-key", envIgnoreKeyErrors: "restore-key-ignore-errors"}[variable.Name]
		if flag == "" || variable.ValueFrom != nil || redact.LooksSecret("", variable.Value) {
			return nil
		}
		args = withFlag(args, flag, variable.Value)
	}
	return args
}

func rebuildArgs(e opsv1.RebuildInstance) []string {
	if slices.ContainsFunc(e.RestoreEnv, func(variable corev1.EnvVar) bool { return variable.ValueFrom != nil }) {
		return nil
	}
	args := withFlag([]string{"rebuild-instance"}, "instances", texts(e.Instances, func(i opsv1.RebuildTarget) string { return i.Name })...)
	for _, i := range e.Instances {
		if i.TargetNodeName != "" {
			args = append(args, "--node="+i.Name+"="+i.TargetNodeName)
		}
	}
	if e.InPlace {
		args = append(args, "--in-place")
	}
	args = withFlag(withFlag(args, "backup", e.BackupName), "source-backup-target", e.SourceBackupTargetName)
	for _, variable := range e.RestoreEnv {
		args = withPair(args, "restore-env", variable.Name, escapeCommas(variable.Value))
	}
	return args
}

// customArgs begins with two words that go before the Cluster's name.
func customArgs(request *opsv1.CustomOps, e opsv1.CustomComponent) []string {
	args := []string{"custom-ops", request.OpsDefinitionName, "--component=" + e.ComponentName}
	args = withOptional(args, "service-account", request.ServiceAccountName)
	for _, p := range e.Parameters {
		switch source := p.Source(); {
		// A statement can hold a password in any form, as an ACL command does.
		case args == nil, strings.ContainsAny(p.Value, " \t\n"):
			return nil
		case source == nil:
			args = withPair(args, "param", p.Name, p.Value)
		case source.SecretKeyRef == nil || source.SecretKeyRef.Optional != nil:
			return nil
		default:
			args = append(args, "--param-from-secret="+p.Name+"="+source.SecretKeyRef.Name+"/"+source.SecretKeyRef.Key)
		}
	}
	return args
}
