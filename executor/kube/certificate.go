package kube

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/events/record"
)

// addCertificate gives a Secret a new key, and a certificate that is its own
// authority. Nothing renews it, so it has the date that RFC 5280 gives for no expiry.
func addCertificate(wanted *record.Certificate, secret *unstructured.Unstructured) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: wanted.CommonName}, DNSNames: wanted.Hosts,
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	return unstructured.SetNestedStringMap(secret.Object, map[string]string{
		corev1.TLSCertKey:       string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})),
		corev1.TLSPrivateKeyKey: string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})),
	}, "stringData")
}

// The keys under which a Secret keeps an authority that signs again.
const authorityCert, authorityKey = "authority.crt", "authority.key"

// issue gives a Secret a new key, a certificate for servers and clients, and the authority that signed it.
func (a *Actor) issue(ctx context.Context, step record.Step, secret *unstructured.Unstructured) error {
	wanted := step.Content.Certificate
	authority, err := a.authority(ctx, step)
	if err != nil {
		return err
	}
	signer, err := tls.X509KeyPair(authority.cert, authority.key)
	if err != nil {
		return fmt.Errorf("the Secret %s holds no authority under %s and %s", wanted.Authority, authorityCert, authorityKey)
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: wanted.CommonName}, KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range wanted.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	own, err := sign(template, &signer)
	if err != nil {
		return err
	}
	if wanted.KeepAuthority {
		setData(secret, authorityCert, authority.cert)
		setData(secret, authorityKey, authority.key)
	}
	setFiles(secret, *wanted.Files, authority.cert, own)
	// Those of a user's certificate that was here before no longer hold.
	annotate(secret, record.AnnotationExpires, nil)
	annotate(secret, record.AnnotationRenewBy, nil)
	return nil
}

// keyPair is a certificate and its private key, in PEM.
type keyPair struct{ cert, key []byte }

func (p keyPair) valid() bool {
	_, err := tls.X509KeyPair(p.cert, p.key)
	return err == nil
}

func (a *Actor) authority(ctx context.Context, step record.Step) (keyPair, error) {
	if name := step.Content.Certificate.Authority; name != "" {
		data, err := a.secret(ctx, step, name)
		return keyPair{data[authorityCert], data[authorityKey]}, err
	}
	return sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "opslog " + rand.Text()}, IsCA: true, KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
	}, nil)
}

// sign makes an RSA key in PKCS #1, which is all that some databases read. Without a signer, that key signs.
// Nothing renews the certificate, so it lasts a century. It begins a day early, for clocks that are behind.
func sign(template *x509.Certificate, signer *tls.Certificate) (keyPair, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return keyPair{}, err
	}
	now := time.Now()
	template.NotBefore, template.NotAfter, template.BasicConstraintsValid = now.AddDate(0, 0, -1), now.AddDate(100, 0, 0), true
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	return keyPair{
		cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		key:  pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}),
	}, err
}

func setFiles(secret *unstructured.Unstructured, files record.TLSFiles, ca []byte, own keyPair) {
	setData(secret, files.CA, ca)
	setData(secret, files.Cert, own.cert)
	setData(secret, files.Key, own.key)
	annotate(secret, record.AnnotationFingerprint, fingerprint(ca, own.cert))
}

// fingerprint covers only certificates, whatever else the files hold.
func fingerprint(files ...[]byte) string {
	var public []byte
	for _, file := range files {
		for _, certificate := range certificates(file) {
			public = append(public, certificate.Raw...)
		}
	}
	return record.ShortHash(public)
}

func certificates(file []byte) (all []*x509.Certificate) {
	for block, rest := pem.Decode(file); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			all = append(all, certificate)
		}
	}
	return all
}
