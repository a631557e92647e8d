package hub

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/opslog/opslog/events/disk"
	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/log"
)

const serverConfig = `# Include this in the configuration of each server of the hub's NATS cluster, which
# sets server_name, listen, cluster, and jetstream with sync_interval: always.
operator: %q
system_account: %q
resolver { type: full, dir: %q }
resolver_preload { %[2]q: %[4]q }
max_payload: %d
tls { cert_file: %[6]q, key_file: %[7]q, timeout: %[9]d }
leafnodes {
  listen: %[8]q
  no_advertise: true
  tls { cert_file: %[6]q, key_file: %[7]q, timeout: %[9]d }
}
`

// External describes one server of an external cluster.
type External struct {
	// To is where the files go, and where the server will find them. Accounts is a folder that it may write to.
	To, Accounts string
	LeafListen   string
	Hosts        []string
}

// WriteServerConfig writes what makes a NATS server trust this hub, and returns the file to include.
func (f Folder) WriteServerConfig(e External) (string, error) {
	if err := f.create(); err != nil {
		return "", err
	}
	id, err := f.identity()
	if err != nil {
		return "", err
	}
	operator, err := id.operatorToken()
	if err != nil {
		return "", err
	}
	system, err := id.accountToken(systemAccount, nil)
	if err != nil {
		return "", err
	}
	certificate, err := id.certificate(e.Hosts)
	if err != nil {
		return "", err
	}
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	if err != nil {
		return "", err
	}
	dir, err := filepath.Abs(e.To)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	config, certFile, keyFile := filepath.Join(dir, "opslog.conf"), filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")
	for path, content := range map[string][]byte{
		certFile: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}),
		keyFile:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
		config: fmt.Appendf(nil, serverConfig, operator, id.account(systemAccount).public, e.Accounts, system, log.MaxPayload,
			certFile, keyFile, e.LeafListen, int(link.Timeout.Seconds())),
	} {
		if err := disk.WriteFile(path, content); err != nil {
			return "", err
		}
	}
	return config, nil
}

// healthEvery is how often an external server is asked about its streams.
const healthEvery = 2 * time.Second

// inspect puts a monitoring request to the server that the hub is connected to.
func (b *bus) inspect(ctx context.Context, endpoint string, request, answer any) error {
	body, _ := json.Marshal(request) // It is one of the server's own types.
	subject := "$SYS.REQ.SERVER." + b.system.ConnectedServerId() + "." + endpoint
	if err := b.request(ctx, subject, body, &server.ServerAPIResponse{Data: answer}); err != nil {
		return fmt.Errorf("ask the hub's bus for its %s: %w", strings.ToLower(endpoint), err)
	}
	return nil
}

// checkSettings fails if an external server could lose what it has acknowledged, or refuse a record.
func (b *bus) checkSettings(ctx context.Context) error {
	if b.embedded != nil {
		return nil
	}
	var varz log.Varz
	if err := b.inspect(ctx, "VARZ", server.VarzOptions{}, &varz); err != nil {
		return err
	}
	if err := varz.CheckSync(); err != nil {
		return err
	}
	if b.system.MaxPayload() < log.MaxPayload {
		return fmt.Errorf("the server %s needs a max_payload of %d", varz.Name, log.MaxPayload)
	}
	return nil
}

// refusing returns why a stream takes no writes.
func (b *bus) refusing() error {
	if b.embedded != nil {
		return b.embedded.Refusing()
	}
	if failure := b.writeFailure.Load(); failure != nil {
		return errors.New(*failure + "; restart that server")
	}
	return nil
}

// checkWrites notes when an external server has a stream that refuses writes, which it does until it is restarted.
func (b *bus) checkWrites(ctx context.Context) {
	var health server.HealthStatus
	if b.inspect(ctx, "HEALTHZ", server.HealthzOptions{Details: true}, &health) != nil {
		return // A bus that is out of reach shows as that.
	}
	var failure *string
	for _, problem := range health.Errors {
		if strings.Contains(problem.Error, "write error") {
			failure = new("on the server " + b.system.ConnectedServerName() + ", " + problem.Error)
		}
	}
	b.writeFailure.Store(failure)
}
