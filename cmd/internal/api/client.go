package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/opslog/opslog/executor/explain"
)

// ErrUnreachable means that no engine answered.
var ErrUnreachable = errors.New("no engine answers")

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

// NewClient returns a client of the engine at a URL. The scheme defaults to http.
func NewClient(server string, timeout time.Duration) (*Client, error) {
	spelled := server
	if !strings.Contains(server, "://") {
		spelled = "http://" + server
	}
	base, err := url.Parse(spelled)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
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

// Status says which log the engine serves.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return call[Status](ctx, c, "status", nil, nil)
}

// Why says why the subject's ops have not finished.
func (c *Client) Why(ctx context.Context, subject explain.Subject) (explain.Answer, error) {
	return call[explain.Answer](ctx, c, "why", c.about(subject), nil)
}

// Timeline returns one page of a timeline.
func (c *Client) Timeline(ctx context.Context, subject explain.Subject, window explain.Window) (explain.Timeline, error) {
	values := c.about(subject)
	setPoint(values, "since", window.Since)
	set(values, "tail", window.Tail)
	set(values, "limit", window.Limit)
	set(values, "verbose", window.Verbose)
	return call[explain.Timeline](ctx, c, "timeline", values, nil)
}

// Replay replays all of a subject's decisions, a page at a time.
func (c *Client) Replay(ctx context.Context, subject explain.Subject) (report explain.Report, err error) {
	for values := c.about(subject); ; values.Set("cursor", report.Next) {
		page, err := call[explain.Report](ctx, c, "replay", values, nil)
		if err != nil {
			return report, err
		}
		if report.Add(page); report.Next == "" {
			return report, nil
		}
	}
}

// Moment returns the subject at a point. Unless whatIf is nil, it also plans from the view patched with it.
func (c *Client) Moment(ctx context.Context, subject explain.Subject, at explain.Point, whatIf []byte) (explain.Moment, error) {
	values, path := c.about(subject), "moment"
	setPoint(values, "at", at)
	if whatIf != nil {
		path = "what-if"
	}
	return call[explain.Moment](ctx, c, path, values, whatIf)
}

func (c *Client) about(subject explain.Subject) url.Values {
	values := url.Values{}
	set(values, "namespace", subject.Namespace)
	set(values, "op", subject.Op)
	set(values, "cluster", subject.Cluster)
	setPoint(values, "now", explain.Point{Time: c.Now})
	return values
}

func set[T comparable](values url.Values, name string, value T) {
	if value != *new(T) {
		values.Set(name, fmt.Sprint(value))
	}
}

func setPoint(values url.Values, name string, p explain.Point) {
	if p.Seq != 0 {
		values.Set(name, strconv.FormatUint(p.Seq, 10))
	} else if !p.Time.IsZero() {
		values.Set(name, p.Time.Format(time.RFC3339Nano))
	}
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
	target.RawQuery = c.atSite(values).Encode()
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
		return nil, fmt.Errorf("%w at %s (%w): start one with `opslog run`, or name one with --server", ErrUnreachable, c.base.Redacted(), errors.Unwrap(err))
	}
	if reason, _ := url.QueryUnescape(response.Header.Get(headerNotReady)); reason != "" && c.NotReady != nil {
		c.NotReady(reason)
	}
	if response.Header.Get(headerYielded) != "" && c.Yielded != nil {
		c.Yielded()
	}
	if response.StatusCode == http.StatusOK {
		return response, nil
	}
	defer response.Body.Close()
	if failure := (&Error{}); json.NewDecoder(response.Body).Decode(failure) == nil && failure.Message != "" {
		return nil, failure
	}
	return nil, c.foreign(errors.New(response.Status))
}

func (c *Client) foreign(cause error) error {
	return fmt.Errorf("%s does not answer as an opslog engine does: %w", c.base.Redacted(), cause)
}

// IsNotFound reports whether the engine knows nothing of that name.
func IsNotFound(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Status == http.StatusNotFound
}
