package ops

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

const backupCompleted = "Completed"

var retentionPeriod = regexp.MustCompile(`^(\d+(y|mo|w|d|h|m))*$`)

// backup creates a Backup, which KubeBlocks' data protection controller takes.
var backup = opType{
	condition: "Backup", reason: "BackupStarted",
	harmless: always,
	unqueued: true, wholeCluster: true,
	phases:         []appsv1.ClusterPhase{appsv1.ClusterRunning, appsv1.ClusterUpdating, appsv1.ClusterAbnormal},
	componentNames: func(*op) []string { return nil },
	validate:       buildable,

	delegation: &delegation{needs: []record.Kind{record.KindBackup, record.KindBackupPolicy}, made: madeBackup, build: buildBackup},

	expect: func(o *op) []target {
		name := cmp.Or(noteMade.get(o), backupName(o))
		if made := madeBackup(o); made != nil {
			name = made.Name
		}
		return []target{o.task(record.KindBackup, name, backupCompleted)}
	},

	undo: undo{impossible: "a backup changes nothing in the Cluster; delete the Backup if it is not wanted"},
}

func madeBackup(o *op) *record.Object {
	own := func(b *record.Object) bool { return b.Namespace == o.object.Namespace && o.madeByName(b) }
	return find(o.d.View.All(record.KindBackup), own)
}

// findBackup goes by namespace too, since a restore may bring another's Backup into the view.
func findBackup(o *op, ref record.Ref) *record.Object {
	return find(o.d.View.All(record.KindBackup), func(b *record.Object) bool { return b.Ref == ref })
}

// backupName is the one asked for, or else names the first second from the op's start that no Backup has taken.
func backupName(o *op) string {
	if b := o.spec.Backup; b != nil && b.BackupName != "" {
		return b.BackupName
	}
	for at := cmp.Or(o.state.Started, o.d.Now); ; at = at.Add(time.Second) {
		name := fmt.Sprintf("backup-%s-%s-%s", o.object.Namespace, o.spec.ClusterName, at.UTC().Format("20060102150405"))
		if findBackup(o, o.d.Ref(record.KindBackup, name)) == nil {
			return name
		}
	}
}

func buildBackup(o *op) (draft.Fields, record.Ref, error) {
	asked, ref := cmp.Or(o.spec.Backup, &opsv1.Backup{}), o.d.Ref(record.KindBackup, backupName(o))
	policy, method, err := backupMethod(o, asked)
	labels, labelErr := o.labelsBack()
	if err := cmp.Or(checkBackup(o, asked, ref), err, labelErr); err != nil {
		return nil, ref, err
	}
	labels[apis.LabelOpsType] = string(opsv1.TypeBackup)
	// A Backup's spec has the request's fields, less the name.
	spec := *asked
	spec.BackupName, spec.BackupPolicyName, spec.BackupMethod = "", policy, method
	return draft.Fields{
		"apiVersion": "dataprotection.kubeblocks.io/v1alpha1", "kind": ref.Kind, "spec": spec,
		"metadata": metav1.ObjectMeta{Name: ref.Name, Labels: labels, Annotations: map[string]string{annotationOp: o.state.UID}},
	}, ref, nil
}

func checkBackup(o *op, asked *opsv1.Backup, ref record.Ref) error {
	parentRef := o.d.Ref(record.KindBackup, asked.ParentBackupName)
	switch parent := findBackup(o, parentRef); {
	case len(validation.IsDNS1123Subdomain(ref.Name)) > 0:
		return fmt.Errorf("%q cannot name a Backup", ref.Name)
	case findBackup(o, ref) != nil:
		return fmt.Errorf("%s exists already", ref)
	case !retentionPeriod.MatchString(strings.TrimSpace(asked.RetentionPeriod)):
		return fmt.Errorf("retentionPeriod is %q, and must be like 7d or 1y6mo, in y, mo, w, d, h and m", asked.RetentionPeriod)
	case asked.ParentBackupName == "":
	case parent == nil:
		return fmt.Errorf("the parent backup cannot be used: %w", layout.AbsentError{Ref: parentRef})
	case parent.Task.Phase != backupCompleted:
		return fmt.Errorf("the parent backup %s is not Completed", parent.Name)
	case parent.Cluster != o.spec.ClusterName:
		return fmt.Errorf("the parent backup %s is not of Cluster %s", parent.Name, o.spec.ClusterName)
	}
	return nil
}

// backupMethod settles the policy and the method.
func backupMethod(o *op, asked *opsv1.Backup) (policy, method string, err error) {
	policies := slices.DeleteFunc(slices.Clone(o.d.View.All(record.KindBackupPolicy)), func(p *record.Object) bool {
		if asked.BackupPolicyName != "" {
			return p.Name != asked.BackupPolicyName
		}
		return !p.BackupPolicy.Default || p.Cluster != o.spec.ClusterName
	})
	switch {
	case len(policies) == 0 && asked.BackupPolicyName != "":
		return "", "", layout.AbsentError{Ref: o.d.Ref(record.KindBackupPolicy, asked.BackupPolicyName)}
	case len(policies) != 1:
		return "", "", fmt.Errorf("the Cluster has %d default BackupPolicies; name one in backupPolicyName", len(policies))
	}
	p, offered := policies[0], policies[0].BackupPolicy.Methods
	switch method = cmp.Or(asked.BackupMethod, p.BackupPolicy.DefaultMethod); {
	case p.Cluster != o.spec.ClusterName:
		err = fmt.Errorf("%s is not of Cluster %s", p.Ref, o.spec.ClusterName)
	case !p.BackupPolicy.Available:
		err = fmt.Errorf("%s is not Available", p.Ref)
	case !slices.Contains(offered, method):
		err = fmt.Errorf("backupMethod is %q, and must be one of those of %s: %s", method, p.Ref, strings.Join(offered, ", "))
	}
	return p.Name, method, err
}
