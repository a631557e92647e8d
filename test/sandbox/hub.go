package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// HubOptions say how to run `opslog hub`.
type HubOptions struct {
	Binary string
	Data   string // default: a new folder in the sandbox's
	Args   []string
}

// A Hub is an `opslog hub` process with an embedded bus. It has no use of the sandbox's API server.
type Hub struct {
	*Engine
	Data string
	// LeafAddress is the host and port that sites dial.
	LeafAddress string

	box  *Sandbox
	opts HubOptions
}

// StartHub runs a hub on free loopback ports, and waits until it is ready.
func (s *Sandbox) StartHub(ctx context.Context, opts HubOptions) (_ *Hub, err error) {
	h := &Hub{Data: opts.Data, box: s, opts: opts}
	if h.Data == "" {
		if h.Data, err = os.MkdirTemp(s.Dir, "hub-"); err != nil {
			return nil, err
		}
	}
	return h, h.start(ctx, "127.0.0.1:0")
}

// Restart starts a hub that has ended, on the same ports.
func (h *Hub) Restart(ctx context.Context) error {
	return h.start(ctx, strings.TrimPrefix(h.URL, "http://"))
}

func (h *Hub) start(ctx context.Context, listen string) error {
	args := []string{"hub", "--data", h.Data, "--listen", listen, "--leaf-listen", cmp.Or(h.LeafAddress, "127.0.0.1:0")}
	process, err := h.box.startServer(ctx, EngineOptions{Binary: h.opts.Binary}, append(args, h.opts.Args...))
	if err != nil {
		return err
	}
	h.Engine = process
	h.LeafAddress = h.Address("taking sites")
	return nil
}

// Address returns the address in the process's log line with this message.
func (e *Engine) Address(message string) (address string) {
	for line := range bytes.Lines(e.Log()) {
		var entry struct{ Msg, Address string }
		if json.Unmarshal(line, &entry) == nil && entry.Msg == message {
			address = entry.Address
		}
	}
	return address
}

// Admin runs a command beneath `opslog hub` on the hub's data folder.
func (h *Hub) Admin(ctx context.Context, args ...string) error {
	args = append(append([]string{"hub"}, args...), "--data", h.Data)
	if out, err := h.box.Command(ctx, h.opts.Binary, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("opslog %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return nil
}

// Credentials is the file that Enrol writes for a site.
func (h *Hub) Credentials(site string) string { return filepath.Join(h.Data, site+".creds") }

// Enrol enrols a site, and returns the flags for its engine. To go through a proxy, add another --hub.
func (h *Hub) Enrol(ctx context.Context, site string) ([]string, error) {
	return []string{"--site", site, "--hub", h.LeafAddress, "--hub-credentials", h.Credentials(site)},
		h.Admin(ctx, "enrol", site, "--to", h.Credentials(site))
}

// HubSite is what a hub says of a site.
type HubSite struct {
	Name, State, Summary, Log      string
	Head, Mirrored, Folded, Signed uint64
	LastContact                    time.Time
	Commands                       bool
	Alarm                          *struct{ Reason, Detail string }
}

// Site asks the hub about one site.
func (h *Hub) Site(ctx context.Context, name string) (HubSite, error) {
	var sites struct{ Items []HubSite }
	if err := h.Get(ctx, "/api/v1/sites?site="+url.QueryEscape(name), &sites); err != nil {
		return HubSite{}, err
	}
	return sites.Items[0], nil
}

// CheckCaughtUp says why the hub is not connected to a site, or lacks a record that its engine has.
func (h *Hub) CheckCaughtUp(ctx context.Context, engine *Engine) error {
	var status struct {
		Site string
		Head uint64
	}
	if err := engine.Get(ctx, "/api/v1/status", &status); err != nil {
		return err
	}
	site, err := h.Site(ctx, status.Site)
	if err == nil && (site.State != "Connected" || site.Folded < status.Head) {
		err = fmt.Errorf("site %s has %d records, and the hub %d: %s: %s", site.Name, status.Head, site.Folded, site.State, site.Summary)
	}
	return err
}
