package record

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestAKindCarriesItsGroup(t *testing.T) {
	for _, c := range []struct {
		group, name string
		kind        Kind
		printed     string
	}{
		{"", "Pod", "Pod", "Pod/a"},
		{"apps.kubeblocks.io", "Cluster", "Cluster", "Cluster/a"},
		{"dataprotection.kubeblocks.io", "Backup", "Backup", "Backup/a"},
		{"", "PersistentVolume", "PersistentVolume", "PersistentVolume/a"},
		{"batch", "Job", "Job.batch", "Job/a"},
		{"dataprotection.kubeblocks.io", "Restore", "Restore.dataprotection.kubeblocks.io", "Restore/a"},
		{"velero.io", "Backup", "Backup.velero.io", "Backup.velero.io/a"},
		{"metrics.k8s.io", "Pod", "Pod.metrics.k8s.io", "Pod.metrics.k8s.io/a"},
		{"", "Cluster", "Cluster.", "Cluster./a"},
	} {
		gk := schema.GroupKind{Group: c.group, Kind: c.name}
		kind := KindFor(gk)
		if printed := (Ref{Kind: kind, Name: "a"}).String(); kind != c.kind || kind.GroupKind() != gk || printed != c.printed {
			t.Errorf("%#v is %q, which reads back as %#v and prints as %s", gk, kind, kind.GroupKind(), printed)
		}
	}
}

func TestAReferenceMayLackItsAPIVersion(t *testing.T) {
	if got := KindOf("", "Cluster"); got != KindCluster {
		t.Errorf("got %s", got)
	}
}
