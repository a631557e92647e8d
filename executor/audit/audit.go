// Package audit answers an auditor: it lists the audit trail, signs and checks
// the log, and exports bundles. Its types are the JSON of the HTTP API and of
// -o json, so a list in them is never null.
// It is not a supported API.
package audit

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store"
)

// ErrForbidden means that an answer would show a namespace that the asker may not see.
var ErrForbidden = errors.New("forbidden")

// Namespaces is a set of namespaces. Nil is all of them, and an empty list is none.
type Namespaces []string

// Has reports whether a namespace is in the set.
func (n Namespaces) Has(namespace string) bool { return n == nil || slices.Contains(n, namespace) }

// Within returns those that are also in other.
func (n Namespaces) Within(other Namespaces) Namespaces {
	if n == nil {
		return other
	}
	return slices.DeleteFunc(slices.Clone(n), func(namespace string) bool { return !other.Has(namespace) })
}

// Site is one log's views.
type Site struct {
	Name  string
	Views *store.Store
	// Behind, if set, says why the views lack the latest changes. Without a Since, that is from their last record on.
	Behind *Gap
}

// Page is a stretch of the trail. Each list has the latest first.
type Page struct {
	// Items has one entry for each op, and Changes one for everything else that was done.
	Items   []Item `json:"items"`
	Changes []Item `json:"changes"`
	// Unwatched has every gap of the whole range in the first page, and none in a later one.
	Unwatched []Gap `json:"unwatched"`
	// Next is the cursor of the next page, and empty in the last. A page that has one may be short, or empty.
	Next string `json:"next,omitempty"`
}

// NewPage returns a page with nothing in it.
func NewPage() Page { return Page{Items: []Item{}, Changes: []Item{}, Unwatched: []Gap{}} }

// PageJSON is a Page as it is encoded.
type PageJSON struct {
	// Entries has both the ops and the changes.
	Entries []Item `json:"entries"`
	plainPage
}

type plainPage Page

// MarshalJSON encodes a PageJSON.
func (p Page) MarshalJSON() ([]byte, error) {
	return json.Marshal(PageJSON{append([]Item{}, p.Entries()...), plainPage(p)})
}

// Len counts the ops and changes.
func (p Page) Len() int { return len(p.Items) + len(p.Changes) }

// Add takes in the next page.
func (p *Page) Add(next Page) {
	p.Items, p.Changes = append(p.Items, next.Items...), append(p.Changes, next.Changes...)
	p.Unwatched, p.Next = append(p.Unwatched, next.Unwatched...), next.Next
}

// Entries returns the ops and changes together, the latest first.
func (p Page) Entries() []Item {
	entries := slices.Concat(p.Changes, p.Items)
	slices.SortStableFunc(entries, func(a, b Item) int {
		return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(b.Seq, a.Seq), cmp.Compare(a.Site, b.Site))
	})
	return entries
}

// Item is an op, or another thing that was done to a Cluster.
type Item struct {
	// Kind is a store.AuditKind. Type is the type of an op, and otherwise the same as Kind.
	Kind string `json:"kind"`
	Type string `json:"type"`
	Site string `json:"site"`
	// Seq is its first record.
	Seq  uint64    `json:"seq"`
	Time time.Time `json:"time"`
	// NotBefore is set if Time is only a bound: nobody watched, and it happened between the two.
	NotBefore time.Time `json:"notBefore,omitzero"`
	Namespace string    `json:"namespace"`
	Cluster   string    `json:"cluster"`
	Name      string    `json:"name"`
	UID       string    `json:"uid"`
	// Actor is an authenticated user if Verified, and otherwise a field manager, or empty.
	Actor    string `json:"actor"`
	Verified bool   `json:"verified"`
	// PossibleActors are verified users who may have done it, or did a part. Actor is then empty.
	PossibleActors []string `json:"possibleActors,omitempty"`
	// ChangeRef is whatever its author wrote in opslog.io/change-ref.
	ChangeRef string `json:"claimedChangeRef,omitempty"`
	// Changes are those to a spec or to parameters. In a deletion they are what was deleted.
	Changes []explain.Change `json:"changes"`
	// Skipped counts generations that were not seen, and whose changes are among these.
	Skipped int64 `json:"skipped,omitempty"`
	// Op names the op that it follows from, or that was edited or deleted.
	Op string `json:"op,omitempty"`
	// Follows is the change that it follows from, and Followed is the inverse.
	Follows  *Link  `json:"follows,omitempty"`
	Followed []Link `json:"followed,omitempty"`
	// Automatic says that a controller is known to have done it, in the course of its work.
	Automatic bool `json:"automatic,omitempty"`
	// Reverts are the ops and edits of which it put a field back. RevertedBy are the direct edits that did so to it.
	Reverts    []Link `json:"reverts,omitempty"`
	RevertedBy []Link `json:"revertedBy,omitempty"`
	// Words is set by Page.AddWords.
	Words *Words `json:"words,omitempty"`

	// Writes is set only if Query.Writes is. The entry's own comes first.
	Writes []Write `json:"writes,omitempty"`

	// Phase is that of an op, or of a Parameter or a Backup in an op's words.
	Phase string `json:"phase,omitempty"`
	// Cause says why it ended as it did, what it waits for, or why a pod was evicted.
	Cause string `json:"cause,omitempty"`

	// The rest is an op's.
	Ended time.Time `json:"ended,omitzero"`
	// Approval is the latest that was not revoked. It counts only if it is verified.
	Approval *Link `json:"approval,omitempty"`
	// Request is its spec, and Before its status.lastConfiguration, by field.
	Request map[string]string `json:"request,omitempty"`
	Before  map[string]string `json:"before,omitempty"`
	// Commands are what was asked of it after it was submitted.
	Commands []Link `json:"commands,omitempty"`
	// OpsRollout is NAMESPACE/NAME of the one that made an op.
	OpsRollout string `json:"opsRollout,omitempty"`
	// UndoOf is whatever its author wrote in opslog.io/undo-of.
	UndoOf string `json:"claimedUndoOf,omitempty"`
	// Deleted says that the OpsRequest no longer exists.
	Deleted bool `json:"deleted,omitempty"`
}

