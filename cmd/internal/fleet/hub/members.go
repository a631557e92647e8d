package hub

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/proof"
)

// The commands write membersFile. A running hub acts on it, and then writes its revision to appliedFile.
const (
	membersFile = "members.json"
	appliedFile = "applied.json"

	membersTick = 250 * time.Millisecond
	// applyTimeout is how long a command waits for a running hub.
	applyTimeout = 30 * time.Second
)

// members are those who may use the bus, or once could.
type members struct {
	Revision    int               `json:"revision"`
	Sites       map[string]member `json:"sites"`
	Subscribers map[string]member `json:"subscribers"`
}

type member struct {
	Enrolled time.Time `json:"enrolled"`
	// User is the public key of its credentials, and empty once they are revoked.
	User    string   `json:"user,omitempty"`
	Revoked []string `json:"revoked,omitempty"`
	// SetAside counts the site's logs that are to be kept, but no longer followed.
	SetAside int `json:"setAside,omitempty"`
}

func (m *member) revoke() {
	if m.User != "" {
		m.User, m.Revoked = "", append(m.Revoked, m.User)
	}
}

// revocations returns the revoked users of every account.
func (m members) revocations() map[string][]string {
	accounts := map[string][]string{eventsAccount: nil}
	for name, site := range m.Sites {
		accounts[siteAccount(name)] = site.Revoked
	}
	for _, subscriber := range m.Subscribers {
		accounts[eventsAccount] = append(accounts[eventsAccount], subscriber.Revoked...)
	}
	return accounts
}

// Member names a site, or a subscriber to the events.
type Member struct {
	Name       string
	Subscriber bool
}

func (m Member) String() string {
	if m.Subscriber {
		return "subscriber " + m.Name
	}
	return "site " + m.Name
}

// Enrol gives write a member's credentials. With replace, it revokes those that the member has.
func (f Folder) Enrol(ctx context.Context, who Member, replace bool, write func([]byte) error) error {
	return f.change(ctx, who, func(id *identity, m *member) error {
		if m.User != "" && !replace {
			return fmt.Errorf("%s is enrolled already; --replace gives it new credentials, and revokes the old", who)
		}
		newUser := id.siteUser
		if who.Subscriber {
			newUser = id.subscriberUser
		}
		u, err := newUser(who.Name)
		if err != nil {
			return err
		}
		file, err := link.FormatCredentials(u.token, u.seed, id.authority)
		if err != nil {
			return err
		}
		m.revoke()
		m.User, m.Enrolled = u.public, time.Now().UTC()
		return write(file)
	})
}

// Revoke cuts a member off. What the hub holds of a site's log stays.
func (f Folder) Revoke(ctx context.Context, who Member) error {
	return f.change(ctx, who, func(_ *identity, m *member) error {
		if m.Enrolled.IsZero() {
			return fmt.Errorf("%s was never enrolled", who)
		}
		m.revoke()
		return nil
	})
}

// Accept ends an alarm: the hub keeps the log that it has under the name returned, and follows the site's from the start.
func (f Folder) Accept(ctx context.Context, site string) (aside string, err error) {
	err = f.change(ctx, Member{Name: site}, func(_ *identity, m *member) error {
		known, err := load[ledger](f.path(sitesDir, site, ledgerFile))
		switch {
		case err != nil:
			return err
		case m.Enrolled.IsZero():
			return fmt.Errorf("site %s was never enrolled", site)
		case known.Alarm == nil:
			return fmt.Errorf("site %s has no alarm for a recreated or rewritten log, so there is nothing to accept", site)
		}
		if m.SetAside == 0 || f.hasLog(asideName(site, m.SetAside)) {
			m.SetAside++
		}
		aside = asideName(site, m.SetAside)
		return nil
	})
	return aside, err
}

// change edits one member, and waits until a running hub has acted on that.
func (f Folder) change(ctx context.Context, who Member, edit func(*identity, *member) error) error {
	if err := proof.ValidateSite(who.Name); err != nil {
		return err
	}
	id, err := f.identity()
	if err != nil {
		return err
	}
	var all members
	err = f.edit(func() error {
		if all, err = load[members](f.path(membersFile)); err != nil {
			return err
		}
		list := &all.Sites
		if who.Subscriber {
			list = &all.Subscribers
		}
		if *list == nil {
			*list = map[string]member{}
		}
		m := (*list)[who.Name]
		if err := edit(id, &m); err != nil {
			return err
		}
		(*list)[who.Name] = m
		all.Revision++
		return save(f.path(membersFile), all)
	})
	if err != nil {
		return err
	}
	return f.awaitApplied(ctx, all.Revision)
}

func (f Folder) awaitApplied(ctx context.Context, revision int) error {
	err := wait.PollUntilContextTimeout(ctx, membersTick/10, applyTimeout, true, func(context.Context) (bool, error) {
		running, err := f.hubRuns()
		applied, _ := load[int](f.path(appliedFile))
		return !running || applied >= revision, err
	})
	if wait.Interrupted(err) {
		return errors.New("the change is saved, but the hub has not yet put it into effect; see its /readyz and its log")
	}
	return err
}

func (f Folder) hubRuns() (running bool, err error) {
	// A hub that is starting takes its lock within the same edit, so this look does not get in its way.
	err = f.edit(func() error {
		unlock, err := f.lock()
		if running = errors.Is(err, errInUse); err == nil {
			unlock()
		}
		return nil
	})
	return running, err
}
