package harness

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/util/cert"
)

// admissionManifests is where the shipped manifests lie, seen from a suite's folder.
const admissionManifests = "../../deploy/admission/"

// StartWebhook starts the engine anew with its webhook, and applies the shipped manifests until the test ends.
// It returns the flags with which a later engine answers at the same address.
func (e *Env) StartWebhook(args ...string) []string {
	e.T.Helper()
	dir := e.T.TempDir()
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	e.Must(err)
	e.Must(os.WriteFile(filepath.Join(dir, "tls.crt"), certificate, 0o600))
	e.Must(os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o600))
	if e.Engine != nil && e.Engine.Running() {
		e.StopEngine()
	}
	flags := []string{"--webhook-listen", "127.0.0.1:0", "--webhook-certs", dir, "--webhook-any-client"}
	e.StartEngine(slices.Concat(args, flags)...)
	flags[1] = WebhookAddress(e.Engine.Log())

	e.applyAdmission("policy.yaml", "", nil)
	e.awaitAdmission("opslog.io/submitted-by: another", "ValidatingAdmissionPolicy", true)
	e.CallWebhookAt(flags[1], certificate)
	return flags
}

// WebhookAddress finds it in an engine's log.
func WebhookAddress(log []byte) string {
	return string(regexp.MustCompile(`"webhook listening","address":"([^"]+)"`).FindSubmatch(log)[1])
}

// CallWebhookAt has the API server call an engine's webhook until the test ends.
func (e *Env) CallWebhookAt(address string, certificate []byte) {
	e.T.Helper()
	// Nothing shows when the first has been loaded. The second follows it, and is waited for.
	e.applyAdmission("webhook-deletions.yaml", address, certificate)
	e.applyAdmission("webhook.yaml", address, certificate)
	e.awaitAdmission("", "opslog.io/submitted-by", true)
}

// AwaitNoWebhook waits until the API server has ceased to call it.
func (e *Env) AwaitNoWebhook() {
	e.T.Helper()
	e.awaitAdmission("", "opslog.io/submitted-by", false)
}

func (e *Env) applyAdmission(file, address string, certificate []byte) {
	e.T.Helper()
	text, err := os.ReadFile(admissionManifests + file)
	e.Must(err)
	local := fmt.Sprintf("url: https://%s$1\n      caBundle: %s", address, base64.StdEncoding.EncodeToString(certificate))
	manifests := regexp.MustCompile(`service: .*path: (/\w+).*`).ReplaceAllString(string(text), local)
	// On a busy machine the webhook would fail open.
	manifests = strings.ReplaceAll(manifests, "timeoutSeconds: 2", "timeoutSeconds: 30")
	e.KubectlWith(manifests, "apply", "-f", "-")
	e.T.Cleanup(func() { e.KubectlWith(manifests, "delete", "--ignore-not-found", "-f", "-") })
}

// awaitAdmission submits an op with these annotations, as a dry run, until the answer holds the text, or does not.
// The API server loads policies only once a second.
func (e *Env) awaitAdmission(annotations, text string, holds bool) {
	e.T.Helper()
	const probe = "{apiVersion: operations.kubeblocks.io/v1alpha1, kind: OpsRequest, metadata: {name: probe, annotations: {%s}}, " +
		"spec: {clusterName: none, type: Stop}}"
	e.Eventually("admission to take effect", func() error {
		create := []string{"create", "-n", e.Namespace, "--dry-run=server", "-o", "yaml", "-f", "-"}
		if r := e.run(e.Sandbox.Kubectl, nil, "---\n"+fmt.Sprintf(probe, annotations), create...); strings.Contains(r.Output(), text) != holds {
			return errors.New(r.Output())
		}
		return nil
	})
}
