package log

import (
	"log/slog"

	"github.com/nats-io/nats-server/v2/server"
)

// MaxPayload is the largest message of an embedded server, and so the least that a hub's bus must take.
const MaxPayload = embeddedMaxPayload

// MaxRecord is the largest record that such a server takes.
const MaxRecord = MaxPayload - headerRoom

// Server is an embedded server for a hub's mirrors, as durable as a site's own.
type Server struct{ *embedded }

// StartServer adds JetStream in dir to options, and starts a server. A port of -1 is replaced by the one that was chosen.
// After a failed write it restarts by itself, once room returns nil.
func StartServer(options *server.Options, dir string, room func() error, logger *slog.Logger) (Server, error) {
	options.NoSigs, options.JetStream, options.SyncAlways, options.StoreDir = true, true, true, dir
	options.JetStreamMaxStore, options.MaxPayload = embeddedMaxStore, embeddedMaxPayload
	s := Server{&embedded{options: options, room: room, logger: logger}}
	err := s.start()
	var bound *server.Varz
	if err == nil {
		bound, err = s.current().Varz(nil)
	}
	if err != nil {
		s.close()
		return s, err
	}
	options.Port, options.LeafNode.Port = bound.Port, bound.LeafNode.Port
	go s.keepWritable()
	return s, nil
}

// Refusing returns why a stream takes no writes, or took none a moment ago.
func (s Server) Refusing() error { return s.refusing() }

// Close stops the server.
func (s Server) Close() { s.close() }

// Current returns the server that is running now.
func (s Server) Current() *server.Server { return s.current() }
