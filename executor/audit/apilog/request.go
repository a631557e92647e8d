package apilog

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/audit"
)

// audited has the writes that leave an entry.
var audited = map[record.Kind][]string{
	record.KindCluster:             {audit.WriteCreate, audit.WriteUpdate, audit.WriteDelete},
	record.KindOpsRequest:          {audit.WriteCreate, audit.WriteUpdate, audit.WriteDelete},
	record.KindOpsRollout:          {audit.WriteCreate, audit.WriteUpdate, audit.WriteDelete},
	record.KindBackup:              {audit.WriteCreate, audit.WriteUpdate, audit.WriteDelete},
	record.KindParameter:           {audit.WriteCreate, audit.WriteUpdate},
	record.KindComponentDefinition: {audit.WriteUpdate, audit.WriteDelete},
	record.KindComponentVersion:    {audit.WriteUpdate, audit.WriteDelete},
	record.KindClusterDefinition:   {audit.WriteUpdate, audit.WriteDelete},
	record.KindShardingDefinition:  {audit.WriteUpdate, audit.WriteDelete},
	record.KindPod:                 {audit.WriteDelete},
	record.KindClaim:               {audit.WriteDelete},
}

var kindOf = func() map[schema.GroupResource]record.Kind {
	byResource := map[schema.GroupResource]record.Kind{}
	for kind := range audited {
		resource, _ := kinds.Resource(kind)
		byResource[resource.GroupResource()] = kind
	}
	return byResource
}()

// A request is a Request with its evidence. Its size has a bound, so it may be kept.
type request struct {
	Request
	done time.Time
	// action is one of the audit.Write constants. It is empty in a write of the status, which only shows a version.
	action  string
	manager string
	// prefix is the generateName of a creation. cluster is set if a body names it, and stranger if a body shows that it has none.
	prefix, cluster string
	stranger        bool
	patch           patch
	// base is the resourceVersion that an update replaced.
	base uint64

	// timedOut marks one that the server or its client gave up on. It may have been stored all the same.
	timedOut bool
	// collection marks a deletecollection, and selective one that may have spared any object.
	collection, selective bool
	// mayBeDry marks a deletion whose options were not logged, and claimsDry one that has dryRun in its URI all the same.
	mayBeDry, claimsDry bool

	// The rest comes from the response.
	uid        string
	generation int64
	version    uint64
	// hasStamps says that managedFields were logged, and stamped that the manager's own entry dates from this request.
	hasStamps, stamped bool
	// raised says that the log shows the version that it replaced, with a lower generation.
	raised bool
	// began says that the response dates the deletion to this request, and repeats that it dates it earlier.
	began, repeats bool
}

// requestsOf calls take for each object of an audited kind that an event wrote to, with its spec if the response has it.
func requestsOf(e *event, file string, line int, take func(r request, spec []byte)) error {
	kind, ours := kindOf[schema.GroupResource{Group: e.ObjectRef.APIGroup, Resource: e.ObjectRef.Resource}]
	timedOut := e.ResponseStatus.Code == http.StatusGatewayTimeout
	succeeded := e.Stage == "ResponseComplete" && e.ResponseStatus.Code/100 == 2
	verb, writes := verbOf(e)
	if !ours || !writes || !succeeded && !timedOut {
		return nil
	}
	r := newRequest(e, kind, verb)
	r.File, r.Line, r.timedOut = file, line, timedOut
	if kind == record.KindPod || kind == record.KindClaim {
		// A kubelet only finishes a deletion that another began.
		if r.action != audit.WriteDelete || strings.HasPrefix(r.User, "system:node:") && verb != VerbEvict {
			return nil
		}
	}
	_, rawQuery, _ := strings.Cut(e.RequestURI, "?")
	query, _ := url.ParseQuery(rawQuery) // The API server too drops a pair that it cannot parse.
	product, _, _ := strings.Cut(r.UserAgent, "/")
	r.manager = managerName(cmp.Or(query.Get("fieldManager"), product))
	r.selective = r.collection && (query.Get("labelSelector") != "" || query.Get("fieldSelector") != "" || query.Has("limit"))
	dry, err := r.readRequest(e, query.Has("dryRun"))
	if dry || err != nil {
		return err
	}
	return r.readResponse(e, take)
}

// verbOf returns an empty verb for a write of the status.
func verbOf(e *event) (verb string, writes bool) {
	updates := e.Verb == "update" || e.Verb == "patch"
	switch subresource := e.ObjectRef.Subresource; {
	case subresource == "eviction":
		return VerbEvict, e.Verb == "create"
	case subresource != "":
		return "", subresource == "status" && updates
	case e.Verb == "create", updates && e.ResponseStatus.Code == http.StatusCreated:
		return audit.WriteCreate, true
	case updates:
		return audit.WriteUpdate, true
	}
	return audit.WriteDelete, e.Verb == "delete" || e.Verb == "deletecollection"
}

func newRequest(e *event, kind record.Kind, verb string) request {
	r := request{
		Request: Request{
			Time: e.RequestReceivedTimestamp.UTC(), Verb: verb, Kind: string(kind),
			Namespace: clip(e.ObjectRef.Namespace), Name: clip(e.ObjectRef.Name),
			User: clip(e.User.Username), UserAgent: clip(e.UserAgent), AuditID: clip(e.AuditID),
		},
		done: e.StageTimestamp, action: verb, collection: e.Verb == "deletecollection",
		// The status of a deletion has the UID at every level, if the object went at once.
		uid: clip(e.ResponseStatus.Details.UID),
	}
	if verb == VerbEvict {
		r.action = audit.WriteDelete
	}
	if e.Verb == "update" {
		r.base = versionNumber(e.ObjectRef.ResourceVersion)
	}
	if as := e.ImpersonatedUser.Username; as != "" {
		r.User, r.Impersonator = clip(as), r.User
	}
	if last := len(e.SourceIPs) - 1; last >= 0 {
		r.SourceIP, r.ForwardedFor = clip(e.SourceIPs[last]), clip(strings.Join(e.SourceIPs[:last], ", "))
	}
	return r
}

func (r *request) audited() bool { return slices.Contains(audited[record.Kind(r.Kind)], r.action) }

// precedes reports whether r was over before other began. Two files may come from servers whose clocks differ.
func (r *request) precedes(other *request) bool {
	if r.File != other.File {
		return r.done.Add(slack).Before(other.Time)
	}
	return r.done.Before(other.Time)
}

// clip copies text that is to be kept, so that it holds on to no long line.
func clip(text string) string {
	const most = 1024
	return strings.Clone(text[:min(len(text), most)])
}

// managerName drops what follows the program's name: KubeBlocks' manager is "KubeBlocks unknown (linux".
func managerName(manager string) string {
	name, _, _ := strings.Cut(manager, " ")
	return clip(name)
}

// versionNumber returns 0 for a resourceVersion that is absent.
func versionNumber(resourceVersion string) uint64 {
	number, err := strconv.ParseUint(resourceVersion, 10, 64)
	if err != nil {
		return 0
	}
	return number
}
