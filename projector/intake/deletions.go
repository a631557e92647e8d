package intake

import (
	"slices"
	"sync"
	"time"

	"k8s.io/utils/lru"

	"github.com/opslog/opslog/events/record"
)

const (
	// admissionTime is the longest that a request can go on after one webhook has admitted it: another may take 30 seconds.
	admissionTime = 35 * time.Second
	// deliveryTime is how long after the last request its effect may still be seen.
	deliveryTime = time.Minute
)

// DeleteRequest is a request to delete or evict an object, which the webhook has admitted. It may yet be refused.
type DeleteRequest struct {
	Ref record.Ref
	// UID and Version are those of the object as the request found it. An eviction has at most a UID.
	UID      string
	Version  uint64
	Eviction bool
	User     string
	// Controller says that the user is KubeBlocks or Kubernetes' garbage collector.
	Controller bool

	admitted time.Time
}

// deleteRequests waits for the deletions that requests lead to. It is in memory only, so a refused request leaves nothing.
type deleteRequests struct {
	// mu is not the gate's, which is held while the log is slow. The API server waits for the webhook.
	mu     sync.Mutex
	byName *lru.Cache
}

// Admitted notes a request, so that the record of the deletion names its user. It must be called before the request goes on.
func (g *Gate) Admitted(request DeleteRequest) { g.deletions.add(request, time.Now()) }

func (d *deleteRequests) add(request DeleteRequest, now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	request.admitted = now
	requests := slices.DeleteFunc(d.of(request.Ref), func(earlier DeleteRequest) bool {
		repeated := earlier.User == request.User && earlier.UID == request.UID && earlier.Version <= request.Version
		return repeated || now.Sub(earlier.admitted) > deliveryTime
	})
	d.byName.Add(request.Ref, append(requests, request))
}

func (d *deleteRequests) of(ref record.Ref) []DeleteRequest {
	stored, _ := d.byName.Get(ref)
	requests, _ := stored.([]DeleteRequest)
	return requests
}

// attribute sets Deletion in o, which is the first version of an object that shows its deletion.
func (d *deleteRequests) attribute(o *record.Object, now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var fitting, others []DeleteRequest
	for _, request := range d.of(o.Ref) {
		switch {
		case now.Sub(request.admitted) > deliveryTime:
		case request.UID != "" && request.UID != o.UID:
			others = append(others, request)
		case !request.Eviction || o.EvictedByRequest():
			fitting = append(fitting, request)
		}
	}
	if d.byName.Remove(o.Ref); len(others) > 0 {
		d.byName.Add(o.Ref, others)
	}
	if len(fitting) > 0 {
		o.Deletion = deletionBy(fitting)
	}
}

// deletionBy leaves out the requests that cannot have succeeded. They are in the order of their admission.
func deletionBy(requests []DeleteRequest) *record.Deletion {
	var version uint64
	for _, request := range requests {
		version = max(version, request.Version)
	}
	// The API server asks again if the object has changed meanwhile.
	requests = slices.DeleteFunc(requests, func(r DeleteRequest) bool { return !r.Eviction && r.Version < version })
	last, deletion := requests[len(requests)-1], &record.Deletion{Controller: true}
	for _, request := range requests {
		if last.admitted.Sub(request.admitted) <= admissionTime {
			deletion.Users, deletion.Controller = append(deletion.Users, request.User), deletion.Controller && request.Controller
		}
	}
	slices.Sort(deletion.Users)
	deletion.Users = slices.Compact(deletion.Users)
	return deletion
}
