package apilog

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/store/fields"
)

const (
	// These bound the versions that are kept to compare an update with.
	maxVersions = 1024
	maxSpec     = 32 << 10
	// maxUsers bounds Report.Unjudged. Later users are counted as otherUsers.
	maxUsers   = 200
	otherUsers = "(others)"
)

// Why a request may need no entry.
const (
	doubtNoChange = "may have changed nothing that is audited"
	doubtDry      = "may be a dry run"
	doubtRepeat   = "may repeat an earlier deletion"
	doubtByName   = "may be no Cluster's: only its name says so"
	doubtNoNames  = "the log does not say what it deleted"
)

// A version is an object as a response showed it.
type version struct {
	number     uint64
	generation int64
	// spec is nil if it was too large to keep.
	spec []byte
}

// A change is what an update is known to have done to the spec.
type change int

const (
	changeUnknown change = iota
	changeNone
	changeMade
)

// compare holds a response against the one before it, and keeps it for the next.
func (j *Join) compare(r *request, spec []byte) change {
	if r.version == 0 || isMember(r.Kind) {
		return changeUnknown
	}
	kept, _ := j.latest.Get(r.uid)
	before, known := kept.(version)
	if now := (version{number: r.version, generation: r.generation}); r.version > before.number {
		if len(spec) <= maxSpec {
			now.spec = bytes.Clone(spec)
		}
		j.latest.Add(r.uid, now)
	}
	r.raised = known && r.base == before.number && r.generation > before.generation
	switch {
	case r.generation == 1, r.base == r.version:
		return changeNone
	case !known || r.version < before.number:
		return changeUnknown
	case r.generation == before.generation:
		return changeNone
	case before.spec == nil:
		return changeUnknown
	case len(fields.SpecChanges(withSpec(before.spec), withSpec(spec))) == 0:
		return changeNone
	case r.raised, r.stamped && r.patch.spec:
		return changeMade
	}
	// A request that the log lacks may have made the difference.
	return changeUnknown
}

func withSpec(spec []byte) *record.Object {
	return &record.Object{Manifest: slices.Concat([]byte(`{"spec":`), spec, []byte("}"))}
}

func isMember(kind string) bool {
	return kind == string(record.KindPod) || kind == string(record.KindClaim)
}

// considerLack spools a request that may have no entry. Whether a slot takes it is not known until the end.
func (j *Join) considerLack(r *request, change change, slots []*slot) {
	if !r.audited() || r.timedOut || !j.filter.hasTime(r.Time) || !j.filter.hasNamespace(r.Namespace) {
		return
	}
	cluster, wanted := j.clusterOf(r, slots)
	if !wanted {
		return
	}
	l := spooled{Lack: Lack{Request: r.Request, Cluster: cluster, Unwatched: j.unwatched(r)}}
	switch r.action {
	case audit.WriteUpdate:
		wanted = l.judgeUpdate(r, change, slots)
	case audit.WriteDelete:
		wanted = l.judgeDeletion(r, slots)
	}
	if wanted {
		j.spool.add(l)
	}
}

// judgeUpdate returns false if the update is known to need no entry, or to have one.
func (l *spooled) judgeUpdate(r *request, change change, slots []*slot) bool {
	hasEntry := slices.ContainsFunc(slots, func(s *slot) bool { return s.Write.Verb == audit.WriteUpdate && s.showsIn(r) })
	switch {
	case change == changeMade && !hasEntry:
	case len(r.patch.commands) > 0:
		l.Doubt = doubtNoChange
	case hasEntry, change == changeNone, r.patch.known && !r.patch.spec:
		return false
	default:
		l.Doubt, l.Unjudged = doubtNoChange, !r.patch.spec
	}
	return true
}

