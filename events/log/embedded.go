package log

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// embeddedMaxStore is out of reach. The server's own limit is a share of what was free when it started.
const embeddedMaxStore = 1 << 55

// embedded is a server in this process. It can be replaced under its clients, which reconnect.
type embedded struct {
	options *server.Options
	logger  *slog.Logger
	// room says whether a write could succeed, and prepare, if set, runs before each start.
	room, prepare func() error
	// failure is the last write that the server has failed at.
	failure atomic.Pointer[writeFailure]

	mu     sync.Mutex
	server *server.Server
	closed bool
}

func embed(opts Options, room func() error, logger *slog.Logger) (_ *bus, err error) {
	if opts.Dir == "" {
		return nil, errors.New("it needs a folder or the URL of a NATS server")
	}
	b := &bus{where: opts.Dir, embedded: &embedded{room: room, logger: logger, options: &server.Options{
		ServerName:        "opslog-" + opts.Site,
		DontListen:        true,
		NoSigs:            true,
		JetStream:         true,
		JetStreamMaxStore: embeddedMaxStore,
		StoreDir:          opts.Dir,
		SyncAlways:        true,
		MaxPayload:        embeddedMaxPayload,
		LeafNode:          opts.Leaf,
	}}}
	if b.folder, err = openFolder(opts.Dir, opts.Site); err != nil {
		return nil, err
	}
	b.embedded.prepare = b.folder.saveDamaged
	if err = b.embedded.start(); err == nil {
		go b.embedded.keepWritable()
		b.conn, err = nats.Connect("", nats.InProcessServer(b.embedded), nats.Timeout(openTimeout),
			nats.MaxReconnects(-1), nats.ReconnectWait(100*time.Millisecond), nats.ReconnectBufSize(-1), logErrors(logger))
	}
	if err != nil {
		b.close()
		return nil, fmt.Errorf("start the embedded server in %s: %w", opts.Dir, err)
	}
	return b, nil
}

func (e *embedded) start() error {
	if e.prepare != nil {
		if err := e.prepare(); err != nil {
			return err
		}
	}
	s, err := server.NewServer(e.options.Clone())
	if err != nil {
		return err
	}
	messages := &serverLogger{logger: e.logger.With("component", "nats"), fatal: make(chan error, 1), failure: &e.failure}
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

func (e *embedded) stop() {
	if e.server != nil {
		e.server.Shutdown()
		e.server.WaitForShutdown()
	}
}

func (e *embedded) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	e.stop()
}

func (e *embedded) current() *server.Server {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.server
}

func (e *embedded) InProcessConn() (net.Conn, error) { return e.current().InProcessConn() }

// serverLogger passes on the embedded server's messages, and keeps a fatal one
// from ending the process.
type serverLogger struct {
	logger  *slog.Logger
	fatal   chan error
	failure *atomic.Pointer[writeFailure]
}

func (s *serverLogger) Noticef(format string, v ...any) { s.logger.Debug(fmt.Sprintf(format, v...)) }
func (s *serverLogger) Warnf(format string, v ...any)   { s.logger.Warn(fmt.Sprintf(format, v...)) }
func (s *serverLogger) Debugf(string, ...any)           {}
func (s *serverLogger) Tracef(string, ...any)           {}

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
