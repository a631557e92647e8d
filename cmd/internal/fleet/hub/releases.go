package hub

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store"
)

const (
	releasesFile = "releases.json"
	// maxReleaseBytes is several times what the longest names need.
	maxReleaseBytes = 8 << 10
)

// A heldRelease is a signed command that the hub holds until the site before has succeeded. It has no secret.
type heldRelease struct {
	explain.Release
	Parcel string `json:"parcel"`
	Signed string `json:"signed"`
}

func (r heldRelease) isFor(c link.Command) bool {
	return c.Kind == record.KindOpsRollout && r.Namespace == c.Cluster.Namespace && r.Rollout == c.Op && r.ID == c.ID
}

// releases are those of one site. They are kept apart from its queue, which is in order and which they would block.
type releases struct {
	path string

	mu     sync.Mutex
	loaded bool
	held   []heldRelease
}

func (s *releases) load() (err error) {
	if !s.loaded {
		s.held, err = load[[]heldRelease](s.path)
		s.loaded = err == nil
	}
	return err
}

func (s *releases) all() ([]heldRelease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.load()
	return s.held, err
}

// listed returns none if the file cannot be read, which the queue reports.
func (s *releases) listed() (listed []explain.Release) {
	held, _ := s.all()
	for _, r := range held {
		listed = append(listed, r.Release)
	}
	return listed
}

// edit stores what change makes of a copy, if that has another length.
func (s *releases) edit(change func([]heldRelease) []heldRelease) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.load(); err != nil {
		return err
	}
	changed := change(slices.Clone(s.held))
	switch {
	case len(changed) == len(s.held):
		return nil
	case len(changed) > maxQueued:
		return explain.Invalid("the hub holds %d releases for the site already", maxQueued)
	}
	if err := save(s.path, changed); err != nil {
		return err
	}
	s.held = changed
	return nil
}

// hold keeps any earlier release of the same rollout, since only the site can tell which is well signed.
func (s *releases) hold(c link.Command, parcel string, signed []byte) error {
	switch left := time.Until(c.Expires); {
	case len(signed) > maxReleaseBytes:
		return explain.Invalid("a release has at most %d KiB", maxReleaseBytes>>10)
	case left <= 0 || left > link.MaxReleaseLifetime+time.Hour:
		return explain.Invalid("a release must expire within %s from now, by the hub's clock", explain.Duration(link.MaxReleaseLifetime))
	}
	about := explain.Release{Namespace: c.Cluster.Namespace, Rollout: c.Op, ID: c.ID, After: c.After, Expires: c.Expires}
	return s.edit(func(held []heldRelease) []heldRelease {
		return append(held, heldRelease{about, parcel, string(signed)})
	})
}

func (s *releases) drop(unwanted func(heldRelease) bool) error {
	return s.edit(func(held []heldRelease) []heldRelease { return slices.DeleteFunc(held, unwanted) })
}

// deliverReleases delivers those whose rollout has succeeded at the site before, by the hub's own copy of that log.
func (q *queue) deliverReleases(ctx context.Context) error {
	held, err := q.releases.all()
	if err != nil {
		return err
	}
	for _, r := range held {
		if !q.isDue(r) {
			continue
		}
		if err := q.deliver(ctx, r.Parcel, []byte(r.Signed)); err != nil {
			return fmt.Errorf("release rollout %s/%s: %w", r.Namespace, r.Rollout, err)
		}
	}
	return nil
}

func (q *queue) isDue(r heldRelease) (due bool) {
	_ = q.hub.read(r.After, func(tx *store.Tx) error { // A site that cannot be read shows that in its state.
		due = r.rolloutIn(tx).Phase == opslogv1.RolloutSucceed
		return nil
	})
	return due && time.Now().Before(r.Expires)
}

// rolloutIn returns what a site's log says of the release's rollout, which is zero if it has none.
func (r heldRelease) rolloutIn(tx *store.Tx) explain.OpsRollout {
	if row, known := tx.OpsRollout(record.OpsRolloutKey(r.Namespace, r.Rollout)); known {
		if rollout := explain.DescribeOpsRollout(tx, row, false, time.Now()); rollout.ID == r.ID {
			return rollout
		}
	}
	return explain.OpsRollout{}
}

// dropSpentReleases forgets those that can start nothing. One that has expired is not sent for the site to refuse:
// by a slower clock it would be valid, and early.
func (q *queue) dropSpentReleases() error {
	held, err := q.releases.all()
	if err != nil {
		return err
	}
	spent := map[string]bool{}
	for _, r := range held {
		expired := time.Now().After(r.Expires)
		if expired {
			q.logger.Warn("a release has expired; opslog rollout resume gives it again", "namespace", r.Namespace, "rollout", r.Rollout)
		}
		spent[r.Parcel] = expired || q.isSpent(r)
	}
	return q.releases.drop(func(r heldRelease) bool { return spent[r.Parcel] })
}

// isSpent goes by the hub's copy, and not by the site's answer. So a release is listed until its effect can be read there.
func (q *queue) isSpent(r heldRelease) (spent bool) {
	_ = q.hub.read(q.site, func(tx *store.Tx) error {
		last, err := tx.Delivery(link.CommandID([]byte(r.Signed)), r.Parcel)
		refused := last != nil && last.Delivery.Result == record.DeliveryRefused
		own := r.rolloutIn(tx)
		started := own.Released && !slices.ContainsFunc(own.Waits, explain.AwaitsRelease)
		spent = refused || started || own.Deleted || own.Phase.Final()
		return err
	})
	return spent
}
