package apilog

import (
	"cmp"
	"time"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/audit"
)

// object is what is used of a logged object.
type object struct {
	Metadata struct {
		Name, GenerateName, Namespace, UID, ResourceVersion string
		Generation, DeletionGracePeriodSeconds              int64
		DeletionTimestamp                                   time.Time
		Finalizers                                          []string
		Labels                                              map[string]string
		ManagedFields                                       []struct {
			Manager, Subresource string
			Time                 time.Time
		}
	}
	Spec json.RawMessage
}

// readRequest takes in the request's body, if it was logged, and reports whether it is a dry run.
func (r *request) readRequest(e *event, dryInURI bool) (dry bool, err error) {
	switch {
	case r.action == audit.WriteDelete:
		return r.readOptions(e, dryInURI)
	case r.action == audit.WriteUpdate && e.Verb == "patch":
		r.patch = readPatch(record.Kind(r.Kind), e.RequestObject)
	case r.action == audit.WriteCreate && len(e.RequestObject) > 0:
		// The API server may have dropped what does not decode here, and then the response has to do.
		if sent := new(object); json.Unmarshal(e.RequestObject, sent) == nil {
			r.prefix, r.cluster = clip(sent.Metadata.GenerateName), sent.cluster(record.Kind(r.Kind))
		}
	}
	return dryInURI, nil
}

// readOptions follows the API server: a DELETE that has a body takes no option from its URI, and an eviction takes both.
func (r *request) readOptions(e *event, dryInURI bool) (dry bool, err error) {
	if r.Verb == VerbEvict && dryInURI {
		return true, nil
	}
	if len(e.RequestObject) == 0 {
		if r.mayBeDry = e.Level != "Request" && e.Level != "RequestResponse"; r.mayBeDry {
			r.claimsDry = dryInURI
			return false, nil
		}
		return dryInURI, nil
	}
	var options struct {
		DryRun        []string
		DeleteOptions struct{ DryRun []string }
	}
	if json.Unmarshal(e.RequestObject, &options) != nil {
		return false, errBody
	}
	return len(options.DryRun) > 0 || len(options.DeleteOptions.DryRun) > 0, nil
}

func (r *request) readResponse(e *event, take func(request, []byte)) error {
	var response struct {
		object
		Kind  string
		Items []object
	}
	if len(e.ResponseObject) > 0 && json.Unmarshal(e.ResponseObject, &response) != nil {
		return errBody
	}
	switch {
	case r.collection && response.Kind == r.Kind+"List":
		for i := range response.Items {
			take(r.with(&response.Items[i]), nil)
		}
	case r.action == audit.WriteUpdate && !response.Metadata.DeletionTimestamp.IsZero() && len(response.Metadata.Finalizers) == 0:
		// The object went with its last finalizer, so this version was never stored.
	case response.Metadata.UID != "":
		take(r.with(&response.object), response.Spec)
	default:
		r.began = r.uid != ""
		take(*r, nil)
	}
	return nil
}

// with returns the request as it concerns one object of its response.
func (r *request) with(o *object) request {
	one, meta := *r, &o.Metadata
	one.Namespace, one.Name, one.uid = clip(meta.Namespace), clip(meta.Name), clip(meta.UID)
	one.generation, one.version, one.selective = meta.Generation, versionNumber(meta.ResourceVersion), false
	one.cluster = o.cluster(record.Kind(r.Kind))
	one.stranger = one.cluster == ""

	// An object's own times count whole seconds.
	start := r.Time.Truncate(time.Second)
	for _, entry := range meta.ManagedFields {
		one.hasStamps = true
		if entry.Subresource == "" && managerName(entry.Manager) == r.manager && !entry.Time.Before(start) {
			one.stamped = true
		}
	}
	if terminating := !meta.DeletionTimestamp.IsZero(); terminating {
		asked := meta.DeletionTimestamp.Add(-time.Duration(meta.DeletionGracePeriodSeconds) * time.Second)
		// A collection is listed as it was before the request.
		one.repeats = r.collection || asked.Before(start)
	}
	// Forcing a pod out resets its deletionTimestamp, which then does not show whether another had begun.
	forced := r.Kind == string(record.KindPod) && !r.collection && meta.DeletionGracePeriodSeconds <= 1
	one.began = !one.repeats && !forced
	return one
}

// cluster returns the name of the Cluster that an object belongs to, or "".
func (o *object) cluster(kind record.Kind) string {
	labels := o.Metadata.Labels
	if kind == record.KindPod || kind == record.KindClaim {
		// The pod of a Job has the labels of the Cluster that it works for, but is no member.
		if labels[apis.LabelManagedBy] != apis.ManagedBy || labels["job-name"] != "" {
			return ""
		}
		return clip(labels[apis.LabelInstance])
	}
	var spec struct{ ClusterName string }
	_ = json.Unmarshal(o.Spec, &spec) // Without it, the label has to do.
	return clip(cmp.Or(spec.ClusterName, labels[apis.LabelInstance]))
}
