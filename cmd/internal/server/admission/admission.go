// Package admission is the webhook that stamps the authenticated user on what they write, and notes who deletes.
package admission

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/cmd/internal/server/auth"
	"github.com/opslog/opslog/events/attest"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/ops"
	"github.com/opslog/opslog/executor/plan/opsrollout"
)

// Path is where the webhook answers.
const Path = "/stamp"

// Options says where the webhook listens, and for whom.
type Options struct {
	// Listen is empty for no webhook.
	Listen string
	// CertDir holds tls.crt and tls.key, which are read again when they change.
	CertDir string
	// ClientCA is a file of the authorities of the API server's client certificate.
	ClientCA string
	// AnyClient takes every caller for the API server.
	AnyClient bool
}

// Serve starts the webhook. It runs until stop is called, and asks for the mode whenever a control is set.
func Serve(
	ctx context.Context, options Options, mode ModeIn, stamper *attest.Stamper, deletions Deletions, logger *slog.Logger,
) (stop func(), err error) {
	config, err := options.clients()
	if err != nil {
		return nil, err
	}
	files := auth.Options{CertFile: filepath.Join(options.CertDir, "tls.crt"), KeyFile: filepath.Join(options.CertDir, "tls.key")}
	certificate, err := files.TLSConfig()
	if err != nil {
		return nil, fmt.Errorf("--webhook-certs: %w", err)
	}
	config.GetCertificate = certificate.GetCertificate
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", options.Listen)
	if err != nil {
		return nil, fmt.Errorf("--webhook-listen: %w", err)
	}

	log := logr.FromSlogHandler(logger.Handler())
	mux := http.NewServeMux()
	for path, handler := range map[string]admission.Handler{Path: handler{mode, stamper}, DeletionsPath: deletions} {
		mux.Handle("POST "+path, &admission.Webhook{
			Handler:        handler,
			LogConstructor: func(logr.Logger, *admission.Request) logr.Logger { return log },
		})
	}
	server := &http.Server{
		Handler: mux, ReadTimeout: 10 * time.Second, IdleTimeout: 90 * time.Second,
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	go func() { _ = server.Serve(tls.NewListener(listener, config)) }() // It returns once closed.
	logger.Info("webhook listening", "address", listener.Addr().String(), "authenticatesCaller", options.ClientCA != "")
	return func() { _ = server.Close() }, nil
}

type handler struct {
	mode    ModeIn
	stamper *attest.Stamper
}

func (h handler) Handle(ctx context.Context, request admission.Request) admission.Response {
	writes := request.Operation == admissionv1.Create || request.Operation == admissionv1.Update
	if request.SubResource != "" || !writes {
		return admission.Allowed("")
	}
	// An answer with an error would refuse the write, and the webhook is to fail open.
	unstamped := func(err error) admission.Response {
		return admission.Allowed("").WithWarnings("opslog could not stamp this write: " + err.Error())
	}
	var old *unstructured.Unstructured
	object := &unstructured.Unstructured{}
	err := object.UnmarshalJSON(request.Object.Raw)
	if err == nil && request.Operation == admissionv1.Update {
		old = &unstructured.Unstructured{}
		err = old.UnmarshalJSON(request.OldObject.Raw)
	}
	if err != nil {
		return unstamped(err)
	}
	now := time.Now()
	if request.DryRun != nil && *request.DryRun {
		now = time.Time{}
	}
	kind := record.KindOf(object.GetAPIVersion(), request.Kind.Kind)
	annotations, err := h.stamper.Stamp(kind, old, object, request.UserInfo.Username, now)
	if err = cmp.Or(err, h.checkControls(ctx, request.Namespace, kind, old, object)); err != nil {
		return admission.Denied(err.Error())
	}
	if kind == record.KindOpsRollout {
		h.stamper.StampAuthor(annotations, old, request.UserInfo)
	}
	if maps.Equal(annotations, object.GetAnnotations()) {
		return admission.Allowed("")
	}
	// Only the annotations are compared, so the patch can touch nothing else.
	var versions [2][]byte
	for i, annotations := range []map[string]string{object.GetAnnotations(), annotations} {
		metadata := map[string]any{}
		if annotations != nil {
			metadata["annotations"] = annotations
		}
		if versions[i], err = json.Marshal(map[string]any{"metadata": metadata}); err != nil {
			return unstamped(err)
		}
	}
	return admission.PatchResponseFromRaw(versions[0], versions[1])
}

// clients says who may call. A caller names the user itself, so whoever is let
// in can have any name sealed. That is never the default.
func (o Options) clients() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	switch {
	case o.CertDir == "":
		return nil, errors.New("--webhook-listen needs --webhook-certs, a folder with tls.crt and tls.key")
	case o.AnyClient == (o.ClientCA != ""):
		return nil, errors.New("whoever can call the webhook can have any name stamped: give either --webhook-client-ca, " +
			"or --webhook-any-client if the network lets only the API server reach it")
	case o.AnyClient:
		return config, nil
	}
	authorities, err := cert.NewPool(o.ClientCA)
	if err != nil {
		return nil, fmt.Errorf("--webhook-client-ca: %w", err)
	}
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, authorities
	return config, nil
}

// ModeIn returns the mode of the engine that acts in a namespace, or observe if none is known to.
type ModeIn func(ctx context.Context, namespace string) record.Enforcer

// checkControls refuses a control that is misspelt, or that would not be kept.
func (h handler) checkControls(ctx context.Context, namespace string, kind record.Kind, old, u *unstructured.Unstructured) error {
	if kind == record.KindOpsRollout {
		return checkOpsRollout(old, u)
	}
	if len(record.Controls(kind)) == 0 {
		return nil
	}
	change := ops.ControlChange{After: u.GetAnnotations()}
	if old != nil {
		change.Before = old.GetAnnotations()
	}
	if kind == record.KindOpsRequest {
		change.Op = ops.ReadRequest(u.Object)
		// The API server drops the status of a new object.
		if old == nil {
			change.Op.Status = opsv1.OpsRequestStatus{}
		}
	}
	mode := record.Enforcer{Mode: record.ModeObserve}
	if change.SetsControl() {
		mode = h.mode(ctx, namespace)
	}
	return change.Check(mode)
}

// checkOpsRollout refuses a new one that could never work. The API server has yet to check its schema.
func checkOpsRollout(old, u *unstructured.Unstructured) error {
	var rollout opslogv1.OpsRollout
	if readable := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &rollout) == nil; readable && old == nil {
		return cmp.Or(opsrollout.CheckFields(u.Object), opsrollout.Check(&rollout))
	}
	return nil
}
