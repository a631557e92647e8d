package engine

import (
	"context"
	"encoding/json"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/cmd/internal/server/admission"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/projector/intake"
)

// deleteRequests says where the webhook's news of a deletion goes. The API server may call a standby as well as the active engine.
type deleteRequests struct {
	// gate is set while this engine writes the log, and bus once it has reached an external one.
	gate atomic.Pointer[intake.Gate]
	bus  atomic.Pointer[log.Log]
}

func (e *engine) serveWebhook(ctx context.Context) (stop func(), err error) {
	if e.Webhook.Listen == "" {
		return func() {}, nil
	}
	modeIn, err := e.modeIn()
	if err != nil {
		return nil, err
	}
	client, err := metadata.NewForConfig(e.lookupConfig())
	if err != nil {
		return nil, err
	}
	pod := func(ctx context.Context, namespace, name string) (*metav1.PartialObjectMetadata, error) {
		return client.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	}
	deletions := admission.Deletions{ManagerNamespace: string(e.ManagerNamespace), Admitted: e.admitted, Pod: pod}
	return admission.Serve(ctx, e.Webhook, modeIn, e.converter.Stamper, deletions, e.Logger)
}

// lookupConfig is for what the webhook reads while the API server waits for its answer.
func (e *engine) lookupConfig() *rest.Config {
	config := unthrottled(e.Kube)
	config.Timeout = lookupTimeout
	return config
}

func (e *engine) admitted(ctx context.Context, request intake.DeleteRequest) {
	if gate := e.deletions.gate.Load(); gate != nil {
		gate.Admitted(request)
	} else if bus := e.deletions.bus.Load(); bus != nil {
		message, _ := json.Marshal(request) // It is made of strings and numbers.
		if err := bus.Relay(ctx, e.converter.Sign(message)); err != nil {
			e.Logger.Warn("no active engine heard who deletes an object", "object", request.Ref.String(), "error", err)
		}
	}
}

// takeDeleteRequests passes those of every engine's webhook to a gate, until stop is called.
func (t *term) takeDeleteRequests(gate *intake.Gate) (stop func(), err error) {
	unsubscribe := func() {}
	if t.Bus != "" {
		unsubscribe, err = t.log.Relayed(func(signed []byte) {
			var request intake.DeleteRequest
			// Others may publish on the bus, but only the site's engines have the key.
			if message, ours := t.converter.Signed(signed); ours && json.Unmarshal(message, &request) == nil {
				gate.Admitted(request)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	t.deletions.gate.Store(gate)
	return func() {
		t.deletions.gate.Store(nil)
		unsubscribe()
	}, nil
}
