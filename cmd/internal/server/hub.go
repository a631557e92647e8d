package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store"
)

// HubOptions is what a hub serves.
type HubOptions struct {
	// Logs returns every log, by name.
	Logs func() []HubLog
	// Send queues a signed command, and returns the name of its parcel.
	Send    func(ctx context.Context, site string, signed []byte) (string, error)
	Ready   func() error
	Version string
}

// HubLog is one log at a hub.
type HubLog struct {
	explain.Site
	// Borrow gives the options of an engine with this log, until giveBack is called. They have no Views while those are being rebuilt.
	Borrow func() (options Options, giveBack func())
}

// followed reports whether more records can come.
func (l HubLog) followed() bool {
	return l.State != explain.SiteSetAside && l.State != explain.SiteRevoked
}

// behind says why the hub's copy may lack the site's latest changes, or returns nil.
func (l HubLog) behind() *audit.Gap {
	gap := &audit.Gap{Reason: audit.GapSiteSilent, Detail: l.Summary}
	switch {
	case l.State == explain.SiteSetAside, l.State == explain.SiteConnected && l.Lag == 0:
		return nil
	case l.State == explain.SiteConnected:
		gap.Reason = audit.GapSiteBehind
	case l.State == explain.SiteAlarm:
		gap.Reason = audit.GapSiteAlarm
	case l.Lag == 0:
		gap.Since = l.LastContact
	}
	return gap
}

var errUnavailable = errors.New("try again shortly")

// hub answers an engine's routes for many logs. Its own server has no views.
type hub struct {
	*server
	fleet HubOptions
}

// NewHubHandler returns the API of a hub. Namespaces of different sites are
// unrelated, so it serves only those who may read all.
func NewHubHandler(options HubOptions) http.Handler {
	h := &hub{newServer(Options{Ready: options.Ready, Version: options.Version, Mode: "hub"}), options}
	h.atHub = true
	all := h.routes()
	for pattern := range all {
		all[pattern] = http.HandlerFunc(h.atOneSite)
	}
	maps.Copy(all, routes{
		"GET /readyz":              http.HandlerFunc(h.readyz),
		"GET /api/v1/openapi.yaml": http.HandlerFunc(serveOpenAPI),
		"GET /api/v1/status":       h.json(h.status),
		"GET /api/v1/viewer":       h.json(h.viewer),
		"GET /api/v1/sites":        h.json(h.sites),
		"GET /api/v1/clusters":     h.json(h.clusters),
		"GET /api/v1/opsrollouts":  h.json(h.opsRollouts),
		"GET /api/v1/why":          h.json(h.why),
		"GET /api/v1/timeline":     h.json(h.timeline),
		"GET /api/v1/report":       h.json(h.report),
		"GET /api/v1/replay":       h.json(h.replay),
		"POST /api/v1/commands":    http.NewCrossOriginProtection().Handler(h.json(h.send)),
		"GET /api/v1/audit":        http.HandlerFunc(h.audit),
		"GET /api/v1/audit.csv":    http.HandlerFunc(h.audit),
	})
	return h.handler(all, func(*http.Request) routes { return routes{"GET /readyz": all["GET /readyz"]} })
}

// asked returns the logs that a query names, or all.
func (h *hub) asked(q *query) ([]HubLog, error) {
	logs, names := h.fleet.Logs(), q.list("site")
	for _, name := range names {
		if !slices.ContainsFunc(logs, func(l HubLog) bool { return l.Name == name }) {
			return nil, fmt.Errorf("site %q %w; opslog hub sites lists them", name, explain.ErrNotFound)
		}
	}
	return slices.DeleteFunc(logs, func(l HubLog) bool { return names != nil && !slices.Contains(names, l.Name) }), nil
}

