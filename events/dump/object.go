package dump

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

// object converts one object, unless its kind is not recorded.
func (r *reader) object(content fields, at time.Time, gone bool) error {
	u := &unstructured.Unstructured{Object: content}
	if u.GetKind() == "" {
		return errors.New("it has no kind, so it is not a Kubernetes object; " + expected)
	}
	if u.GetAPIVersion() == "events.k8s.io/v1" {
		asCoreEvent(u)
	}
	row, recorded := kinds.Find(u.GetAPIVersion(), u.GetKind())
	if !recorded {
		r.others.Insert(u.GroupVersionKind().GroupKind().String())
		return nil
	}
	kind := row.Kind
	u.SetKind(kind.Name())
	if u.SetName(cmp.Or(u.GetName(), strings.TrimRight(u.GetGenerateName(), "-."))); u.GetName() == "" {
		return fmt.Errorf("the %s has no metadata.name; is the file cut short?", kind)
	}
	if !row.ClusterScoped && u.GetNamespace() == "" {
		u.SetNamespace("default")
	}
	// Names go into the commands that an answer suggests.
	badName := len(validation.IsDNS1123Subdomain(u.GetName())) > 0
	badNamespace := len(validation.IsDNS1123Label(cmp.Or(u.GetNamespace(), "default"))) > 0
	if kind != record.KindEvent && (badName || badNamespace) {
		return fmt.Errorf("no API server accepts a %s named %.80q in namespace %.80q", kind, u.GetName(), u.GetNamespace())
	}
	own := readTimes(content)
	o, err := r.converter.Object(u)
	if err != nil {
		return err
	}
	r.kinds.Insert(kind)
	if o != nil {
		// A tidied dump has no UIDs.
		o.UID, o.Gone, own = cmp.Or(o.UID, o.Namespace+"/"+o.String()), gone, later(own, o.Deleting)
		r.observations = append(r.observations, observation{Entry{at, o}, own})
	}
	r.latest = later(r.latest, own)
	return nil
}

// asCoreEvent renames the fields of what `kubectl get events.events.k8s.io` prints.
func asCoreEvent(u *unstructured.Unstructured) {
	u.SetAPIVersion("v1")
	for from, to := range map[string]string{"regarding": "involvedObject", "note": "message",
		"deprecatedFirstTimestamp": "firstTimestamp", "deprecatedLastTimestamp": "lastTimestamp"} {
		u.Object[to] = u.Object[from]
	}
}

// attachEvents gives each Event the Cluster of the object that it is about,
// wherever in the file that is, and drops the secrets of that Cluster from it.
func (r *reader) attachEvents() {
	subjects := map[record.Ref]*record.Object{}
	for _, s := range r.observations {
		subjects[s.Object.Ref] = s.Object
	}
	for _, s := range r.observations {
		e := s.Object.Event
		if e == nil {
			continue
		}
		e.Message, e.About.Namespace = r.converter.Scrub(e.Message), cmp.Or(e.About.Namespace, s.Object.Namespace)
		if subject := subjects[e.About]; subject != nil && subject.Namespace == s.Object.Namespace {
			s.Object.Cluster = subject.Cluster
			if e.AboutUID == "" || subject.UID == subject.Namespace+"/"+subject.String() {
				e.AboutUID = subject.UID
			}
		}
	}
}
