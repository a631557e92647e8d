package summary

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/podkey"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

// Secret records only the public half of a pod's key. The data is kept in memory, to be scrubbed from messages.
func Secret(r *redact.Redactor, secret *corev1.Secret, o *record.Object) error {
	if key, err := podkey.New(secret.Data[apis.AgentPrivateKey]); err == nil {
		o.PublicKey = key.Public()
	}
	r.Secret(o, secret.Data)
	return nil
}
