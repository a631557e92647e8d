package kube

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
)

func TestPreTerminateIsToldOfTheCluster(t *testing.T) {
	pod := func(name, component, address string) corev1.Pod {
		return corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{apis.LabelComponent: component}},
			Spec:       corev1.PodSpec{NodeName: "node-" + component},
			Status:     corev1.PodStatus{PodIP: address, HostIP: "host-" + component},
		}
	}
	pods := []corev1.Pod{
		pod("c-b-0", "b", "10.0.0.3"), pod("c-a-1", "a", ""), pod("c-a-0", "a", "10.0.0.1"),
		pod("backup-x7k2p", "a", "10.0.0.8"), pod("c-unknown-0", "unknown", "10.0.0.9"),
	}
	list := &record.ComponentList{Cluster: "c", All: []string{"a", "b"}, Deleting: []string{"b"}, ScalingIn: true}
	want := map[string]string{
		"KB_CLUSTER_COMPONENT_LIST":               "a,b",
		"KB_CLUSTER_COMPONENT_DELETING_LIST":      "b",
		"KB_CLUSTER_COMPONENT_UNDELETED_LIST":     "a",
		"KB_CLUSTER_COMPONENT_IS_SCALING_IN":      "true",
		"KB_CLUSTER_POD_NAME_LIST":                "c-a-0,c-a-1,c-b-0",
		"KB_CLUSTER_POD_IP_LIST":                  "10.0.0.1,,10.0.0.3",
		"KB_CLUSTER_POD_HOST_NAME_LIST":           "node-a,node-a,node-b",
		"KB_CLUSTER_POD_HOST_IP_LIST":             "host-a,host-a,host-b",
		"KB_CLUSTER_COMPONENT_POD_NAME_LIST":      "c-b-0",
		"KB_CLUSTER_COMPONENT_POD_IP_LIST":        "10.0.0.3",
		"KB_CLUSTER_COMPONENT_POD_HOST_NAME_LIST": "node-b",
		"KB_CLUSTER_COMPONENT_POD_HOST_IP_LIST":   "host-b",
	}
	if got := clusterParameters(list, "c-b", pods); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	// One that the sidecar does not take is dropped, and the script would then leave the data where it is.
	for name := range want {
		if !apis.ActionTakes("preTerminate", nil, name) {
			t.Errorf("preTerminate does not take %s", name)
		}
	}
	list.ScalingIn = false
	if value, set := clusterParameters(list, "c-b", pods)["KB_CLUSTER_COMPONENT_IS_SCALING_IN"]; set {
		t.Errorf("a deletion is told of a scale-in: %q", value)
	}
}
