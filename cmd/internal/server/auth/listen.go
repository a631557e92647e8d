// Package auth decides who may reach an HTTP server. On loopback that is
// the user who runs it. Elsewhere it takes TLS, and a Kubernetes token or a login through the API server.
package auth

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/cmd/internal/server/stall"
)

// Options says how a server is protected.
type Options struct {
	CertFile, KeyFile string
	// RequireLogin asks on loopback for what any other address always asks.
	RequireLogin bool
	// Audience, if set, is the only one whose tokens are accepted.
	Audience string
	// LoginService, if set, is the NAMESPACE/SERVICE by which users come through the API server.
	LoginService  string
	LoginLifetime time.Duration
}

// AddFlags binds the options to flags.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.CertFile, "tls-cert", "", "PEM certificate for --listen; needed on any address but loopback")
	flags.StringVar(&o.KeyFile, "tls-key", "", "PEM key of --tls-cert")
	flags.BoolVar(&o.RequireLogin, "require-login", false, "ask for a Kubernetes token on loopback too, as behind a proxy")
	flags.StringVar(&o.Audience, "token-audience", "", "accept only tokens made for this audience (default: the API server's)")
	flags.StringVar(&o.LoginService, "login-service", "",
		"NAMESPACE/SERVICE by which users log in through their kubeconfig; it needs the chart's admission policy (default none)")
	flags.DurationVar(&o.LoginLifetime, "login-lifetime", defaultLoginLifetime, "how long such a login lasts before a command renews it")
}

// AsksLogin reports whether a server on ip asks for a token.
func (o Options) AsksLogin(ip net.IP) bool { return o.RequireLogin || !ip.IsLoopback() }

// login is AsksLogin, or says why the server may not start.
func (o Options) login(ip net.IP, kube *rest.Config) (bool, error) {
	login := o.AsksLogin(ip)
	switch {
	case login && kube == nil:
		return false, errors.New("with no Kubernetes to check a login, only loopback is served")
	case (o.CertFile == "") != (o.KeyFile == ""):
		return false, errors.New("--tls-cert and --tls-key go together")
	case o.RequireLogin && o.CertFile == "":
		return false, errors.New("--require-login needs --tls-cert and --tls-key, since tokens must not travel in the clear")
	case login && o.CertFile == "":
		return false, errors.New("an address other than loopback needs --tls-cert and --tls-key, and its users a Kubernetes token")
	case !login && o.Audience != "":
		return false, errors.New("--token-audience has no effect on loopback without --require-login")
	case !login && o.LoginService != "":
		return false, errors.New("--login-service has no effect on loopback without --require-login")
	}
	return login, nil
}

// A Listener is a port, and the rule for who may use it. Serve it with its Server.
type Listener struct {
	net.Listener
	URL string
	// reviewer is nil where there is no login.
	reviewer *reviewer
}

// Listen opens an address. Without kube, nobody can judge a token, so it must be loopback.
func Listen(address string, options Options, kube *rest.Config) (*Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	login, err := options.login(resolved.IP, kube)
	if err != nil {
		return nil, err
	}
	l := &Listener{}
	if login {
		if l.reviewer, err = newReviewer(kube, options); err != nil {
			return nil, err
		}
	}
	secure, err := options.TLSConfig()
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	port, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, err
	}
	l.Listener = stallListener{port, stallTimeout}
	l.URL = "http://" + l.Addr().String()
	if secure != nil {
		l.Listener, l.URL = tls.NewListener(l.Listener, secure), "https://"+l.Addr().String()
	}
	return l, nil
}

// TLSConfig reads the files at each handshake, so that a renewed certificate needs no restart. It is nil without a CertFile.
func (o Options) TLSConfig() (*tls.Config, error) {
	if o.CertFile == "" {
		return nil, nil
	}
	var latest atomic.Pointer[tls.Certificate]
	load := func() error {
		pair, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile)
		if err == nil {
			latest.Store(&pair)
		}
		return err
	}
	if err := load(); err != nil {
		return nil, err
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		_ = load() // Halfway through a renewal, the last good pair serves.
		return latest.Load(), nil
	}}, nil
}

// Login reports whether requests need a token.
func (l *Listener) Login() bool { return l.reviewer != nil }

// stallTimeout is how long a client may take to send a request, or to accept one chunk of an answer.
// An answer as a whole has no deadline, since a log can be of any length.
const stallTimeout = 30 * time.Second

// peerKey holds a function that checks who is at the other end of the connection, once.
type peerKey struct{}

// Server returns the server to run on l. Only those whom l admits reach handler.
func (l *Listener) Server(handler http.Handler) *http.Server {
	return &http.Server{
		Handler:           l.guard(handler),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       stallTimeout,
		IdleTimeout:       2 * time.Minute,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, peerKey{}, sync.OnceValue(func() error { return checkPeer(conn) }))
		},
	}
}

// Serve runs l's Server until ctx ends, which is no error.
func (l *Listener) Serve(ctx context.Context, handler http.Handler) error {
	server := l.Server(handler)
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return errors.Join(err, server.Close())
	}
	return nil
}

// A stallListener's connections are reset when their client stops reading.
type stallListener struct {
	*net.TCPListener
	timeout time.Duration
}

func (l stallListener) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	return &stallConn{Conn: conn, timeout: l.timeout, reset: func() {
		_ = conn.SetLinger(0) // It fails only if the connection is closed already.
		_ = conn.Close()
	}}, nil
}

// stallConn uses a timer, and leaves the connection's deadlines to the handlers.
type stallConn struct {
	net.Conn
	timeout time.Duration
	reset   func()
}

func (c *stallConn) Write(p []byte) (int, error) { return stall.Write(c.Conn, p, c.timeout, c.reset) }
