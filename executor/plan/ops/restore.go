package ops

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

const labelBackupType = "dataprotection.kubeblocks.io/backup-type"

// restore creates a Cluster like the one that a Backup was taken of. KubeBlocks fills its volumes.
var restore = opType{
	condition: "Backup", reason: "RestoreStarted",
	harmless:     always,
	wholeCluster: true, makesCluster: true,
	componentNames: func(*op) []string { return nil },
	check:          buildable,

	delegation: &delegation{
		needs: []record.Kind{record.KindBackup},
		// Whichever controller creates the Cluster puts the op in its queue.
		made: func(o *op) *record.Object {
			byKubeBlocks := !o.pending() && o.adopted() && o.queuePlace() >= 0
			if o.marker() != nil || byKubeBlocks {
				return o.l.Object
			}
			return nil
		},
		build: buildRestored,
	},

	expect: func(o *op) []target {
		t := target{component: o.spec.ClusterName, object: o.l.Object.String()}.is(opsv1.ProgressProcessing, "Being restored.")
		switch o.l.Phase {
		case appsv1.ClusterRunning:
			return []target{t.is(opsv1.ProgressSucceed, "Restored, and Running.")}
		case appsv1.ClusterFailed:
			o.fail(fmt.Sprintf("The restored Cluster %s is Failed. It is left for you to look at.", o.spec.ClusterName))
		}
		// A pod is made only once its volumes are filled.
		filled := slices.DeleteFunc(o.l.InstanceSets(), func(its *layout.InstanceSet) bool { return len(its.Pods) == 0 })
		work := diagnose.OpWork(o.d, o.object)
		t.waits = append(work, o.mode.podWaits(o, filled)...)
		if o.l.Phase != "" && len(work) == 0 {
			t.waits = append(t.waits, wait.Restoring.On(o.l.Object, o.l.Object.Created, wait.Facts{"phase": string(o.l.Phase)}))
		}
		return []target{t}
	},

	undo: undo{impossible: "a restore makes a Cluster; delete that if it is not wanted"},
}

func buildRestored(o *op) (draft.Fields, record.Ref, error) {
	ref, asked := o.d.Ref(record.KindCluster, o.spec.ClusterName), o.spec.Restore
	switch {
	case asked == nil:
		return nil, ref, errors.New("the request has no restore")
	case len(validation.IsDNS1123Label(ref.Name)) > 0:
		return nil, ref, fmt.Errorf("%q cannot name a Cluster", ref.Name)
	case o.d.View.Cluster() != nil:
		return nil, ref, fmt.Errorf("%s exists already, and a restore makes a new one", ref)
	}
	from := record.Ref{Kind: record.KindBackup, Namespace: cmp.Or(asked.BackupNamespace, ref.Namespace), Name: asked.BackupName}
	source := findBackup(o, from)
	if source == nil {
		return nil, ref, fmt.Errorf("in namespace %s, %w", from.Namespace, layout.AbsentError{Ref: from})
	}
	instructions, err := restoreInstructions(asked, source)
	if err != nil {
		return nil, ref, err
	}
	// Untyped, so that the fields we do not model survive.
	var saved struct {
		Metadata struct {
			Annotations map[string]string `json:"annotations"`
		} `json:"metadata"`
		Spec draft.Fields `json:"spec"`
	}
	if kjson.Unmarshal(source.Backup.Cluster, &saved) != nil || saved.Spec == nil {
		return nil, ref, fmt.Errorf("%s has no readable annotation kubeblocks.io/cluster-snapshot", from)
	}
	detach(saved.Spec, ref.Name)
	annotations := map[string]string{}
	maps.Copy(annotations, saved.Metadata.Annotations)
	maps.DeleteFunc(annotations, func(key, _ string) bool { return strings.HasPrefix(key, MarkerPrefix) })
	annotations[apis.AnnotationRestoreFrom] = instructions
	annotations[apis.AnnotationOpsQueue] = string(draft.JSON([]queueEntry{{Name: o.state.Name, Type: o.spec.Type}}))
	annotations[MarkerPrefix+o.state.UID] = string(draft.JSON(marker{Op: o.state.Name, Started: o.state.Started}))
	return draft.Fields{
		"apiVersion": appsv1.GroupVersion.String(), "kind": ref.Kind, "spec": saved.Spec,
		"metadata": draft.Fields{"name": ref.Name, "annotations": annotations},
	}, ref, nil
}

