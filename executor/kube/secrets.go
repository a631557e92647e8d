package kube

import (
	"context"
	"encoding/base64"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
)

// addSecretData gives a Secret the passwords and certificates that a step asks for.
func (a *Actor) addSecretData(ctx context.Context, step record.Step, secret *unstructured.Unstructured) error {
	content := step.Content
	for key, policy := range content.Generate {
		filled, err := a.filled(step, map[string]string{"seed": policy.Seed})
		if err != nil {
			return err
		}
		policy.Seed = filled["seed"]
		setData(secret, key, []byte(password(policy)))
	}
	switch {
	case content.Consent != nil:
		return a.checkConsent(ctx, step)
	case content.PasswordCopy != nil:
		return a.copyPassword(ctx, step, secret)
	case content.CertificateCopy != nil:
		return a.copyCertificate(ctx, step, secret)
	case content.Certificate != nil && content.Certificate.Files != nil:
		return a.issue(ctx, step, secret)
	case content.Certificate != nil:
		return addCertificate(content.Certificate, secret)
	}
	return nil
}

// setData leaves out a value that has no key.
func setData(secret *unstructured.Unstructured, key string, value []byte) {
	if key != "" {
		_ = unstructured.SetNestedField(secret.Object, base64.StdEncoding.EncodeToString(value), "data", key) // The planner wrote the body.
	}
}

// annotate takes a string, or nil to remove an annotation. A new object, which has no UID, has none to remove.
func annotate(secret *unstructured.Unstructured, key string, value any) {
	if value != nil || secret.GetUID() != "" {
		_ = unstructured.SetNestedField(secret.Object, value, "metadata", "annotations", key) // The planner wrote the body.
	}
}

func (a *Actor) addAccount(ctx context.Context, step record.Step, parameters map[string]string) error {
	action := step.Action
	if action.Account == "" {
		return nil
	}
	secret, err := a.secret(ctx, step, apis.AccountSecretName(action.Subject, action.Account))
	if err != nil {
		return err
	}
	password := secret[corev1.BasicAuthPasswordKey]
	switch action.Change {
	case record.AccountDelete:
		password = nil
	case record.AccountUpdate:
		// If a person has taken the staged one away, the database must not be left without any.
		if staged, found := secret[record.KeyNewPassword]; found {
			password = staged
		}
	}
	parameters["KB_ACCOUNT_NAME"], parameters["KB_ACCOUNT_PASSWORD"] = string(secret[corev1.BasicAuthUsernameKey]), string(password)
	return nil
}
