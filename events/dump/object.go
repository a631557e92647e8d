package dump

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
)

// object converts one object, unless its kind is not recorded.
func (r *reader) object(content fields, at time.Time, gone bool) error {
	u := &unstructured.Unstructured{Object: content}
	if u.GetKind() == "" {
		return fmt.Errorf("it has no kind, so it is %w", errNoObject)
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
	ref := record.Ref{Kind: kind, Namespace: u.GetNamespace(), Name: u.GetName()}
	if err := checkName(ref); err != nil {
		return err
	}
	own := readTimes(content)
	o, err := r.converter.Object(u)
	if err != nil || misread(o, u) {
		if err := r.badValue(u, o, convert.Metadata(row, u), err); err != nil {
			return err
		}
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

// badValue keeps an object that cannot be read from hiding the answers that do not rest on it.
// If the Converter has refused the object, o is nil and only its metadata is known.
func (r *reader) badValue(u *unstructured.Unstructured, o, metadata *record.Object, refusal error) error {
	cluster := cmp.Or(o, metadata).Key()
	if r.unreadable[cluster] != nil {
		return nil
	}
	fault := cmp.Or(blameField(u), refusal)
	if fault == nil {
		return nil
	}
	fault = fmt.Errorf("%.200s: %w", metadata.Ref, fault)
	phase, _, _ := unstructured.NestedString(u.Object, "status", "phase")
	ofNoCluster := metadata.Kind.Definition() || metadata.Kind == record.KindOpsDefinition || metadata.Kind == record.KindOpsRollout
	switch endedOp := metadata.Kind == record.KindOpsRequest && opsv1.OpsPhase(phase).Final(); {
	case o != nil && (endedOp || ofNoCluster):
		r.passedOver = cmp.Or(r.passedOver, fault)
	case cluster != record.Key{}:
		r.unreadable[cluster] = fmt.Errorf("has an object that cannot be read, %w", fault)
	default:
		return fault
	}
	return nil
}

// checkName refuses what could do harm in the commands that an answer suggests. No command names an Event or a role.
func checkName(ref record.Ref) error {
	if slices.Contains([]record.Kind{record.KindEvent, record.KindRole, record.KindRoleBinding}, ref.Kind) {
		return nil
	}
	if len(validation.IsDNS1123Subdomain(ref.Name))+len(validation.IsDNS1123Label(cmp.Or(ref.Namespace, "default"))) > 0 {
		return fmt.Errorf("no API server accepts a %s named %.80q in namespace %.80q", ref.Kind, ref.Name, ref.Namespace)
	}
	return nil
}

// misread reports whether an object was converted in spite of a value of the wrong type. The definitions of 0.9 have other types.
func misread(o *record.Object, u *unstructured.Unstructured) bool {
	_, _, badGeneration := unstructured.NestedInt64(u.Object, "metadata", "generation")
	unreadable := o != nil && o.Unreadable != nil && u.GetAPIVersion() != oldAPI
	return unreadable || badGeneration != nil
}

// blameField names the field for which an object cannot be read, or returns nil.
func blameField(u *unstructured.Unstructured) error {
	scratch := convert.New(nil)
	return apis.BlameField(u.Object, func(part fields) error {
		named := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(part)}
		if generation, _, _ := unstructured.NestedFieldNoCopy(part, "metadata", "generation"); generation != nil {
			if _, _, err := unstructured.NestedInt64(part, "metadata", "generation"); err != nil {
				return err
			}
		}
		named.SetGroupVersionKind(u.GroupVersionKind())
		named.SetName(u.GetName())
		o, err := scratch.Object(named)
		if o != nil {
			return o.Unreadable
		}
		// The Converter's own part of the error only names the object again.
		return cmp.Or(errors.Unwrap(err), err)
	})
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
