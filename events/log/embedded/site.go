package embedded

import (
	"crypto/tls"
	"net/url"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/opslog/opslog/events/link"
)

// StartSite starts the server of a site's log, which listens on no port.
func StartSite(site string, leaf Leaf, config Config) (*Server, error) {
	return Start(&server.Options{ServerName: "opslog-" + site, DontListen: true, LeafNode: leaf}, config)
}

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

// In a stream's folder, MetaFile describes the stream and MetaSumFile holds that file's checksum.
const (
	MetaFile    = server.JetStreamMetaFile
	MetaSumFile = server.JetStreamMetaFileSum
)

// StreamDir returns where a site's server in dir keeps a stream.
func StreamDir(dir, stream string) string {
	return filepath.Join(dir, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams", stream)
}

// CompressionInfoSize returns how many of a block's first bytes say that it is compressed, or 0.
func CompressionInfoSize(block []byte) int {
	size, _ := new(server.CompressionInfo).UnmarshalMetadata(block) // It gives 0 with an error.
	return size
}
