// Package podkey lets a pod's sidecar prove that it is that pod's: to a caller
// over TLS, and in each report of its role. Neither proof depends on a clock.
//
// It is not a supported API.
package podkey

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// The annotations of a signed Event.
const (
	annotationNumber    = "opslog.io/number"
	annotationSigner    = "opslog.io/signer"
	annotationSignature = "opslog.io/signature"
)

// ErrStranger means that whoever answered at a pod's address does not have the pod's key.
var ErrStranger = errors.New("the server at the pod's address does not have the pod's key")

var encoding = base64.RawStdEncoding

// Key is the private key of one pod.
type Key struct{ private ed25519.PrivateKey }

// New derives the key from the random text in the pod's Secret.
func New(text []byte) (Key, error) {
	if len(text) == 0 {
		return Key{}, errors.New("the pod's key is empty")
	}
	seed := sha256.Sum256(text)
	return Key{ed25519.NewKeyFromSeed(seed[:])}, nil
}

func (k Key) public() ed25519.PublicKey { return k.private.Public().(ed25519.PublicKey) }

// Public returns the half of the key that is no secret.
func (k Key) Public() string { return encoding.EncodeToString(k.public()) }

// Sign makes an Event the report with that number of the pod that it is about.
func (k Key) Sign(event *corev1.Event, number uint64) {
	event.Annotations = map[string]string{
		annotationNumber:    strconv.FormatUint(number, 10),
		annotationSigner:    k.Public(),
		annotationSignature: encoding.EncodeToString(ed25519.Sign(k.private, statement(event, number))),
	}
}

// Verify returns the public key that signed an Event and the report's number, or
// nothing. Anyone can make a key: the caller must check that it is the pod's.
func Verify(event *corev1.Event) (signer string, number uint64) {
	number, badNumber := strconv.ParseUint(event.Annotations[annotationNumber], 10, 64)
	public, badSigner := encoding.DecodeString(event.Annotations[annotationSigner])
	signature, badSignature := encoding.DecodeString(event.Annotations[annotationSignature])
	if errors.Join(badNumber, badSigner, badSignature) != nil || len(public) != ed25519.PublicKeySize {
		return "", 0
	}
	if !ed25519.Verify(public, statement(event, number), signature) {
		return "", 0
	}
	return encoding.EncodeToString(public), number
}

// statement holds the pod's UID, since the key serves every pod that has had the name.
func statement(event *corev1.Event, number uint64) []byte {
	about := event.InvolvedObject
	return fmt.Appendf(nil, "opslog report %q %q %q %q %d %q", about.Kind, about.Namespace, about.Name, about.UID, number, event.Message)
}

func (k Key) certificate() (*tls.Certificate, error) {
	template := &x509.Certificate{}
	der, err := x509.CreateCertificate(rand.Reader, template, template, k.public(), k.private)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: k.private}, err
}

// ServerTLS serves with the key that current returns at each handshake. A caller may prove a key of its own: see OfCaller.
func ServerTLS(current func() (Key, error)) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		ClientAuth: tls.RequestClientCert,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			key, err := current()
			if err != nil {
				return nil, err
			}
			return key.certificate()
		},
	}
}

// OfCaller returns the public key that the other end of a connection, which may be nil, has proved to be its own, or "".
func OfCaller(state *tls.ConnectionState) string {
	if state == nil || len(state.PeerCertificates) == 0 {
		return ""
	}
	public, _ := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
	return encoding.EncodeToString(public)
}

// ClientTLS trusts only a server that has this key.
func (k Key) ClientTLS() *tls.Config { return pinned(k.Public()) }

// PeerTLS proves this key to another pod's sidecar, and trusts only one that has that public key.
func (k Key) PeerTLS(public string) (*tls.Config, error) {
	certificate, err := k.certificate()
	if err != nil {
		return nil, err
	}
	config := pinned(public)
	config.Certificates = []tls.Certificate{*certificate}
	return config, nil
}

func pinned(public string) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		InsecureSkipVerify: true, //nolint:gosec // The pin takes the place of names, dates and authorities.
		VerifyConnection: func(state tls.ConnectionState) error {
			if public == "" || OfCaller(&state) != public {
				return ErrStranger
			}
			return nil
		},
	}
}
