// Package apilog joins the API server's audit log to the audit trail.
//
// The log is read once, and memory grows with the trail, never with the log.
// A policy can leave any request out, so the nearest request is not taken for the
// writer: a user is named only if the evidence fits, and nobody else's does.
//
// Its types are the JSON of -o json. It is not a supported API.
package apilog

import (
	"time"

	"github.com/opslog/opslog/executor/audit"
)

// Request is a write that the API server carried out. It holds nothing of the bodies, which may have secrets.
type Request struct {
	Time time.Time `json:"time"`
	// Verb is one of the audit.Write constants, or VerbEvict.
	Verb      string `json:"verb"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	// Name is empty if the log lacks it: the name was generated, or a collection was deleted.
	Name string `json:"name"`
	// User is who acted. Impersonator, if set, is who logged in to act as that user.
	User         string `json:"user"`
	Impersonator string `json:"impersonator,omitempty"`
	// SourceIP is the peer of the connection. ForwardedFor comes from headers, which a client can make up.
	SourceIP     string `json:"sourceIP"`
	ForwardedFor string `json:"forwardedFor,omitempty"`
	UserAgent    string `json:"userAgent"`
	AuditID      string `json:"auditID"`
	File         string `json:"file"`
	Line         int    `json:"line"`
}

// VerbEvict is a deletion through a pod's eviction subresource.
const VerbEvict = "evict"

// Result says what the API server's log shows of one of our writes.
type Result string

// The results. Only the first two name a user.
const (
	// Matched means that the logged response ties the request to the write.
	Matched Result = "Matched"
	// Inferred means that one user's requests fit. It holds if the log has every writer.
	Inferred Result = "Inferred"
	// Ambiguous means that requests fit, but the evidence singles out no user.
	Ambiguous Result = "Ambiguous"
	// Conflict means that the log points to another user than the one whom the webhook verified.
	Conflict Result = "Conflict"
	// Missing means that no request fits.
	Missing Result = "Missing"
)

// Match is one of our writes, and the requests that fit it.
type Match struct {
	// Entry is the record of the audit entry that the write belongs to, and Type is that entry's.
	Entry   uint64      `json:"entry"`
	Type    string      `json:"type"`
	Cluster string      `json:"cluster"`
	Write   audit.Write `json:"write"`
	// Unseen marks a generation that the engine skipped. Its changes are among the entry's.
	Unseen   bool      `json:"unseen,omitempty"`
	Result   Result    `json:"result"`
	User     string    `json:"user,omitempty"`
	Requests []Request `json:"requests"`
	// More says that more requests fit than are listed.
	More bool `json:"more,omitempty"`
}

// Lack is a write that only the API server's log has.
type Lack struct {
	Request
	// Cluster is empty if it is not known.
	Cluster string `json:"cluster,omitempty"`
	// Unwatched says that it falls in one of our gaps.
	Unwatched bool `json:"unwatched,omitempty"`
	// Doubt, if set, says why it may need no entry.
	Doubt string `json:"doubt,omitempty"`
}

// File is what was read of one file.
type File struct {
	Name   string `json:"name"`
	Events int    `json:"events"`
	// Since and Until are the times of its earliest and latest event.
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
}

// Problem is a line that could not be read. It never quotes the line.
type Problem struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Reason string `json:"reason"`
}

// Report is the result of a join, but for the one list that grows with the log: see Join.OnlyInAPILog.
type Report struct {
	Files []File `json:"files"`
	// Incomplete says that lines could not be read. Unreadable names the first few, and UnreadableLines counts all.
	Incomplete      bool      `json:"incomplete"`
	Unreadable      []Problem `json:"unreadable"`
	UnreadableLines int       `json:"unreadableLines"`
	// Joined and OnlyInOpslog have the latest first. Outside counts our writes from times that no file covers.
	Joined       []Match `json:"joined"`
	OnlyInOpslog []Match `json:"onlyInOpslog"`
	Outside      int     `json:"outside"`
	// Unjudged counts, by user, the requests with no entry that may well have needed none, outside our gaps.
	Unjudged  map[string]int `json:"unjudged"`
	Unwatched []audit.Gap    `json:"unwatched"`
}
