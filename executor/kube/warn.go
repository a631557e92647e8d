package kube

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

// Warn leaves a Warning Event, whose name follows from what it says.
func (a *Actor) Warn(ctx context.Context, about *record.Object, reason, message string) error {
	gvr, _ := kinds.Resource(about.Kind)
	now, name := metav1.Now(), sha256.Sum256([]byte(about.UID+reason+message))
	body, err := json.Marshal(&corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", Manager, name[:12])},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: gvr.GroupVersion().String(), Kind: about.Kind.Name(),
			Namespace: about.Namespace, Name: about.Name, UID: types.UID(about.UID),
		},
		Type: corev1.EventTypeWarning, Reason: reason, Message: message,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
		Source: corev1.EventSource{Component: Manager}, ReportingController: Manager,
	})
	if err != nil {
		return err
	}
	err = a.request(http.MethodPost, record.Ref{Kind: record.KindEvent, Namespace: about.Namespace}).
		SetHeader("Content-Type", "application/json").Body(body).Do(ctx).Error()
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("leave a Warning on %s: %w", about.Ref, err)
	}
	return nil
}