// judgeDeletion is as judgeUpdate.
func (l *spooled) judgeDeletion(r *request, slots []*slot) bool {
	var last *audit.Write
	for _, s := range slots {
		if s.Write.Verb == audit.WriteDelete && s.Write.UID == r.uid {
			return false
		}
		if !s.span().from.After(r.done.Add(slack)) && (last == nil || s.Write.Seq > last.Seq) {
			last = &s.Write
		}
	}
	var doubts []string
	switch {
	case r.repeats:
		return false
	case r.Name == "":
		doubts, l.Unjudged = append(doubts, doubtNoNames), true
	case r.uid == "" && last != nil && last.Verb == audit.WriteDelete:
		doubts, l.Unjudged = append(doubts, doubtRepeat), true
	case isMember(r.Kind) && r.cluster == "":
		doubts = append(doubts, doubtByName)
	}
	if r.mayBeDry {
		doubts, l.Unjudged = append(doubts, doubtDry), l.Unjudged || r.claimsDry
	}
	l.Doubt = strings.Join(doubts, "; ")
	return true
}

// clusterOf names a request's Cluster if it can. A request is wanted unless it is known to lie outside the filter, or to be a stranger's.
func (j *Join) clusterOf(r *request, slots []*slot) (cluster string, wanted bool) {
	switch {
	case r.Namespace == "" && r.Name != "":
		return "", len(j.filter.Clusters) == 0
	case r.Kind == string(record.KindCluster):
		cluster = r.Name
	case r.cluster != "":
		cluster = r.cluster
	case isMember(r.Kind) && r.stranger:
		return "", false
	case r.Name != "" && len(slots) > 0:
		cluster = slots[0].Cluster
	case isMember(r.Kind) && r.Name == "":
		return "", len(j.clusters[r.Namespace]) > 0
	case isMember(r.Kind):
		cluster = j.clusterByName(r)
		return cluster, cluster != "" && j.filter.hasCluster(cluster)
	}
	return cluster, cluster == "" || j.filter.hasCluster(cluster)
}

var endsInOrdinal = regexp.MustCompile(`-\d+$`)

// clusterByName knows that a pod is CLUSTER-COMPONENT-ORDINAL, and its claim TEMPLATE-POD. The longest name wins.
func (j *Join) clusterByName(r *request) (found string) {
	if !endsInOrdinal.MatchString(r.Name) {
		return ""
	}
	for cluster := range j.clusters[r.Namespace] {
		fits := strings.HasPrefix(r.Name, cluster+"-")
		if r.Kind == string(record.KindClaim) {
			fits = strings.Contains(r.Name, "-"+cluster+"-")
		}
		if fits && cmp.Or(cmp.Compare(len(cluster), len(found)), cmp.Compare(cluster, found)) > 0 {
			found = cluster
		}
	}
	return found
}

func (j *Join) unwatched(r *request) bool {
	return slices.ContainsFunc(j.report.Unwatched, func(g audit.Gap) bool {
		during := !r.done.Before(g.Since) && (g.Until.IsZero() || !r.Time.After(g.Until))
		// Definitions are watched whatever the namespaces.
		watched := g.Reason == audit.GapOtherNamespaces && (r.Namespace == "" || slices.Contains(g.Watched, r.Namespace))
		return during && !watched && (len(g.Kinds) == 0 || slices.Contains(g.Kinds, r.Kind))
	})
}

// onlyCounted is for what controllers do all day. It is worth a line only where the engine could have missed a change.
func (l *spooled) onlyCounted() bool { return l.Unjudged && !l.Unwatched }

func (j *Join) countUnjudged() error {
	counts := j.report.Unjudged
	return j.spool.each(func(l spooled) error {
		if !l.onlyCounted() || j.listed[l.identity()] {
			return nil
		}
		if counts[l.User] == 0 && len(counts) >= maxUsers {
			l.User = otherUsers
		}
		counts[l.User]++
		return nil
	})
}

// OnlyInAPILog calls take with each write that has no entry, in the order of the files.
func (j *Join) OnlyInAPILog(take func(Lack) error) error {
	return j.spool.each(func(l spooled) error {
		if l.onlyCounted() || j.listed[l.identity()] {
			return nil
		}
		return take(l.Lack)
	})
}
