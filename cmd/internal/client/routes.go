package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/opslog/opslog/cmd/internal/kube/kubeconfig"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/dryrun"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/postmortem"
)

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
	// StaleSince is when the engine was cut off from Kubernetes or from its log. It is absent while it is not.
	StaleSince time.Time `json:"staleSince,omitzero"`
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

// Why says why the subject's ops have not finished.
func (c *Client) Why(ctx context.Context, subject explain.Subject) (explain.Answer, error) {
	return call[explain.Answer](ctx, c, "why", c.about(subject), nil)
}

// Logs returns the tails that are kept for the subject's Cluster, and that the user may see.
func (c *Client) Logs(ctx context.Context, subject explain.Subject) (explain.Logs, error) {
	return call[explain.Logs](ctx, c, "logs", c.about(subject), nil)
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

// Report returns a post-mortem. Either time may be zero.
func (c *Client) Report(ctx context.Context, subject explain.Subject, since, until time.Time, logs bool) (postmortem.Report, error) {
	values := c.about(subject)
	setPoint(values, "since", explain.Point{Time: since})
	setPoint(values, "until", explain.Point{Time: until})
	set(values, "logs", logs)
	return call[postmortem.Report](ctx, c, "report", values, nil)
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

// Sites lists a hub's sites.
func (c *Client) Sites(ctx context.Context) (explain.Sites, error) {
	return call[explain.Sites](ctx, c, "sites", nil, nil)
}

// At returns a client that asks a hub about one site, or about all.
func (c *Client) At(site string) audit.Server {
	other := *c
	other.Site = site
	return &other
}

// Sent names a command that a hub has queued.
type Sent struct {
	Command string `json:"command"`
	Parcel  string `json:"parcel"`
}

// Objects are the latest versions that a log has.
type Objects struct {
	Items []*record.Object `json:"items"`
}

// Send has a hub queue a signed command for the client's site.
func (c *Client) Send(ctx context.Context, signed []byte) (Sent, error) {
	return call[Sent](ctx, c, "commands", nil, signed)
}

// Delivery says what the site has recorded of a command.
func (c *Client) Delivery(ctx context.Context, sent Sent) (record.Delivery, error) {
	return call[record.Delivery](ctx, c, "delivery", url.Values{"command": {sent.Command}, "parcel": {sent.Parcel}}, nil)
}

// Objects returns one object, or without a name all of a kind.
func (c *Client) Objects(ctx context.Context, ref record.Ref) (Objects, error) {
	return call[Objects](ctx, c, "objects", url.Values{"kind": {string(ref.Kind)}, "namespace": {ref.Namespace}, "name": {ref.Name}}, nil)
}
