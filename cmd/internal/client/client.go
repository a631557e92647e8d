// Package client asks the HTTP API of an engine or a hub. It defines the answers that no other package does.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/opslog/opslog/cmd/internal/kube/kubeconfig"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/dryrun"
	"github.com/opslog/opslog/executor/explain"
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
		return nil, fmt.Errorf("%w at %s (%w): start one with `opslog run`, or name one with --server", ErrUnreachable, c.base.Redacted(), errors.Unwrap(err))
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
	if failure := (&Error{}); json.NewDecoder(response.Body).Decode(failure) == nil && failure.Message != "" {
		return nil, failure
	}
	return nil, c.foreign(errors.New(response.Status))
}

func (c *Client) foreign(cause error) error {
	return fmt.Errorf("%s does not answer as an opslog engine does: %w", c.base.Redacted(), cause)
}

// Status says which log an engine serves, and how far.
type Status struct {
	// Head is the last record in the views.
	Head    uint64      `json:"head"`
	Site    string      `json:"site"`
	Mode    record.Mode `json:"mode"`
	Version string      `json:"version"`
	Log     string      `json:"log"`
	Planner int         `json:"planner"`
	Ready   bool        `json:"ready"`
	Role    string      `json:"role,omitempty"`
	// Yielded says why Mode is observe, though the engine was asked to operate.
	Yielded string `json:"yielded,omitempty"`
	// Kubernetes is absent at a hub and for a file.
	Kubernetes kubeconfig.Identity `json:"kubernetes,omitzero"`
}

// The roles of an engine. A standby serves reads and writes nothing.
const (
	RoleActive  = "active"
	RoleStandby = "standby"
)

// Status says which log the engine serves.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return call[Status](ctx, c, "status", nil, nil)
}

// HeaderNotReady carries, query-escaped, the reason why an answer may be stale.
// An engine that has lost its cluster can still say what it last knew.
const HeaderNotReady = "Opslog-Not-Ready"

// HeaderYielded marks the answers of an engine that was asked to operate, and only observes.
const HeaderYielded = "Opslog-Yielded"

// PlanOp plans what is left of an unfinished op.
func (c *Client) PlanOp(ctx context.Context, subject explain.Subject) (dryrun.Plan, error) {
	return call[dryrun.Plan](ctx, c, "plan", c.about(subject), nil)
}

// PlanRequest plans an OpsRequest that has not been submitted.
func (c *Client) PlanRequest(ctx context.Context, namespace string, manifest map[string]any) (dryrun.Plan, error) {
	body, err := json.Marshal(manifest)
	if err != nil {
		return dryrun.Plan{}, err
	}
	return call[dryrun.Plan](ctx, c, "plan", c.about(explain.Subject{Namespace: namespace}), body)
}

// Undo returns the op that would reverse another. It submits nothing.
func (c *Client) Undo(ctx context.Context, subject explain.Subject, force bool, annotations map[string]string) (dryrun.Undo, error) {
	values := c.about(subject)
	set(values, "force", force)
	for key, value := range annotations {
		values.Add("annotation", key+"="+value)
	}
	return call[dryrun.Undo](ctx, c, "undo", values, nil)
}
