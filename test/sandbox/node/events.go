package node

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A warning is a reason and a message, as Events and conditions have.
type warning struct{ reason, message string }

func newEvent(kind string, obj metav1.Object, source, reason, message string) *corev1.Event {
	now := time.Now()
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: fmt.Sprintf("%s.%x", obj.GetName(), now.UnixNano())},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: kind, Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(),
		},
		Type: corev1.EventTypeWarning, Reason: reason, Message: message,
		Source: corev1.EventSource{Component: source}, ReportingController: source,
		FirstTimestamp: metav1.NewTime(now), LastTimestamp: metav1.NewTime(now), Count: 1,
	}
}

func (n *Node) warn(ctx context.Context, kind string, obj metav1.Object, source, reason, message string) error {
	_, err := n.client.CoreV1().Events(obj.GetNamespace()).Create(ctx, newEvent(kind, obj, source, reason, message), metav1.CreateOptions{})
	return err
}
