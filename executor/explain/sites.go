package explain

import (
	"fmt"
	"time"

	"github.com/opslog/opslog/events/record"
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
