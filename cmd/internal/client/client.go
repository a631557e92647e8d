// Package client asks the HTTP API of an engine or a hub. It defines the answers that no other package does.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/transport"
)

// Client asks one engine, or one handler in this process.
type Client struct {
	// Now replaces the server's clock, unless it is zero.
	Now time.Time
	// Site is the one that a hub is asked about. Empty is all of them.
	Site string
	// NotReady, if set, is told when an answer may be stale.
	NotReady func(reason string)
	// Yielded, if set, is told when the engine was asked to operate and only observes.
	Yielded func()

	base *url.URL
	http *http.Client
}

// New returns a client of the engine at a URL. The scheme defaults to http.
func New(server string, timeout time.Duration) (*Client, error) {
	full := server
	if !strings.Contains(server, "://") {
		full = "http://" + server
	}
	base, err := url.Parse(full)
	if err != nil || base.Host == "" || !slices.Contains([]string{"http", "https"}, base.Scheme) {
		return nil, fmt.Errorf("%q is not the URL of an engine, such as http://127.0.0.1:7070", server)
	}
	return &Client{base: base, http: &http.Client{Timeout: timeout}}, nil
}

// InProcess returns a client that calls a handler, with no socket between.
func InProcess(handler http.Handler) *Client {
	return &Client{base: &url.URL{Scheme: "http", Host: "localhost", Path: "/"}, http: &http.Client{Transport: direct{handler}}}
}

type direct struct{ handler http.Handler }

func (d direct) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	d.handler.ServeHTTP(recorder, r)
	return recorder.Result(), nil
}

// call sends a request, and decodes the answer.
func call[T any](ctx context.Context, c *Client, path string, values url.Values, body []byte) (answer T, err error) {
	response, err := c.send(ctx, path, values, body)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return answer, c.foreign(err)
	}
	return answer, nil
}

// send gets a route, or posts to it if there is a body. It returns only a response that is a success.
func (c *Client) send(ctx context.Context, path string, values url.Values, body []byte) (*http.Response, error) {
	target, method := c.base.JoinPath("api/v1", path), http.MethodGet
	query := url.Values{}
	set(query, "site", c.Site)
	maps.Copy(query, values)
	target.RawQuery = query.Encode()
	if body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if worded, ok := errors.AsType[proxyError](err); ok {
			return nil, worded
		}
		return nil, fmt.Errorf("%w at %s (%w): start one with `opslog run`, or name one with --server",
			ErrUnreachable, c.base.Redacted(), errors.Unwrap(err))
	}
	if reason, _ := url.QueryUnescape(response.Header.Get(HeaderNotReady)); reason != "" && c.NotReady != nil {
		c.NotReady(reason)
	}
	if response.Header.Get(HeaderYielded) != "" && c.Yielded != nil {
		c.Yielded()
	}
	if response.StatusCode == http.StatusOK {
		return response, nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes)) // Without it, the status is told.
	if failure := (&Error{}); json.Unmarshal(text, failure) == nil && failure.Message != "" {
		return nil, failure
	}
	if bytes.Contains(text, []byte("HTTP request to an HTTPS server")) {
		return nil, fmt.Errorf("%s serves HTTPS, and was asked in plain HTTP: give --server https://%[1]s, with --server-ca and "+
			"OPSLOG_TOKEN; an engine that Helm installed needs none of these, only your kubeconfig", c.base.Host)
	}
	return nil, c.foreign(errors.New(response.Status))
}

func (c *Client) foreign(cause error) error {
	return fmt.Errorf("%s does not answer as an opslog engine does: %w", c.base.Redacted(), cause)
}

// HeaderNotReady carries, query-escaped, the reason why an answer may be stale.
// An engine that has lost its cluster can still say what it last knew.
const HeaderNotReady = "Opslog-Not-Ready"

// HeaderYielded marks the answers of an engine that was asked to operate, and only observes.
const HeaderYielded = "Opslog-Yielded"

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
			if _, worded := errors.AsType[proxyError](err); !worded {
				err = fmt.Errorf("%w at %s (%w)", ErrUnreachable, c.base.Redacted(), err)
			}
			WriteError(w, http.StatusBadGateway, err.Error())
		},
	}
}

// ErrUnreachable means that no engine answered.
var ErrUnreachable = errors.New("no engine answers")

// Error is the body of every answer that is not a success.
type Error struct {
	Status  int    `json:"status"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

// WriteError answers a request with an Error.
func WriteError(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(Error{Status: status, Message: message}) // It fails only once the client has left.
}

// IsNotFound reports whether the engine knows nothing of that name.
func IsNotFound(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Status == http.StatusNotFound
}

// IsUnavailable reports whether the engine is down, or cannot answer yet.
func IsUnavailable(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return errors.Is(err, ErrUnreachable) || (ok && failure.Status == http.StatusServiceUnavailable)
}

// IsForbidden reports whether the user may not see what was asked for.
func IsForbidden(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Status == http.StatusForbidden
}
