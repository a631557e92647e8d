package auth

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
)

func TestWhoNeedsALogin(t *testing.T) {
	kube, secure := &rest.Config{}, Options{CertFile: "c", KeyFile: "k"}
	for _, c := range []struct {
		ip      string
		options Options
		kube    *rest.Config
		login   bool
		refusal string
	}{
		{ip: "127.0.0.1"},
		{ip: "::1", options: secure, kube: kube},
		{ip: "127.0.0.1", options: Options{CertFile: "c", KeyFile: "k", RequireLogin: true}, kube: kube, login: true},
		{ip: "192.0.2.1", options: secure, kube: kube, login: true},
		{ip: "0.0.0.0", options: secure, kube: kube, login: true},
		{ip: "", options: secure, kube: kube, login: true}, // as in ":7070"
		{ip: "", kube: kube, refusal: "needs --tls-cert"},
		{ip: "::", kube: kube, refusal: "needs --tls-cert"},
		{ip: "192.0.2.1", options: secure, refusal: "only loopback"},
		{ip: "127.0.0.1", options: Options{RequireLogin: true}, kube: kube, refusal: "in the clear"},
		{ip: "127.0.0.1", options: Options{CertFile: "c"}, refusal: "go together"},
		{ip: "127.0.0.1", options: Options{Audience: "a"}, refusal: "no effect"},
		{ip: "127.0.0.1", options: Options{LoginService: "a/b"}, refusal: "no effect"},
	} {
		login, err := c.options.login(net.ParseIP(c.ip), c.kube)
		if login != c.login || (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%+v: login %t, %v", c, login, err)
		}
	}
}

func through(l *Listener, host, path, token string) int {
	request, got := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	request.Host = host
	request.Header.Set("Authorization", token)
	own := context.WithValue(request.Context(), peerKey{}, func() error { return nil })
	l.guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(got, request.WithContext(own))
	return got.Code
}

func TestLoopbackChecksTheHost(t *testing.T) {
	for host, want := range map[string]int{"localhost": 200, "LOCALHOST:7070": 200, "127.0.0.1:1": 200, "[::1]:7070": 200,
		"db.example": 403, "localhost.example": 403, "127.0.0.1.example:7070": 403, "192.0.2.1": 403, "": 403} {
		for _, path := range []string{"/", "/api/v1/why"} {
			if got := through(&Listener{}, host, path, ""); got != want {
				t.Errorf("%s%s: %d, not %d", host, path, got, want)
			}
		}
	}
}

func TestNobodyIsLetInWhileKubernetesFails(t *testing.T) {
	broken := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	defer broken.Close()
	reviewer, err := newReviewer(&rest.Config{Host: broken.URL}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	if got := through(&Listener{reviewer: reviewer}, "localhost", "/api/v1/why", "Bearer t"); got != http.StatusServiceUnavailable {
		t.Errorf("a token that cannot be reviewed got %d", got)
	}
	if reads, err := (&User{reviewer: reviewer}).Reads(t.Context(), "a"); reads || !errors.Is(err, ErrUnchecked) {
		t.Errorf("rights that cannot be reviewed: %t, %v", reads, err)
	}
}

func TestARenewedCertificateIsServed(t *testing.T) {
	dir := t.TempDir()
	options := Options{CertFile: filepath.Join(dir, "crt"), KeyFile: filepath.Join(dir, "key")}
	issue := func(keyFile string) []byte {
		certificate, key, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
		if err := errors.Join(err, os.WriteFile(options.CertFile, certificate, 0o600), os.WriteFile(keyFile, key, 0o600)); err != nil {
			t.Fatal(err)
		}
		block, _ := pem.Decode(certificate)
		return block.Bytes
	}
	first := issue(options.KeyFile)
	config, err := options.TLSConfig()
	if err != nil {
		t.Fatal(err)
	}
	serves := func(when string, want []byte) {
		if got, err := config.GetCertificate(&tls.ClientHelloInfo{}); err != nil || !bytes.Equal(got.Certificate[0], want) {
			t.Errorf("%s, another certificate is served: %v", when, err)
		}
	}
	issue(filepath.Join(dir, "elsewhere"))
	serves("while only the certificate is new", first)
	serves("after the renewal", issue(options.KeyFile))
}
