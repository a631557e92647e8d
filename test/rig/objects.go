package rig

import (
	"encoding/json"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

// Cluster owns every object made here.
var Cluster = record.Key{Namespace: "demo", Name: "orders"}

// Start is when every object was created.
var Start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func object(kind record.Kind, name, uid string, version int) *record.Object {
	return &record.Object{
		Ref: record.Ref{Kind: kind, Namespace: Cluster.Namespace, Name: name},
		UID: uid, ResourceVersion: strconv.Itoa(version), Cluster: Cluster.Name, Created: Start,
	}
}

// Pod returns a version of the pod db-0.
func Pod(uid string, version int, role string) *record.Object {
	o := object(record.KindPod, "db-0", uid, version)
	o.Pod, o.Labels = &record.Pod{}, map[string]string{apis.LabelRole: role}
	return o
}

// Op returns a version of the OpsRequest "restart".
func Op(uid string, version int, edits ...func(*opsv1.OpsRequest)) *record.Object {
	o := object(record.KindOpsRequest, "restart", uid, version)
	o.Labels = map[string]string{apis.LabelInstance: Cluster.Name, apis.LabelOpsType: "Restart"}
	request := &opsv1.OpsRequest{ObjectMeta: metav1.ObjectMeta{Name: o.Name, ResourceVersion: o.ResourceVersion}}
	request.Spec.ClusterName, request.Spec.Type = Cluster.Name, "Restart"
	for _, edit := range edits {
		edit(request)
	}
	o.Manifest, _ = json.Marshal(request) // An API type always encodes.
	o.Parse()
	return o
}

// Gone returns the deletion of o as a watch reports it.
func Gone(o *record.Object) *record.Object {
	gone := *o
	gone.Gone = true
	return &gone
}

// GoneUnversioned returns the deletion of o as a live read finds it, with no version.
func GoneUnversioned(o *record.Object) *record.Object {
	return &record.Object{Ref: o.Ref, UID: o.UID, Gone: true}
}
