package notify

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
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
		w.Reason, w.Since = record.Reason(s.Alarm.Reason), s.Alarm.Since
		w.Next = "the hub no longer follows this log; ask the site's own engine"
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

// troublesOf splits an item by the subjects of its waits.
func troublesOf(item *explain.Item, site string) (troubles []trouble) {
	add := func(w explain.Wait) {
		subject := subjectOfWait(item, site, w)
		i := slices.IndexFunc(troubles, func(t trouble) bool { return t.subject == subject })
		if i < 0 {
			i, troubles = len(troubles), append(troubles, trouble{subject: subject, site: site, item: item, patience: confirmAfter})
		}
		troubles[i].waits, troubles[i].needsPerson = append(troubles[i].waits, w), troubles[i].needsPerson || w.NeedsPerson
	}
	for _, w := range item.Waits {
		if held := diagnose.RuleOf(w.Reason).Timeout == diagnose.Never; !held || w.NeedsPerson {
			add(w)
		}
	}
	// An item can need a person though none of its waits does yet: an op has ended and left it so, or ops wait in a circle.
	if item.NeedsPerson && !slices.ContainsFunc(item.Waits, func(w explain.Wait) bool { return w.NeedsPerson }) {
		if len(troubles) == 0 {
			w := record.Wait{Reason: record.ReasonControllerSilent, Object: string(item.Kind) + "/" + item.Name, Detail: item.Summary}
			if len(item.Waits) > 0 {
				w.Reason = item.Waits[0].Reason
			}
			add(explain.Wait{Wait: w})
		}
		troubles[0].needsPerson = true
	}
	// What will never need a person must not keep a notice open.
	return slices.DeleteFunc(troubles, func(t trouble) bool {
		timed := slices.ContainsFunc(t.waits, func(w explain.Wait) bool { return diagnose.Timeout(w.Wait) != diagnose.Never })
		return !timed && !t.needsPerson
	})
}

// subjectOfWait returns the Cluster, unless the wait stands apart from its health. Such a one
// can last for weeks, and must neither hide an outage nor make a healthy restart look urgent.
func subjectOfWait(item *explain.Item, site string, w explain.Wait) string {
	cluster := subjectOf(site, item.Namespace, item.Cluster)
	reminders := []record.Reason{record.ReasonClaimKept, record.ReasonUnprotected, record.ReasonRolloutStopped}
	switch own := w.Op == ""; {
	case item.Kind == explain.KindOpsRollout:
		return subjectOf(site, item.Namespace, string(item.Kind), item.Name)
	case w.Reason == record.ReasonAwaitingApproval:
		return subjectOf(site, item.Namespace, string(w.Reason), w.Object)
	case slices.Contains(reminders, w.Reason):
		return subjectOf(cluster, string(w.Reason))
	case own && wait.ControlUnreadable.Is(w.Wait), own && wait.DeletionHeld.Is(w.Wait):
		return subjectOf(cluster, w.Cause)
	case own && ofTask(w.Wait):
		return subjectOf(cluster, "tasks")
	}
	return cluster
}

// ofTask reports whether a wait is on a Parameter, a Backup or a Restore, or on a Job or a pod that works for one.
func ofTask(w record.Wait) bool {
	isOn := func(kind record.Kind) bool { return strings.HasPrefix(w.Object, record.Ref{Kind: kind}.String()) }
	tasks := []record.Kind{record.KindParameter, record.KindBackup, record.KindRestore}
	return w.Facts["worksFor"] != "" || slices.ContainsFunc(tasks, isOn)
}

// down reports whether a component has been unable to serve for long enough to need a person.
func (t trouble) down() bool {
	return slices.ContainsFunc(t.waits, func(w explain.Wait) bool { return diagnose.Outage(w.Reason) && w.NeedsPerson })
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
