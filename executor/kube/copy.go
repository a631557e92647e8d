package kube

import (
	"bytes"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
)

// source reads a Secret that a Cluster refers to. Of one in another namespace, it tells nothing unless its owner agrees.
func (a *Actor) source(ctx context.Context, step record.Step, ref record.Ref) (map[string][]byte, error) {
	var secret corev1.Secret
	err := a.get(ctx, ref, &secret)
	own := step.Target.Namespace
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return nil, err
	case ref.Namespace != own && !apis.Lists(secret.Annotations[apis.AnnotationForNamespaces], own):
		return nil, fmt.Errorf("namespace %s has no Secret named %s that it shares with %s", ref.Namespace, ref.Name, own)
	case err != nil:
		return nil, fmt.Errorf("the Secret named %s does not exist", ref.Name)
	}
	return secret.Data, nil
}

func lacks(source record.Ref, key string) error {
	return fmt.Errorf("%.80q is missing or empty in the Secret named %s", key, source.Name)
}

func (a *Actor) copyPassword(ctx context.Context, step record.Step, secret *unstructured.Unstructured) error {
	wanted := step.Content.PasswordCopy
	source, err := a.source(ctx, step, wanted.From)
	if err != nil {
		return err
	}
	password, found := source[wanted.Key]
	if !found || len(password) == 0 && !wanted.MayBeEmpty {
		return lacks(wanted.From, wanted.Key)
	}
	if wanted.IfChanged == "" {
		setData(secret, corev1.BasicAuthPasswordKey, password)
		return nil
	}
	current, err := a.secret(ctx, step, step.Target.Name)
	// Once one was staged, the database may have taken it, and has to be told even of a return to the old one.
	_, staged := current[record.KeyNewPassword]
	switch same := bytes.Equal(password, current[corev1.BasicAuthPasswordKey]); {
	case err != nil, same && (!staged || wanted.IfChanged == record.PasswordRefused):
		return err
	case wanted.IfChanged == record.PasswordRefused:
		return fmt.Errorf("the Secret named %s holds another value than the database was given", wanted.From.Name)
	}
	setData(secret, record.KeyNewPassword, password)
	annotate(secret, record.AnnotationNewPassword, "true")
	return nil
}

// copyCertificate takes what Go cannot read too, since the database may. But that never replaces a pair which is known to be good.
func (a *Actor) copyCertificate(ctx context.Context, step record.Step, secret *unstructured.Unstructured) error {
	wanted := step.Content.CertificateCopy
	source, err := a.source(ctx, step, wanted.From)
	if err != nil {
		return err
	}
	keys, files := wanted.Keys, wanted.Files
	for _, file := range [][2]string{{files.CA, keys.CA}, {files.Cert, keys.Cert}, {files.Key, keys.Key}} {
		if name, key := file[0], file[1]; name != "" && len(source[key]) == 0 {
			return lacks(wanted.From, key)
		}
	}
	next := keyPair{source[keys.Cert], source[keys.Key]}
	if step.Verb != record.VerbCreate {
		current, err := a.secret(ctx, step, step.Target.Name)
		switch inUse := (keyPair{current[files.Cert], current[files.Key]}); {
		case err != nil:
			return err
		case wanted.MustBeNew && bytes.Equal(next.cert, inUse.cert):
			return fmt.Errorf("the Secret named %s has no newer one", wanted.From.Name)
		case inUse.valid() && !next.valid():
			return fmt.Errorf("%s and %s of the Secret named %s are not a pair", keys.Cert, keys.Key, wanted.From.Name)
		}
	}
	setFiles(secret, files, source[keys.CA], next)
	noteExpiry(secret, next.cert)
	return nil
}

// noteExpiry expects a renewal when a fifth of a certificate's time is left, or two weeks. By then cert-manager has made one.
func noteExpiry(secret *unstructured.Unstructured, file []byte) {
	var expires, renewBy any
	if chain := certificates(file); len(chain) > 0 {
		end := chain[0].NotAfter.UTC()
		margin := min(end.Sub(chain[0].NotBefore)/5, 14*24*time.Hour)
		expires, renewBy = end.Format(time.RFC3339), end.Add(-margin).Format(time.RFC3339)
	}
	annotate(secret, record.AnnotationExpires, expires)
	annotate(secret, record.AnnotationRenewBy, renewBy)
}

func (a *Actor) checkConsent(ctx context.Context, step record.Step) error {
	wanted := step.Content.Consent
	var account corev1.ServiceAccount
	ref := record.Ref{Kind: record.KindServiceAccount, Namespace: step.Target.Namespace, Name: wanted.Account}
	if err := a.get(ctx, ref, &account); err != nil {
		return err
	}
	if !apis.Lists(account.Annotations[apis.AnnotationForClusters], wanted.Cluster) {
		return fmt.Errorf("its annotation %s does not name this Cluster", apis.AnnotationForClusters)
	}
	return nil
}
