package hub

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"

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
