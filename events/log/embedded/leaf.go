package embedded

import (
	"crypto/tls"
	"net/url"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/opslog/opslog/events/link"
)

// Leaf is how a server dials a hub. The zero Leaf dials none.
type Leaf = server.LeafNodeOpts

// NewLeaf returns how a site with these credentials dials the hub.
func NewLeaf(c *link.Credentials, hub []*url.URL) Leaf {
	return Leaf{
		ReconnectInterval: time.Second,
		// A link that has died without a word is dialled again after three of these.
		PingInterval: 5 * time.Second,
		Remotes: []*server.RemoteLeafOpts{{
			URLs:        hub,
			TLS:         true,
			TLSTimeout:  link.Timeout.Seconds(),
			TLSConfig:   &tls.Config{MinVersion: tls.VersionTLS13, RootCAs: c.Authority, ServerName: link.ServerName},
			DenyImports: slices.Clone(link.Private),
			SignatureCB: func(nonce []byte) (string, []byte, error) {
				signature, err := c.Key.Sign(nonce)
				return c.Token, signature, err
			},
			DialTimeout:             link.Timeout,
			FirstInfoTimeout:        link.Timeout,
			IgnoreDiscoveredServers: true,
		}},
	}
}
