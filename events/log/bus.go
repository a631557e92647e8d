package log

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/opslog/opslog/events/log/embedded"
)

const (
	// MaxPayload is the largest message of an embedded server, and so the least that a hub's bus must take.
	MaxPayload = embedded.MaxPayload
	// MaxRecord is the largest record that such a server takes.
	MaxRecord = MaxPayload - headerRoom

	openTimeout    = 30 * time.Second
	requestTimeout = 10 * time.Second
	// firstAttemptTimeout is short because a cluster drops, unanswered, what was sent to a leader that has gone.
	firstAttemptTimeout = 2 * time.Second
)

// bus is a connection to NATS, and the server too if that is embedded.
type bus struct {
	conn *nats.Conn
	// where names the bus in messages. It holds no credentials.
	where string
	// embedded and folder are nil for an external server.
	embedded  *embedded.Server
	folder    *folder
	closeOnce sync.Once
}

func (b *bus) close() {
	b.closeOnce.Do(func() {
		if b.conn != nil {
			b.conn.Close()
		}
		if b.embedded != nil {
			b.embedded.Close()
		}
		if b.folder != nil && b.folder.mark != nil {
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

func embed(opts Options, room func() error, logger *slog.Logger) (_ *bus, err error) {
	if opts.Dir == "" {
		return nil, errors.New("it needs a folder or the URL of a NATS server")
	}
	b := &bus{where: opts.Dir}
	if b.folder, err = openFolder(opts.Dir, opts.Site); err != nil {
		return nil, err
	}
	config := embedded.Config{Dir: opts.Dir, Room: room, Prepare: b.folder.saveDamaged, Logger: logger}
	if b.embedded, err = embedded.StartSite(opts.Site, opts.Leaf, config); err == nil {
		b.conn, err = nats.Connect("", nats.InProcessServer(b.embedded), nats.Timeout(openTimeout),
			nats.MaxReconnects(-1), nats.ReconnectWait(100*time.Millisecond), nats.ReconnectBufSize(-1), logErrors(logger))
	}
	if err != nil {
		b.close()
		return nil, fmt.Errorf("start the embedded server in %s: %w", opts.Dir, err)
	}
	return b, nil
}

// Share lets other processes open an embedded log with Options.Shared, until stop is called.
func (l *Log) Share() (stop func(), err error) {
	if l.bus.embedded == nil {
		return func() {}, nil
	}
	return l.bus.embedded.Share()
}

func join(dir string) (*bus, error) {
	conn, err := nats.Connect("", nats.InProcessServer(embedded.Socket(dir)), nats.Timeout(requestTimeout), nats.NoReconnect())
	if err != nil {
		return nil, fmt.Errorf("reach the engine that has %s: %w", dir, err)
	}
	return &bus{conn: conn, where: dir}, nil
}

func dial(urls, site string, logger *slog.Logger) (*bus, error) {
	where, err := hosts(urls)
	if err != nil {
		return nil, err
	}
	conn, err := nats.Connect(urls,
		nats.Name("opslog-"+site),
		nats.Timeout(firstAttemptTimeout),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(500*time.Millisecond),
		nats.PingInterval(2*time.Second),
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
			return "", errors.New("the bus URL is not of the form nats://[USER:PASSWORD@]HOST[:PORT]; " +
				"percent-encode any punctuation in the password")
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
