package embedded

import (
	"path/filepath"

	"github.com/nats-io/nats-server/v2/server"
)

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
