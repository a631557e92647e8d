package summary

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

// ActionSet summarizes an ActionSet. Its commands and variables are left out.
func ActionSet(_ *redact.Redactor, u *unstructured.Unstructured, o *record.Object) error {
	prepareData, _, _ := unstructured.NestedFieldNoCopy(u.Object, "spec", "restore", "prepareData")
	postReady, _, _ := unstructured.NestedFieldNoCopy(u.Object, "spec", "restore", "postReady")
	actions, _ := postReady.([]any)
	o.ActionSet = &record.ActionSet{PrepareData: prepareData != nil, PostReady: len(actions) > 0}
	return nil
}

// backupStatus is what a Backup's status says of its contents.
type backupStatus struct {
	Method *struct {
		ActionSet string `json:"actionSetName"`
		Snapshot  bool   `json:"snapshotVolumes"`
		Holds     struct {
			Volumes []string             `json:"volumes"`
			Mounts  []corev1.VolumeMount `json:"volumeMounts"`
		} `json:"targetVolumes"`
	} `json:"backupMethod"`
	Target  *backupTarget  `json:"target"`
	Targets []backupTarget `json:"targets"`
}

type backupTarget struct {
	Name        string `json:"name"`
	PodSelector struct {
		Strategy string `json:"strategy"`
	} `json:"podSelector"`
	Account map[string]string `json:"connectionCredential"`
}

// noteContents adds to the summary of a Backup what it takes to restore a member from it.
func noteContents(u *unstructured.Unstructured, b *record.Backup) error {
	var backup struct {
		Status backupStatus `json:"status"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &backup); err != nil {
		return err
	}
	status, scrub := backup.Status, redact.ScrubForms
	if m := status.Method; m != nil {
		b.Method = &record.BackupMethod{ActionSet: scrub(m.ActionSet), Snapshot: m.Snapshot, Volumes: nameSet(m.Holds.Volumes)}
		for _, mount := range m.Holds.Mounts {
			for _, text := range []*string{&mount.Name, &mount.MountPath, &mount.SubPath, &mount.SubPathExpr} {
				*text = scrub(*text)
			}
			b.Method.Mounts = append(b.Method.Mounts, mount)
		}
	}
	if status.Target != nil {
		status.Targets = []backupTarget{*status.Target}
	}
	for _, t := range status.Targets {
		target := record.BackupTarget{Name: scrub(t.Name), EachPod: t.PodSelector.Strategy == "All"}
		for key, name := range t.Account {
			if target.Account == nil {
				target.Account = map[string]string{}
			}
			target.Account[scrub(key)] = scrub(name)
		}
		b.Targets = append(b.Targets, target)
	}
	return nil
}
