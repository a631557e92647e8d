package hub

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/log"
	"github.com/opslog/opslog/events/log/embedded"
	"github.com/opslog/opslog/store/pebble"
)

const busDir = "bus"

// bus is the hub's NATS: a server in this process, or a cluster that trusts the hub as its operator.
type bus struct {
	id  *identity
	url string
	// embedded and resolver are nil for an external cluster.
	embedded *embedded.Server
	resolver *server.MemAccResolver
	system   *nats.Conn
	// announced holds the revocations with which each account was last given to the bus.
	announced  map[string][]string
	reconnects uint64
	// writeFailure is what an external server last said of a stream that takes no writes.
	writeFailure atomic.Pointer[string]
}

func openBus(o Options, id *identity, known members) (b *bus, err error) {
	b = &bus{id: id, url: o.Bus, announced: map[string][]string{}}
	if o.Bus == "" {
		if err := b.embed(o, known); err != nil {
			return nil, fmt.Errorf("start the embedded server: %w", err)
		}
	}
	if b.system, err = b.connect(systemAccount); err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

func (b *bus) close() {
	if b.system != nil {
		b.system.Close()
	}
	if b.embedded != nil {
		b.embedded.Close()
	}
}

func (b *bus) embed(o Options, known members) error {
	operatorToken, err := b.id.operatorToken()
	if err != nil {
		return err
	}
	operator, err := jwt.DecodeOperatorClaims(operatorToken)
	if err != nil {
		return err
	}
	// The server knows every revocation before it takes a connection.
	b.resolver = &server.MemAccResolver{}
	accounts := known.revocations()
	accounts[systemAccount] = nil
	for name, revoked := range accounts {
		if _, err := b.issue(name, revoked); err != nil {
			return err
		}
	}
	certificate, err := b.id.certificate(o.Hosts)
	if err != nil {
		return err
	}
	secure := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{certificate}}
	timeout := link.Timeout.Seconds()
	options := &server.Options{
		ServerName: "opslog_hub", TrustedOperators: []*jwt.OperatorClaims{operator}, SystemAccount: operator.SystemAccount,
		AccountResolver: b.resolver, DontListen: o.EventsListen == "", AuthTimeout: timeout,
		// A site must keep to the address that it was given, which may be a proxy's.
		LeafNode: server.LeafNodeOpts{TLSConfig: secure, TLSTimeout: timeout, AuthTimeout: timeout, NoAdvertise: true},
	}
	if options.LeafNode.Host, options.LeafNode.Port, err = hostAndPort(o.LeafListen); err != nil {
		return fmt.Errorf("--leaf-listen: %w", err)
	}
	if o.EventsListen != "" {
		options.TLSConfig, options.TLSTimeout = secure, timeout
		if options.Host, options.Port, err = hostAndPort(o.EventsListen); err != nil {
			return fmt.Errorf("--events-listen: %w", err)
		}
	}
	room := func() error { return pebble.CheckRoom(string(o.Folder)) }
	b.embedded, err = embedded.Start(options, embedded.Config{Dir: o.Folder.path(busDir), Room: room, Logger: o.Logger})
	if err != nil {
		return err
	}
	o.Logger.Info("taking sites", "address", net.JoinHostPort(options.LeafNode.Host, strconv.Itoa(options.LeafNode.Port)))
	if o.EventsListen != "" {
		o.Logger.Info("taking subscribers", "address", net.JoinHostPort(options.Host, strconv.Itoa(options.Port)))
	}
	return nil
}

func hostAndPort(address string) (string, int, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	switch {
	case err != nil:
		return "", 0, err
	case address == "":
		return "", 0, errors.New("it takes HOST:PORT")
	case resolved.Port == 0:
		resolved.Port = server.RANDOM_PORT
	}
	if resolved.IP == nil {
		return server.DEFAULT_HOST, resolved.Port, nil
	}
	return resolved.IP.String(), resolved.Port, nil
}

func (b *bus) issue(account string, revoked []string) (string, error) {
	token, err := b.id.accountToken(account, revoked)
	if err == nil && b.resolver != nil {
		err = b.resolver.Store(b.id.account(account).public, token)
	}
	return token, err
}

// announce tells the bus of an account, if that is news. The bus drops the connections of revoked users.
func (b *bus) announce(ctx context.Context, account string, revoked []string) error {
	revoked = slices.Sorted(slices.Values(revoked))
	if last, known := b.announced[account]; known && slices.Equal(last, revoked) {
		return nil
	}
	token, err := b.issue(account, revoked)
	if err != nil {
		return err
	}
	var result server.ServerAPIClaimUpdateResponse
	err = b.request(ctx, "$SYS.REQ.ACCOUNT."+b.id.account(account).public+".CLAIMS.UPDATE", []byte(token), &result)
	if err == nil && result.Error != nil {
		err = errors.New(result.Error.Description)
	}
	if err != nil {
		return fmt.Errorf("tell the bus of account %s: %w", account, err)
	}
	b.announced[account] = revoked
	return nil
}

// request asks the system account, and decodes the answer.
func (b *bus) request(ctx context.Context, subject string, body []byte, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, link.Timeout)
	defer cancel()
	reply, err := b.system.RequestWithContext(ctx, subject, body)
	if err != nil {
		return err
	}
	return json.Unmarshal(reply.Data, answer)
}

// forgetIfReconnected reports whether the connection was lost since the last call, and then has every account announced again.
func (b *bus) forgetIfReconnected() bool {
	before := b.reconnects
	if b.reconnects = b.system.Stats().Reconnects; b.reconnects != before {
		clear(b.announced)
	}
	return b.reconnects != before
}

// connect returns a connection that keeps trying, even if the bus is down to begin with.
func (b *bus) connect(account string, more ...nats.Option) (*nats.Conn, error) {
	u, err := b.id.newUser(account, "hub", jwt.Permissions{})
	if err != nil {
		return nil, err
	}
	options := append(more, nats.Name("opslog-hub"), nats.UserJWTAndSeed(u.token, string(u.seed)), nats.Timeout(link.Timeout),
		nats.PingInterval(5*time.Second), nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(250*time.Millisecond), nats.ReconnectBufSize(-1),
		// Whatever matters of these shows as a failed request.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	if b.embedded != nil {
		return nats.Connect("", append(options, nats.InProcessServer(b.embedded))...)
	}
	authority := x509.NewCertPool()
	authority.AddCert(b.id.authority)
	secure := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: authority, ServerName: link.ServerName}
	conn, err := nats.Connect(b.url, append(options, nats.Secure(secure))...)
	if err != nil {
		return nil, fmt.Errorf("--bus: %w", err)
	}
	return conn, nil
}

func (b *bus) jetStream(account string, options ...nats.Option) (jetstream.JetStream, error) {
	conn, err := b.connect(account, options...)
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn, jetstream.WithDefaultTimeout(link.Timeout))
}

func (b *bus) healthy() error {
	if b.system.IsConnected() {
		return nil
	}
	return errors.Join(errors.New("the hub's bus is unreachable, or does not trust this hub"), b.system.LastError())
}

// ensureStream returns a stream, and makes it if there is none.
func ensureStream(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) (jetstream.Stream, error) {
	stream, err := js.Stream(ctx, config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return log.CreateStream(ctx, js, config)
	}
	return stream, err
}
