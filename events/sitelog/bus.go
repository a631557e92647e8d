package sitelog

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	embeddedMaxPayload = 8 << 20
	openTimeout        = 30 * time.Second
	requestTimeout     = 10 * time.Second
)

// bus is a connection to NATS, and the server too if that is embedded.
type bus struct {
	conn   *nats.Conn
	server *server.Server
	// where names the bus in messages. It holds no credentials.
	where string
	// folder is nil for an external server.
	folder    *folder
	closeOnce sync.Once
}

func (b *bus) close() {
	b.closeOnce.Do(func() {
		if b.conn != nil {
			b.conn.Close()
		}
		if b.server != nil {
			b.server.Shutdown()
			b.server.WaitForShutdown()
		}
		if b.folder != nil {
			_ = b.folder.mark.Close() // A mark that lags is still true.
		}
	})
}

// acknowledged returns a sequence that the log is known to have reached.
func (b *bus) acknowledged() uint64 {
	if b.folder == nil {
		return 0
	}
	return b.folder.acknowledged
}

func embed(dir, site string, logger *slog.Logger) (*bus, error) {
	if dir == "" {
		return nil, errors.New("it needs a folder or the URL of a NATS server")
	}
	b := &bus{where: dir}
	var err error
	if b.folder, err = openFolder(dir, site); err != nil {
		return nil, err
	}
	b.server, err = server.NewServer(&server.Options{
		ServerName: "opslog-" + site,
		DontListen: true,
		NoSigs:     true,
		JetStream:  true,
		StoreDir:   dir,
		SyncAlways: true,
		MaxPayload: embeddedMaxPayload,
	})
	if err != nil {
		b.close()
		return nil, err
	}
	messages := &serverLogger{logger: logger.With("component", "nats"), fatal: make(chan error, 1)}
	b.server.SetLogger(messages, false, false)
	// With nothing to listen on, Start returns once the streams are recovered.
	b.server.Start()
	select {
	case err = <-messages.fatal:
	default:
		b.conn, err = nats.Connect("", nats.InProcessServer(b.server), nats.Timeout(openTimeout),
			nats.MaxReconnects(-1), nats.ReconnectBufSize(-1), logErrors(logger))
	}
	if err != nil {
		b.close()
		return nil, fmt.Errorf("start the embedded server in %s: %w", dir, err)
	}
	return b, nil
}

func dial(urls, site string, logger *slog.Logger) (*bus, error) {
	where, err := hosts(urls)
	if err != nil {
		return nil, err
	}
	conn, err := nats.Connect(urls,
		nats.Name("opslog-"+site),
		nats.Timeout(requestTimeout),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(500*time.Millisecond),
		nats.PingInterval(10*time.Second),
		// A commit must fail while the link is down, not wait in a buffer.
		nats.ReconnectBufSize(-1),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				logger.Warn("lost the bus", "bus", where, "error", err)
			}
		}),
		nats.ReconnectHandler(func(*nats.Conn) { logger.Info("reached the bus again", "bus", where) }),
		logErrors(logger),
	)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", where, err)
	}
	return &bus{conn: conn, where: where}, nil
}

// hosts returns the hosts of a comma-separated list of URLs. It refuses a URL
// that does not parse, because the client's own error would quote it.
func hosts(urls string) (string, error) {
	var found []string
	for raw := range strings.SplitSeq(urls, ",") {
		if raw = strings.TrimSpace(raw); !strings.Contains(raw, "://") {
			raw = "nats://" + raw
		}
		u, err := url.Parse(raw)
		if err != nil || u.Hostname() == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			return "", errors.New("the bus URL is not of the form nats://[USER:PASSWORD@]HOST[:PORT]; percent-encode any punctuation in the password")
		}
		found = append(found, u.Host)
	}
	return strings.Join(found, ","), nil
}

func logErrors(logger *slog.Logger) nats.Option {
	return nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
		logger.Warn("the bus reported an error", "error", err)
	})
}

// serverLogger passes on the embedded server's messages, and keeps a fatal one
// from ending the process.
type serverLogger struct {
	logger *slog.Logger
	fatal  chan error
}

func (s *serverLogger) Noticef(format string, v ...any) { s.logger.Debug(fmt.Sprintf(format, v...)) }
func (s *serverLogger) Warnf(format string, v ...any)   { s.logger.Warn(fmt.Sprintf(format, v...)) }
func (s *serverLogger) Errorf(format string, v ...any)  { s.logger.Error(fmt.Sprintf(format, v...)) }
func (s *serverLogger) Debugf(string, ...any)           {}
func (s *serverLogger) Tracef(string, ...any)           {}

func (s *serverLogger) Fatalf(format string, v ...any) {
	s.Errorf(format, v...)
	select {
	case s.fatal <- fmt.Errorf(format, v...):
	default:
	}
}