// borrow returns a server of one log.
func (h *hub) borrow(l HubLog) (_ *server, giveBack func(), err error) {
	options, giveBack := l.Borrow()
	options.Version, options.Ready = h.Version, func() error {
		if l.State == explain.SiteConnected || l.State == explain.SiteSetAside {
			return nil
		}
		return fmt.Errorf("site %s: %s: %s", l.Name, l.State, l.Summary)
	}
	if options.Views == nil {
		err = fmt.Errorf("the views of site %s are being rebuilt; %w", l.Name, errUnavailable)
	}
	return newServer(options), giveBack, err
}

// use runs fn on a server of one log.
func (h *hub) use(l HubLog, fn func(*server) error) error {
	s, giveBack, err := h.borrow(l)
	defer giveBack()
	if err == nil {
		err = fn(s)
	}
	if errors.Is(err, store.ErrDamaged) {
		s.Damaged(err)
	}
	return err
}

// one returns the log that a query names, or else the only one that has its subject.
func (h *hub) one(q *query) (HubLog, error) {
	logs, err := h.asked(q)
	subject := q.subject()
	if err == nil && len(logs) > 1 && subject.Named() {
		logs, err = h.having(logs, subject)
	}
	if followed := slices.DeleteFunc(slices.Clone(logs), func(l HubLog) bool { return !l.followed() }); len(followed) > 0 {
		logs = followed
	}
	switch {
	case err != nil:
		return HubLog{}, err
	case len(logs) == 0:
		return HubLog{}, fmt.Errorf("a site is %w: none is enrolled", explain.ErrNotFound)
	case len(logs) > 1:
		var names []string
		for _, l := range logs {
			names = append(names, l.Name)
		}
		return HubLog{}, explain.Invalid("that fits %d sites; name one with --site: %.400s", len(logs), strings.Join(names, ", "))
	}
	return logs[0], nil
}

func (h *hub) having(logs []HubLog, subject explain.Subject) (found []HubLog, err error) {
	for _, l := range logs {
		err := h.use(l, func(s *server) error {
			return s.Views.Read(func(tx *store.Tx) error {
				_, _, err := subject.Resolve(tx)
				return err
			})
		})
		switch {
		case err == nil, errors.Is(err, explain.ErrInvalid):
			found = append(found, l)
		case !errors.Is(err, explain.ErrNotFound) && !errors.Is(err, errUnavailable):
			return nil, err
		}
	}
	if len(found) == 0 {
		err = fmt.Errorf("%q %w at any site", cmp.Or(subject.Op, subject.Cluster), explain.ErrNotFound)
	}
	return found, err
}

// atOneSite answers as the site's engine would. So a route that is added there is served here too.
func (h *hub) atOneSite(w http.ResponseWriter, r *http.Request) {
	l, err := h.one(newQuery(r))
	if err == nil {
		err = h.use(l, func(s *server) error {
			s.routes()[r.Pattern].ServeHTTP(w, r)
			return nil
		})
	}
	if err != nil {
		h.fail(w, err)
	}
}

func (h *hub) audit(w http.ResponseWriter, r *http.Request) {
	logs, err := h.asked(newQuery(r))
	var sites []audit.Site
	var stale []error
	for _, l := range logs {
		s, giveBack, unavailable := h.borrow(l)
		defer giveBack()
		// A trail that quietly lacked a site would mislead.
		sites, err = append(sites, audit.Site{Name: l.Name, Views: s.Views, Behind: l.behind()}), cmp.Or(err, unavailable)
		if l.followed() && s.Ready() != nil {
			stale = append(stale, s.Ready())
		}
	}
	if err != nil {
		h.fail(w, err)
		return
	}
	if len(stale) > 1 {
		stale[0] = fmt.Errorf("%w; opslog hub sites lists %d more", stale[0], len(stale)-1)
	}
	all := newServer(Options{Ready: func() error { return cmp.Or(h.Ready(), cmp.Or(stale...)) }})
	all.atHub, all.auditSites = true, sites
	all.routes()[r.Pattern].ServeHTTP(w, r)
}
