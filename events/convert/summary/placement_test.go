package summary

import (
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

func summarize[T any](t *testing.T, f func(*redact.Redactor, *T, *record.Object) error, manifest string) *record.Object {
	t.Helper()
	var typed T
	var o record.Object
	if err := yaml.UnmarshalStrict([]byte(manifest), &typed); err != nil {
		t.Fatal(err)
	}
	if err := f(redact.New(nil), &typed, &o); err != nil {
		t.Fatal(err)
	}
	return &o
}

func TestAHeartbeatChangesNoSummary(t *testing.T) {
	node := func(beat, age string) *record.Object {
		return summarize(t, Node, `status: {conditions: [{type: Ready, status: "False", lastHeartbeatTime: "2026-01-01T00:0`+beat+`:00Z",
  message: "PLEG is not healthy: pleg was last seen active `+age+` ago; threshold is 3m0s"}]}`)
	}
	if a, b := node("1", "3m5.25s"), node("2", "1h4m15.5s"); !reflect.DeepEqual(a, b) || a.Node.NotReady == nil {
		t.Errorf("%+v became %+v", a.Node.NotReady, b.Node.NotReady)
	}
}

// Records of no namespace are open to every reader.
func TestANodeAndAVolumeNameNoTenant(t *testing.T) {
	node := summarize(t, Node, `{metadata: {labels: {team: acme, topology.kubernetes.io/zone: east}},
  spec: {taints: [{key: dedicated, value: acme, effect: NoSchedule}]}}`)
	volume := summarize[corev1.PersistentVolume](t, Volume, `{metadata: {labels: {team: acme, topology.kubernetes.io/zone: east__west}},
  spec: {claimRef: {namespace: acme, name: acme}, hostPath: {path: /acme}}}`)
	recorded, err := json.Marshal([]*record.Object{node, volume})
	if err != nil || strings.Contains(string(recorded), "acme") || node.Node.Zone != "east" || len(volume.Volume.Zones) != 2 {
		t.Errorf("recorded %s, %v", recorded, err)
	}
}
