package history

import (
	"strings"
	"testing"
)

func TestADumpUnderTheNamingOf11GetsTheRightAnswer(t *testing.T) {
	const (
		flat = "{kind: Cluster, metadata: {name: meta}, spec: {componentSpecs: " +
			"[{name: etcd, replicas: 3, flatInstanceOrdinal: true, instances: [{name: big}]}]}}\n---\n"
		// The counts alone would give the template the ordinal 2.
		gap = flat + "{kind: InstanceSet, metadata: {name: meta-etcd}, status: {assignedOrdinals: {'': {discrete: [0, 1]}, big: {discrete: [5]}}}}" +
			"\n---\n{kind: Pod, metadata: {name: meta-etcd-2}, gone: true}\n---\n" +
			"{kind: PersistentVolumeClaim, metadata: {name: data-meta-etcd-2}, gone: true}\n---\n"
		fifth = `{kind: Pod, metadata: {name: meta-etcd-5, labels: {kubeblocks.io/role: follower, apps.kubeblocks.io/instance-template: big}},
  status: {phase: Running, conditions: [{type: Ready, status: "True", lastTransitionTime: NOW}]}}`
		noFifth = "{kind: PersistentVolumeClaim, metadata: {name: disk-5, annotations: {apps.kubeblocks.io/pvc-name-prefix: disk}, " +
			"labels: {apps.kubeblocks.io/pod-name: meta-etcd-5, apps.kubeblocks.io/instance-template: big}}, status: {phase: Bound}}"
	)
	bare := []string{"Cluster", "Pod", "PersistentVolumeClaim"}
	for name, c := range map[string]struct {
		documents string
		kinds     []string
		want      string
	}{
		"at rest":                               {gap + fifth, nil, ""},
		"at rest, with no InstanceSet":          {gap + fifth, bare, ""},
		"a pod is missing":                      {gap + noFifth, nil, "Pod/meta-etcd-5"},
		"a pod is missing, and its claim shows": {gap + noFifth, bare, "Pod/meta-etcd-5"},
	} {
		s := newScene(t, "healthy")
		s.see(0, c.documents)
		var objects []string
		for _, item := range why(t, s.dump(c.kinds...), "--now", "2030-01-01").Items {
			objects = append(objects, item.Waits[0].Object)
		}
		if got := strings.Join(objects, " "); got != c.want {
			t.Errorf("%s: why names %q, want %q", name, got, c.want)
		}
	}
}
