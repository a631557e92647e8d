package client

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"time"

	"k8s.io/client-go/transport"
)

// Login makes the client send a bearer token, and trust the certificates in a file. Either may be empty.
func (c *Client) Login(token, caFile string) (err error) {
	// An engine without TLS asks for no token, and must not be sent one in the clear.
	if c.base.Scheme != "https" {
		return nil
	}
	c.http.Transport, err = transport.New(&transport.Config{BearerToken: token, TLS: transport.TLSConfig{CAFile: caFile}})
	// The transport would add the token to a redirected request too, whatever its host.
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return err
}

// Relay returns a handler that passes requests on to the client's engine.
func (c *Client) Relay() http.Handler {
	return &httputil.ReverseProxy{
		Transport: c.http.Transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(c.base)
			r.Out.Host = c.base.Host
			if values := r.Out.URL.Query(); !c.Now.IsZero() && !values.Has("now") {
				values.Set("now", c.Now.Format(time.RFC3339Nano))
				r.Out.URL.RawQuery = values.Encode()
			}
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			WriteError(w, http.StatusBadGateway, fmt.Sprintf("%s at %s (%s)", ErrUnreachable, c.base.Redacted(), err))
		},
	}
}
