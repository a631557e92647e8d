package link

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/opslog/opslog/events/proof"
)

const (
	// ServerName is in every certificate of a hub, so a site can reach it at any address.
	// Only that hub's own authority is trusted to issue it.
	ServerName = "hub.opslog.invalid"
	// DefaultPort is NATS's own for leaf nodes.
	DefaultPort = "7422"
)

// Credentials let one site dial one hub. Their file is a NATS credentials file,
// followed by the hub's certificate authority.
type Credentials struct {
	Site      string
	Token     string
	Key       nkeys.KeyPair
	Authority *x509.CertPool
}

// FormatCredentials returns the file for a user of a hub's bus.
func FormatCredentials(token string, seed []byte, authority *x509.Certificate) ([]byte, error) {
	user, err := jwt.FormatUserConfig(token, seed)
	return slices.Concat(user, []byte("\n"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Raw})), err
}

// ReadCredentials reads what FormatCredentials gave for a site.
func ReadCredentials(path string) (*Credentials, error) {
	text, err := proof.ReadText(path)
	if err != nil {
		return nil, err
	}
	c := &Credentials{Authority: x509.NewCertPool()}
	// The libraries' errors can quote the file, which holds a private key.
	foreign := fmt.Errorf("%s is not the whole of what opslog hub enrol wrote", path)
	if c.Token, err = jwt.ParseDecoratedJWT([]byte(text)); err != nil {
		return nil, foreign
	}
	claims, err := jwt.DecodeUserClaims(c.Token)
	if err != nil {
		return nil, foreign
	}
	if c.Key, err = jwt.ParseDecoratedUserNKey([]byte(text)); err != nil || !c.Authority.AppendCertsFromPEM([]byte(text)) {
		return nil, foreign
	}
	if !claims.AllowedConnectionTypes.Contains(jwt.ConnectionTypeLeafnode) {
		return nil, fmt.Errorf("%s is for a subscriber, not for a site", path)
	}
	c.Site = claims.Name
	return c, nil
}

// ParseHub reads a comma-separated list of the addresses at which a hub takes sites.
func ParseHub(list string) (hub []*url.URL, err error) {
	for text := range strings.SplitSeq(list, ",") {
		if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
			text = "tls://" + text
		}
		u, err := url.Parse(text)
		if err != nil || u.Hostname() == "" || u.User != nil || !slices.Contains([]string{"tls", "nats", "nats-leaf"}, u.Scheme) {
			return nil, fmt.Errorf("it takes the hub's port for sites, such as tls://hub.example.com:%s, and not its HTTP API", DefaultPort)
		}
		if u.Port() == "" {
			u.Host = net.JoinHostPort(u.Hostname(), DefaultPort)
		}
		hub = append(hub, &url.URL{Scheme: "tls", Host: u.Host})
	}
	return hub, nil
}

const leafConfig = `leafnodes {
  remotes: [{
    urls: [%s]
    credentials: %q
    tls { ca_file: %[2]q, timeout: %d }
    deny_imports: [%s]
    ignore_discovered_servers: true
  }]
}
`

// LeafConfig returns the configuration with which an external server dials the hub. It finds the credentials at path.
func LeafConfig(hub []*url.URL, path string) string {
	var urls []string
	for _, u := range hub {
		urls = append(urls, u.String())
	}
	list := func(items []string) string { return `"` + strings.Join(items, `", "`) + `"` }
	return fmt.Sprintf(leafConfig, list(urls), path, int(Timeout.Seconds()), list(Private))
}