// restoreInstructions returns the annotation that tells KubeBlocks where the data is.
func restoreInstructions(asked *opsv1.Restore, source *record.Object) (string, error) {
	continuous := source.Labels[labelBackupType] == "Continuous"
	component := cmp.Or(source.Labels[apis.LabelSharding], source.Labels[apis.LabelComponent])
	switch {
	case !continuous && source.Task.Phase != backupCompleted:
		return "", fmt.Errorf("the phase of %s is %q, and only a Completed or continuous one can be restored",
			source.Ref, source.Task.Phase)
	case !continuous && asked.RestorePointInTime != "":
		return "", fmt.Errorf("restorePointInTime needs a continuous backup, and %s is not one", source.Ref)
	case component == "":
		return "", fmt.Errorf("%s has no label that names its component", source.Ref)
	}
	info := map[string]string{
		"name": source.Name, "namespace": source.Namespace, "volumeRestorePolicy": asked.VolumeRestorePolicy,
		"doReadyRestoreAfterClusterRunning": strconv.FormatBool(asked.DeferPostReadyUntilClusterRunning),
	}
	if asked.RestorePointInTime != "" {
		at, err := restorePoint(asked.RestorePointInTime, source)
		if err != nil {
			return "", err
		}
		info["restoreTime"] = at.UTC().Format(time.RFC3339)
	}
	if len(asked.Env) > 0 {
		info["restoreEnv"] = string(draft.JSON(asked.Env))
	}
	if len(asked.Parameters) > 0 {
		info["restoreParameters"] = string(draft.JSON(asked.Parameters))
	}
	if source.Backup.Password != "" {
		info["connectionPassword"] = source.Backup.Password
	}
	return string(draft.JSON(map[string]any{component: info})), nil
}

// kbcliTime is how kbcli prints a time, and so how people type one.
const kbcliTime = "Jan 02,2006 15:04:05 UTC-0700"

func restorePoint(text string, source *record.Object) (time.Time, error) {
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		at, err = time.Parse(kbcliTime, text)
	}
	switch b := source.Backup; {
	case err != nil:
		return at, fmt.Errorf("restorePointInTime is %q, and must be like 2006-01-02T15:04:05Z or %s", text, kbcliTime)
	case b.From.IsZero() || b.Until.IsZero():
		return at, fmt.Errorf("%s does not yet say which times it covers", source.Ref)
	case at.Before(b.From) || at.After(b.Until):
		return at, fmt.Errorf("%s covers %s to %s, and not %s", source.Ref, formatTime(b.From), formatTime(b.Until), formatTime(at))
	}
	return at, nil
}

// detach takes out of a saved spec what belongs to the Cluster that was backed up.
func detach(spec draft.Fields, name string) {
	if services, listed := spec["services"].([]any); listed {
		spec["services"] = slices.DeleteFunc(services, func(s any) bool { return field(field(s, "spec"), "type") == "LoadBalancer" })
	}
	for _, service := range elements(spec["services"]) {
		for _, port := range elements(field(service["spec"], "ports")) {
			delete(port, "nodePort")
		}
		if selector, ok := field(service["spec"], "selector").(draft.Fields); ok {
			delete(selector, apis.LabelInstance)
		}
	}
	reselect(spec["schedulingPolicy"], name)
	for _, component := range elements(spec["componentSpecs"]) {
		delete(component, "offlineInstances")
		reselect(component["schedulingPolicy"], name)
	}
	for _, sharding := range elements(spec["shardings"]) {
		reselect(field(sharding["template"], "schedulingPolicy"), name)
		// KubeBlocks writes these references itself, to the old Cluster's Secrets.
		for _, account := range elements(field(sharding["template"], "systemAccounts")) {
			delete(account, "secretRef")
		}
	}
}

// reselect points a scheduling policy's selectors of a Cluster's pods at the new Cluster's.
func reselect(policy any, name string) {
	for _, element := range elements(policy) {
		reselect(element, name)
	}
	fields, _ := policy.(draft.Fields)
	for key, value := range fields {
		if key != "labelSelector" {
			reselect(value, name)
			continue
		}
		if labels, _ := field(value, "matchLabels").(draft.Fields); labels[apis.LabelInstance] != nil {
			labels[apis.LabelInstance] = name
		}
		for _, expression := range elements(field(value, "matchExpressions")) {
			if expression["key"] == apis.LabelInstance && expression["values"] != nil {
				expression["values"] = []string{name}
			}
		}
	}
}

func field(object any, key string) any {
	fields, _ := object.(draft.Fields)
	return fields[key]
}

func elements(list any) (objects []draft.Fields) {
	all, _ := list.([]any)
	for _, element := range all {
		if fields, ok := element.(draft.Fields); ok {
			objects = append(objects, fields)
		}
	}
	return objects
}
