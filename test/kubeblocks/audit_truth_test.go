package kubeblocks

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/store/fields"
)

const truthPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, users: [sandbox-node]}
# To delete a Parameter changes no database.
- {level: None, verbs: [delete, deletecollection], resources: [{group: parameters.kubeblocks.io}]}
- level: RequestResponse
  verbs: [create, update, patch, delete, deletecollection]
  resources:
  - {group: apps.kubeblocks.io, resources: [clusters, componentdefinitions]}
  - {group: operations.kubeblocks.io, resources: [opsrequests]}
  - {group: parameters.kubeblocks.io, resources: [parameters]}
  - {group: dataprotection.kubeblocks.io, resources: [backups]}
- level: RequestResponse
  verbs: [delete, deletecollection]
  resources: [{group: "", resources: [pods, persistentvolumeclaims]}]
- level: RequestResponse
  resources: [{group: "", resources: [pods/eviction]}]
`

// A request is a line of the API server's audit log. It is read here with none of the product's code for that.
type request struct {
	AuditID, Verb, UserAgent, RequestURI string
	Received                             time.Time `json:"requestReceivedTimestamp"`
	Answered                             time.Time `json:"stageTimestamp"`
	User                                 struct{ Username string }
	ObjectRef                            struct{ Resource, Subresource, Name string }
	ResponseStatus                       struct{ Code int }
	RequestObject                        json.RawMessage
	ResponseObject                       struct {
		Metadata metav1.ObjectMeta
		Spec     json.RawMessage
		Details  struct{ UID string }
	}
	// raced marks a deletion that was under way together with another user's request for the same name,
	// and an eviction that came soon after another's was refused: the webhook is not told of a refusal.
	raced bool
	// near describes the other requests to delete that name within a minute.
	near []string
}

func (r request) String() string {
	return fmt.Sprint(r.User.Username, " ", r.Verb, " ", r.RequestURI, " at ", r.Received.Format(time.StampMicro))
}

func (r request) manager() string {
	uri, _ := url.Parse(r.RequestURI)
	agent, _, _ := strings.Cut(r.UserAgent, "/")
	return record.ManagerName(cmp.Or(uri.Query().Get("fieldManager"), agent))
}

func (r request) version() int {
	version, _ := strconv.Atoi(r.ResponseObject.Metadata.ResourceVersion)
	return version
}

// truth holds the requests that made each change. There are several if they overlapped, so that the log cannot tell which did.
type truth map[string][]request

// changed reports whether a request is known to have made a change.
func (t truth) changed(auditID string) bool {
	for _, requests := range t {
		if len(requests) == 1 && requests[0].AuditID == auditID {
			return true
		}
	}
	return false
}

func changeName(uid string, what any) string { return fmt.Sprint(uid, " ", what) }

func nameOf(w audit.Write) string {
	switch {
	case w.Command != "":
		return changeName(w.UID, w.Command)
	case w.Verb == audit.WriteUpdate:
		return changeName(w.UID, w.Generation)
	}
	return changeName(w.UID, w.Verb)
}

// readTruth also returns the requests that timed out, which may have been stored all the same.
func readTruth(path string) (_ truth, timedOut []request, _ error) {
	text, err := os.ReadFile(path)
	var writes, deletions, tried []request
	for line := range bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]) {
		var r request
		if err := json.Unmarshal(line, &r); err != nil {
			return nil, nil, err
		}
		dryRun := strings.Contains(r.RequestURI+string(r.RequestObject), "dryRun")
		deletes := r.Verb == "delete" || r.ObjectRef.Subresource == "eviction"
		if deletes && !dryRun && r.ResponseStatus.Code != http.StatusForbidden {
			tried = append(tried, r)
		}
		switch {
		case !dryRun && r.ResponseStatus.Code == http.StatusGatewayTimeout:
			timedOut = append(timedOut, r)
		case dryRun || r.ResponseStatus.Code >= 300:
		case deletes:
			deletions = append(deletions, r)
		case r.ResponseObject.Metadata.DeletionTimestamp != nil && len(r.ResponseObject.Metadata.Finalizers) == 0:
			// The object went with its last finalizer, so this version was never stored.
		default:
			writes = append(writes, r)
		}
	}
	for i, r := range deletions {
		deletions[i].raced = slices.ContainsFunc(tried, func(other request) bool {
			sameName := other.ObjectRef.Resource == r.ObjectRef.Resource && other.ObjectRef.Name == r.ObjectRef.Name
			if sameName && other.AuditID != r.AuditID && other.Received.Sub(r.Received).Abs() < time.Minute {
				near := fmt.Sprint(other, " took ", other.Answered.Sub(other.Received), ", status ", other.ResponseStatus.Code)
				deletions[i].near = append(deletions[i].near, near)
			}
			end := other.Answered
			if other.ObjectRef == r.ObjectRef && other.ResponseStatus.Code == http.StatusTooManyRequests {
				end = end.Add(35 * time.Second)
			}
			return sameName && other.User != r.User && other.Received.Before(r.Answered) && r.Received.Before(end)
		})
	}
	t := truth{}
	t.addWrites(writes)
	t.addDeletions(deletions)
	return t, timedOut, err
}

func (t truth) addWrites(writes []request) {
	slices.SortStableFunc(writes, func(a, b request) int { return cmp.Or(a.version()-b.version(), a.Answered.Compare(b.Answered)) })
	latest := map[string]request{}
	for _, r := range writes {
		m := r.ResponseObject.Metadata
		uid := string(m.UID)
		before, known := latest[uid]
		if known && r.version() == before.version() {
			// One of the two changed nothing.
			for name, requests := range t {
				if requests[0].version() == r.version() && r.Received.Before(requests[0].Answered) && strings.HasPrefix(name, uid) {
					t[name] = append(requests, r)
				}
			}
			continue
		}
		if latest[uid] = r; !known {
			if r.ObjectRef.Resource != "componentdefinitions" {
				t[changeName(uid, audit.WriteCreate)] = []request{r}
			}
			continue
		}
		if m.Annotations[apis.AnnotationPaused] != before.ResponseObject.Metadata.Annotations[apis.AnnotationPaused] {
			t[changeName(uid, record.CommandPause)] = []request{r}
		}
		spec := func(r request) *record.Object {
			return &record.Object{Manifest: fmt.Appendf(nil, `{"spec": %s}`, r.ResponseObject.Spec)}
		}
		for _, c := range fields.SpecChanges(spec(before), spec(r)) {
			if c.Field == "cancel" {
				t[changeName(uid, record.CommandCancel)] = []request{r}
			} else {
				t[changeName(uid, m.Generation)] = []request{r}
			}
		}
	}
}

func (t truth) addDeletions(deletions []request) {
	slices.SortStableFunc(deletions, func(a, b request) int { return a.Answered.Compare(b.Answered) })
	for _, r := range deletions {
		var eviction struct {
			DeleteOptions struct{ Preconditions struct{ UID string } }
		}
		_ = json.Unmarshal(r.RequestObject, &eviction) // A deletion need not have a body.
		uid := cmp.Or(string(r.ResponseObject.Metadata.UID), r.ResponseObject.Details.UID, eviction.DeleteOptions.Preconditions.UID)
		name := changeName(uid, audit.WriteDelete)
		if first := t[name]; first == nil || r.Received.Before(first[0].Answered) {
			t[name] = append(first, r)
		}
	}
}
