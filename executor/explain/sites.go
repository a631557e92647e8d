package explain

import (
	"fmt"
	"slices"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/executor/replay"
)

// Site is what a hub knows of one site's log.
type Site struct {
	// Name is the value of the parameter site. A log that was set aside is named SITE.N.
	Name  string    `json:"name"`
	State SiteState `json:"state"`
	// Summary is the state in one line.
	Summary  string    `json:"summary"`
	Enrolled time.Time `json:"enrolled,omitzero"`
	// LastContact is by the hub's clock, and absent if there never was one.
	LastContact time.Time `json:"lastContact,omitzero"`
	Log         string    `json:"log"`
	// Head is the site's last record at LastContact. The hub has stored records
	// up to Mirrored, and answers from those up to Folded. Lag is Head less Folded.
	Head     uint64 `json:"head"`
	Mirrored uint64 `json:"mirrored"`
	Folded   uint64 `json:"folded"`
	Lag      uint64 `json:"lag"`
	// Signed is the size of the latest signed head that the hub has checked and kept.
	Signed  uint64      `json:"signed"`
	Mode    record.Mode `json:"mode,omitempty"`
	Version string      `json:"version,omitempty"`
	// Commands says that the site takes commands from the hub.
	Commands bool   `json:"commands"`
	Alarm    *Alarm `json:"alarm,omitempty"`
	// Releases are those that the hub holds for the site.
	Releases []Release `json:"releases,omitempty"`
}

// Release lets a site start its part of a rollout, once the site before has succeeded.
type Release struct {
	Namespace string    `json:"namespace"`
	Rollout   string    `json:"rollout"`
	ID        string    `json:"id"`
	After     string    `json:"after"`
	Expires   time.Time `json:"expires"`
}

// SiteState is one of a closed list.
type SiteState string

// The states of a site.
const (
	SiteConnected SiteState = "Connected"
	SiteSilent    SiteState = SiteState(record.ReasonSiteSilent)
	SiteAlarm     SiteState = "Alarm"
	SiteRevoked   SiteState = "Revoked"
	SiteSetAside  SiteState = "SetAside"
)

// Alarm says that a site's log no longer continues what the hub holds of it.
type Alarm struct {
	// Reason is LogRecreated, LogRewritten or MirrorBroken.
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
	Detail string    `json:"detail"`
}

// At says whose answer a is. While the hub gets no news of the site, that is
// the first cause of every item: the other waits may be long over.
func (a *Answer) At(site Site) {
	for i := range a.Items {
		item := &a.Items[i]
		if item.Site = site.Name; item.Cause != "" {
			item.Cause = site.Name + "/" + item.Cause
		}
		item.noteLostRelease(site, a.Now)
		if !item.current() || site.State == SiteConnected {
			continue
		}
		silence := record.Wait{Reason: record.ReasonSiteSilent, Object: "Site/" + site.Name, Since: site.LastContact, Evidence: []uint64{},
			Detail: site.Summary + "; what follows is the last that the hub knows",
			Next:   "the site runs its ops by itself, and the hub catches up once the link is back; ask the site's own engine meanwhile"}
		if site.State != SiteSilent {
			silence.Next = "the hub no longer follows this log; ask the site's own engine"
		}
		needsPerson := site.State != SiteSilent || diagnose.NeedsPerson(silence, a.Now)
		name, uid := item.waiter()
		item.Waits = append([]Wait{{Wait: silence, Op: name, OpUID: uid, NeedsPerson: needsPerson,
			NeedsPersonAt: silence.Since.Add(diagnose.RuleOf(silence.Reason).Timeout)}}, item.Waits...)
		item.Summary = fmt.Sprintf("%s: %s: %s", silence.Object, silence.Reason, site.Summary)
		item.conclude(a.Now)
	}
	a.Sites = []Site{site}
}

// releaseGrace is how long the CLI may take from creating a site's part of a rollout to leaving its release with the hub.
const releaseGrace = 30 * time.Second

// AwaitsRelease reports whether a wait is that of a rollout for the site before.
func AwaitsRelease(w Wait) bool { return wait.SiteBefore.Is(w.Wait) }

// noteLostRelease says of a rollout that waits for a release that none will come. Only the hub can know that.
func (item *Item) noteLostRelease(site Site, now time.Time) {
	i := slices.IndexFunc(item.Waits, AwaitsRelease)
	held := slices.ContainsFunc(site.Releases, func(r Release) bool { return r.Namespace == item.Namespace && r.Rollout == item.Name })
	if i < 0 || held {
		return
	}
	lost := Wait{NeedsPersonAt: item.Waits[i].Since.Add(releaseGrace), Wait: record.Wait{
		Reason: record.ReasonOpsRolloutStopped, Object: item.Waits[i].Object, Since: item.Waits[i].Since, Evidence: []uint64{},
		Detail: fmt.Sprintf("it will not start at site %s: its release has expired, was refused or is lost", site.Name),
		Next:   fmt.Sprintf("give it again with opslog rollout resume -n %s %s --all-sites", item.Namespace, item.Name),
	}}
	if lost.NeedsPerson = now.After(lost.NeedsPersonAt); lost.NeedsPerson {
		item.Waits, item.Summary = append([]Wait{lost}, item.Waits...), lost.line()
		item.conclude(now)
	}
}

// At says whose report r is.
func (r *Report) At(site string) {
	for _, verdict := range []*replay.Verdict{r.First, r.FirstOtherPlanner} {
		if verdict != nil {
			verdict.Site = site
		}
	}
	for _, edits := range [][]replay.Difference{r.Differences, r.Agreements} {
		for i := range edits {
			edits[i].Site = site
		}
	}
}

// Sites lists what a hub serves. An engine or a file is no hub, and lists none.
type Sites struct {
	Hub   bool   `json:"hub"`
	Items []Site `json:"items"`
}
