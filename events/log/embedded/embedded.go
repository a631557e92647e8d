// Package embedded runs a NATS server in this process, with JetStream set to sync every write.
// It is a site's only import of nats-server. It is not a supported API.
package embedded

import (
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	// MaxPayload is the largest message that a Server takes.
	MaxPayload = 8 << 20
	// maxStore is out of reach. The server's own limit is a share of what was free when it started.
	maxStore = 1 << 55
)

// Config is what any Server needs.
type Config struct {
	// Dir holds the streams.
	Dir string
	// Room says whether a write could succeed. A server that has failed to write restarts once it returns nil.
	Room func() error
	// Prepare, if set, runs before each start.
	Prepare func() error
	Logger  *slog.Logger
}

// Server is a NATS server in this process. It can be replaced under its clients, which reconnect.
type Server struct {
	config  Config
	options *server.Options
	// failure is the last write that the server has failed at.
	failure atomic.Pointer[writeFailure]

	mu     sync.Mutex
	server *server.Server
	closed bool
}

// Start adds JetStream to options, and starts a server. A port of -1 is replaced by the one that was chosen.
func Start(options *server.Options, config Config) (*Server, error) {
	options.NoSigs, options.JetStream, options.SyncAlways, options.StoreDir = true, true, true, config.Dir
	options.JetStreamMaxStore, options.MaxPayload = maxStore, MaxPayload
	e := &Server{config: config, options: options}
	err := e.start()
	if err == nil && (options.Port == server.RANDOM_PORT || options.LeafNode.Port == server.RANDOM_PORT) {
		err = e.keepPorts()
	}
	if err != nil {
		e.Close()
		return nil, err
	}
	go e.keepWritable()
	return e, nil
}

// keepPorts makes a restart listen where the first start did.
func (e *Server) keepPorts() error {
	bound, err := e.server.Varz(nil)
	if err == nil {
		e.options.Port, e.options.LeafNode.Port = bound.Port, bound.LeafNode.Port
	}
	return err
}

func (e *Server) start() error {
	if e.config.Prepare != nil {
		if err := e.config.Prepare(); err != nil {
			return err
		}
	}
	s, err := server.NewServer(e.options.Clone())
	if err != nil {
		return err
	}
	messages := &serverLogger{logger: e.config.Logger.With("component", "nats"), fatal: make(chan error, 1), failure: &e.failure}
	s.SetLogger(messages, false, false)
	// With nothing to listen on, Start returns once the streams are recovered.
	s.Start()
	e.server = s
	select {
	case err = <-messages.fatal:
	default:
	}
	return err
}

func (e *Server) stop() {
	if e.server != nil {
		e.server.Shutdown()
		e.server.WaitForShutdown()
	}
}

// Close stops the server for good.
func (e *Server) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	e.stop()
}

// Current returns the server that is running now.
func (e *Server) Current() *server.Server {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.server
}

// InProcessConn connects a client.
func (e *Server) InProcessConn() (net.Conn, error) { return e.Current().InProcessConn() }

// serverLogger passes on the embedded server's messages, and keeps a fatal one
// from ending the process.
type serverLogger struct {
	logger  *slog.Logger
	fatal   chan error
	failure *atomic.Pointer[writeFailure]
}

func (s *serverLogger) Noticef(format string, v ...any) { s.logger.Debug(fmt.Sprintf(format, v...)) }

func (s *serverLogger) Warnf(format string, v ...any) { s.logger.Warn(fmt.Sprintf(format, v...)) }

func (s *serverLogger) Debugf(string, ...any) {}

func (s *serverLogger) Tracef(string, ...any) {}

func (s *serverLogger) Errorf(format string, v ...any) {
	message := fmt.Sprintf(format, v...)
	s.logger.Error(message)
	// The server answers no request with this, and its health check waits for the very disk that failed.
	if strings.Contains(strings.ToLower(message), "critical write error") {
		s.failure.Store(&writeFailure{message: message})
	}
}

func (s *serverLogger) Fatalf(format string, v ...any) {
	s.Errorf(format, v...)
	select {
	case s.fatal <- fmt.Errorf(format, v...):
	default:
	}
}
