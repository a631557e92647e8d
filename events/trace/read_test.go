package trace

import (
	"slices"
	"testing"
)

func FuzzRead(f *testing.F) {
	f.Add([]byte(`{"type": "ADDED", "time": "2026-01-31T09:00:00Z", "object": {"kind": "OpsRequest", "metadata": {"name": "a", "resourceVersion": "1"}, "spec": {"clusterName": "c"}}}
{"type": "DELETED", "time": 1769850001.5, "object": {"kind": "Pod", "metadata": {"name": "c-0", "creationTimestamp": "2026-01-31T08:00:00Z"}}}
{"type": "ERROR", "object": {}}`))
	f.Add([]byte(`apiVersion: v1
items:
- {kind: Cluster, metadata: {name: c, uid: u}, spec: {componentSpecs: [{name: db, env: [{name: PASSWORD, value: secret}]}]}}
- {apiVersion: events.k8s.io/v1, kind: Event, metadata: {name: e}, type: Warning, regarding: {kind: Cluster, name: c}, note: secret}
kind: List
`))
	f.Fuzz(func(t *testing.T, file []byte) {
		trace, err := Read(file)
		if err != nil {
			return
		}
		if !slices.IsSortedFunc(trace.Entries, func(a, b Entry) int { return a.Time.Compare(b.Time) }) {
			t.Error("the entries are not in order of time")
		}
		for _, e := range trace.Entries {
			if e.Time.After(trace.Latest) || e.Object.UID == "" || !slices.Contains(trace.Kinds, e.Object.Kind) {
				t.Errorf("%+v at %s, in a trace of %v that ends at %s", e.Object, e.Time, trace.Kinds, trace.Latest)
			}
		}
	})
}
