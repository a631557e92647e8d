package kube

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/events/record"
)

// addSecretData gives a Secret the passwords and certificates that a step asks for.
func (a *Actor) addSecretData(_ context.Context, step record.Step, secret *unstructured.Unstructured) error {
	for key, policy := range step.Content.Generate {
		if err := unstructured.SetNestedField(secret.Object, password(policy), "stringData", key); err != nil {
			return err
		}
	}
	if step.Content.Certificate != nil {
		return addCertificate(step.Content.Certificate, secret)
	}
	return nil
}
