package notify

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/plan/diagnose"
)

// site is one of the sites that an answer covers.
type site struct {
	explain.Site
	// notReady says why an engine's answer may be out of date, and unread that the site's views cannot be read.
	notReady string
	unread   bool
}

// maxLag is how many records a hub may be behind a site and still judge it.
const maxLag = 100

func sitesOf(answer explain.Answer, own string) (sites []site) {
	if own != "" {
		return []site{{Site: explain.Site{Name: own, State: explain.SiteConnected}, notReady: answer.NotReady}}
	}
	for _, s := range answer.Sites {
		sites = append(sites, site{Site: s})
	}
	return sites
}

// stale reports whether what the answer says of the site's Clusters may be long over.
func (s site) stale() bool {
	return s.State != explain.SiteConnected || s.notReady != "" || s.unread || s.Lag > maxLag
}

// trouble is what one item, or one site, waits for.
type trouble struct {
	// subject stays the same for as long as the trouble lasts, whichever op or pod shows it.
	subject string
	site    string
	// item is nil for a trouble of the site itself.
	item *explain.Item
	// waits holds the root cause first.
	waits       []explain.Wait
	needsPerson bool
	// patience is how long it must be seen to need a person before it is posted.
	patience time.Duration
}

func subjectOf(parts ...string) string { return strings.Join(parts, "/") }

// trouble returns what is wrong with the site itself.
func (s site) trouble(now time.Time) (_ trouble, found bool) {
	t := trouble{subject: s.Name, site: s.Name, needsPerson: true, patience: confirmAfter}
	w := record.Wait{Object: "Site/" + s.Name, Detail: s.Summary}
	switch {
	case s.notReady != "":
		w = record.Wait{Reason: record.ReasonEngineNotReady, Object: "Engine/opslog", Detail: s.notReady,
			Next: "nothing is recorded, run or posted until that is over; see the engine's output"}
		t.patience = diagnose.Timeout(w)
	case s.State == explain.SiteAlarm:
		w.Reason, w.Since, w.Next = record.Reason(s.Alarm.Reason), s.Alarm.Since, "the hub no longer follows this log; ask the site's own engine"
	case s.State == explain.SiteSilent:
		w.Reason, w.Since = record.ReasonSiteSilent, cmp.Or(s.LastContact, s.Enrolled)
		w.Next = "check the site's engine and its link to the hub; the hub can tell nothing of its Clusters meanwhile"
		t.needsPerson, t.patience = diagnose.NeedsPerson(w, now), redialWithin
	default:
		return t, false
	}
	t.waits = []explain.Wait{{Wait: w, NeedsPerson: t.needsPerson}}
	return t, true
}

// troublesOf splits an item. What stands apart from the Cluster's health can last for weeks,
// and must neither hide an outage nor make a healthy restart look urgent.
func troublesOf(item *explain.Item, site string) (troubles []trouble) {
	cluster := subjectOf(site, item.Namespace, item.Cluster)
	health := trouble{subject: cluster, site: site, item: item, patience: confirmAfter}
	for _, w := range item.Waits {
		apart := trouble{site: site, item: item, waits: []explain.Wait{w}, needsPerson: w.NeedsPerson, patience: confirmAfter}
		switch w.Reason {
		case record.ReasonAwaitingApproval:
			apart.subject = subjectOf(site, item.Namespace, string(w.Reason), w.Object)
			troubles = append(troubles, apart)
		case record.ReasonClaimKept, record.ReasonUnprotected, record.ReasonRolloutStopped:
			apart.subject = subjectOf(cluster, string(w.Reason))
			troubles = append(troubles, apart)
		default:
			if held := diagnose.RuleOf(w.Reason).Timeout == diagnose.Never; !held || w.NeedsPerson {
				health.waits, health.needsPerson = append(health.waits, w), health.needsPerson || w.NeedsPerson
			}
		}
	}
	// An item can need a person though none of its waits does yet: an op has ended and left it so, or ops wait in a circle.
	if item.NeedsPerson && !slices.ContainsFunc(item.Waits, func(w explain.Wait) bool { return w.NeedsPerson }) {
		if health.needsPerson = true; len(health.waits) == 0 {
			w := record.Wait{Reason: record.ReasonControllerSilent, Object: string(item.Kind) + "/" + item.Name, Detail: item.Summary}
			if len(item.Waits) > 0 {
				w.Reason = item.Waits[0].Reason
			}
			health.waits = []explain.Wait{{Wait: w}}
		}
	}
	if len(health.waits) > 0 {
		troubles = append(troubles, health)
	}
	return troubles
}

// cause is the same in the troubles of a site that share the root cause w.
func (t trouble) cause(w explain.Wait) string {
	if t.item == nil || t.item.Cause == "" || w.Reason == record.ReasonAwaitingApproval {
		return subjectOf(t.subject, string(w.Reason))
	}
	if first := t.item.Waits[0]; first.Reason != w.Reason || first.Object != w.Object {
		return subjectOf(t.subject, string(w.Reason))
	}
	return t.site + " " + t.item.Cause
}

// faults returns the reasons that name a cause. The others are symptoms, which come and go while one cause lasts.
func (t trouble) faults() (reasons []record.Reason) {
	for _, w := range t.waits {
		if !symptom(w.Reason) && !slices.Contains(reasons, w.Reason) {
			reasons = append(reasons, w.Reason)
		}
	}
	return reasons
}

func symptom(reason record.Reason) bool {
	return diagnose.RuleOf(reason).Routine || diagnose.Outage(reason) ||
		slices.Contains([]record.Reason{record.ReasonUpdateFailed, record.ReasonQuorumInDoubt, record.ReasonControllerError}, reason)
}