// Link points to another entry, or to a command.
type Link struct {
	Seq  uint64    `json:"seq"`
	Time time.Time `json:"time"`
	// NotBefore is as in Item, and is set only of a command.
	NotBefore time.Time `json:"notBefore,omitzero"`
	// Type is an entry's type, or a command's verb.
	Type     string `json:"type"`
	Actor    string `json:"actor"`
	Verified bool   `json:"verified"`
	// Value is the reason of an override, or the controls that were set.
	Value string `json:"value,omitempty"`
	// Op is the name of an op.
	Op string `json:"op,omitempty"`
	// Name is that of the object, in Follows and Followed.
	Name string `json:"name,omitempty"`
}

// Write is one request to the API server that an entry stands for. An op stands for
// several: its creation, each command, and each edit that a controller made for it.
type Write struct {
	// Seq is the record that shows it.
	Seq uint64 `json:"seq"`
	// Verb is one of the Write constants.
	Verb      string `json:"verb"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
	// Command is set if it paused, approved or otherwise steered an op, or set a Cluster's controls.
	Command string `json:"command,omitempty"`
	// Generation and ResourceVersion are those of the version that was seen, which may be later than the write.
	// The Skipped generations before it were not seen, and are among its changes.
	Generation      int64  `json:"generation,omitempty"`
	ResourceVersion string `json:"resourceVersion,omitempty"`
	Skipped         int64  `json:"skipped,omitempty"`
	// Time counts whole seconds, and NotBefore is as in Item.
	Time      time.Time `json:"time"`
	NotBefore time.Time `json:"notBefore,omitzero"`
	// User is set if the webhook verified who wrote, and Manager if the evidence shows the field manager.
	User    string `json:"user,omitempty"`
	Manager string `json:"manager,omitempty"`
}

// What a write did. An eviction is a deletion too.
const (
	WriteCreate = "create"
	WriteUpdate = "update"
	WriteDelete = "delete"
)

// Gap is an interval in which things could be done unseen.
type Gap struct {
	Site string `json:"site"`
	Seq  uint64 `json:"seq"`
	// Since is absent before the log began, and Until while the interval lasts.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Reason is one of the Gap constants.
	Reason string `json:"reason"`
	// Watched are the namespaces that were watched all the same.
	Watched []string `json:"watched,omitempty"`
	// Kinds are those that could not be read. Every other was watched.
	Kinds []string `json:"kinds,omitempty"`
	// Detail is what a hub says of the site.
	Detail string `json:"detail,omitempty"`
	// Words is set by Page.AddWords.
	Words string `json:"words,omitempty"`
}

// Why an interval was not watched.
const (
	GapBeforeLog       = "BeforeLog"
	GapLogReplaced     = "LogReplaced"
	GapEngineDown      = "EngineDown"
	GapWatchFailed     = "WatchFailed"
	GapOtherNamespaces = "OtherNamespaces"
	GapKindsUnread     = "KindsUnread"
	GapSiteSilent      = "SiteSilent"
	GapSiteAlarm       = "SiteAlarm"
	GapSiteBehind      = "SiteBehind"
	// GapMany spans the earliest gaps of a range that has too many to list.
	GapMany = "Many"
)
