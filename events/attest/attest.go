// Package attest proves who did something to an op, a Cluster, a definition, a Parameter or a Backup.
//
// The admission webhook writes a stamp: an annotation that names the
// authenticated user. Beside it goes a seal: a keyed signature that fits only
// that user, that object and what was done. Anyone can write an annotation, so
// only a stamp whose seal fits is believed.
//
// It is not a supported API.
package attest

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/events/record"
)

// Stamper makes stamps and checks them. It is safe for concurrent use.
type Stamper struct{ key []byte }

// New returns a Stamper that seals with key.
func New(key []byte) *Stamper { return &Stamper{key: slices.Clone(key)} }

// An act is something done to an object whose author is worth knowing. To
// stamp another, add it to acts, under an annotation opslog.io/...-by.
type act struct {
	stamp string
	kind  record.Kind
	// subject returns what the author answers for, or nil if it has not been
	// done. A write that changes it is stamped, and a seal fits no other.
	subject func(u *unstructured.Unstructured) any
	// once says that only the object's creation is stamped.
	once bool
	// travels says that the object is copied between sites, or stamped by several engines, so a strange stamp is no forgery.
	travels bool
	// trigger, if set, is what a write must change to be stamped. In a new object that is from "".
	trigger func(u *unstructured.Unstructured) any
}

// mayHaveSender reports whether a sender can be the act's author. Not of a control:
// that can be set again by someone else, and the old seal would fit. But an op is aborted only once.
func (a act) mayHaveSender() bool { return a.trigger == nil || a.stamp == record.StampAborted }

// senderKeys returns the annotations that name and seal the act's sender.
func (a act) senderKeys() []string {
	return []string{a.stamp + record.SenderSuffix, a.stamp + record.SenderSuffix + record.SealSuffix}
}

// done reports whether writing u over old, which may be nil, is the act.
func (a act) done(old, u *unstructured.Unstructured) bool {
	switch {
	case old == nil:
		return a.trigger == nil || a.trigger(u) != ""
	case a.trigger != nil:
		return a.trigger(u) != a.trigger(old)
	}
	return !a.once && !reflect.DeepEqual(a.subject(u), a.subject(old))
}

var acts = append([]act{
	{stamp: record.StampSubmitted, kind: record.KindOpsRequest, subject: request, once: true},
	opsRolloutSubmitted,
	{stamp: record.StampCancelled, kind: record.KindOpsRequest, subject: cancellation},
	{stamp: record.StampEdited, kind: record.KindOpsRequest, subject: generation},
	{stamp: record.StampEdited, kind: record.KindCluster, subject: generation},
	{stamp: record.StampEdited, kind: record.KindParameter, subject: generation, travels: true},
	{stamp: record.StampEdited, kind: record.KindBackup, subject: generation, travels: true},
	{stamp: record.StampEdited, kind: record.KindComponentDefinition, subject: generationAndFiles, travels: true},
	{stamp: record.StampEdited, kind: record.KindComponentVersion, subject: generation, travels: true},
	{stamp: record.StampEdited, kind: record.KindClusterDefinition, subject: generation, travels: true},
	{stamp: record.StampEdited, kind: record.KindShardingDefinition, subject: generation, travels: true},
}, controlActs()...)

func generation(u *unstructured.Unstructured) any { return []any{u.GetGeneration(), u.Object["spec"]} }

func generationAndFiles(u *unstructured.Unstructured) any {
	files := map[string]string{}
	for key, text := range u.GetAnnotations() {
		if strings.HasPrefix(key, record.InlinePrefix) {
			files[key] = text
		}
	}
	return []any{generation(u), files}
}

func request(u *unstructured.Unstructured) any {
	spec, _ := u.Object["spec"].(map[string]any)
	spec = maps.Clone(spec)
	delete(spec, "cancel")
	return spec
}

func cancellation(u *unstructured.Unstructured) any {
	if cancel, _, _ := unstructured.NestedBool(u.Object, "spec", "cancel"); cancel {
		return true
	}
	return nil
}

// creationSkew is how far the API server's creationTimestamp may lie from the
// seal of a new object, which is admitted before it has a UID.
const creationSkew = 2 * time.Minute

// Stamp returns the annotations that u should be stored with when user writes
// it over old, which is nil for a new object. It refuses a forged stamp and a self-approval.
// Without a time, as in a dry run, the stamps get no seal.
func (s *Stamper) Stamp(kind record.Kind, old, u *unstructured.Unstructured, user string, at time.Time) (map[string]string, error) {
	if err := s.checkApproval(old, u, user); kind == record.KindOpsRequest && err != nil {
		return nil, err
	}
	annotations, before := u.GetAnnotations(), map[string]string{}
	if annotations == nil {
		annotations = map[string]string{}
	}
	// The API server sets these after admission.
	stored := u.DeepCopy()
	stored.SetUID("")
	stored.SetGeneration(1)
	if old != nil {
		before = old.GetAnnotations()
		stored.SetUID(old.GetUID())
		if stored.SetGeneration(old.GetGeneration()); !reflect.DeepEqual(old.Object["spec"], u.Object["spec"]) {
			stored.SetGeneration(old.GetGeneration() + 1)
		}
	}
	for _, a := range acts {
		if a.kind != kind {
			continue
		}
		sealKey := a.stamp + record.SealSuffix
		// A stamp of ours that came along with a copy of a manifest is merely replaced.
		if named := annotations[a.stamp]; named != "" && named != user && named != before[a.stamp] && !a.travels {
			if _, _, ours := s.openSeal(a.stamp, named, annotations[sealKey]); !ours {
				return nil, fmt.Errorf("the annotation %s is forged: it names %q and you are %q; leave it out, and opslog sets it",
					a.stamp, named, user)
			}
		}
		delete(annotations, a.stamp)
		delete(annotations, sealKey)
		if a.once && old != nil {
			restore(annotations, before, a.senderKeys()...)
		}
		switch subject := a.subject(stored); {
		case subject == nil:
		case a.done(old, stored):
			if annotations[a.stamp] = user; !at.IsZero() {
				binding := s.binding(a, stored, string(stored.GetUID()), stored.GetName())
				annotations[sealKey] = s.seal(a.stamp, user, at, s.besideSender(a, annotations, binding))
			}
		default:
			restore(annotations, before, a.stamp, sealKey)
		}
	}
	return annotations, nil
}

// restore gives some annotations the values that they had before.
func restore(annotations, before map[string]string, keys ...string) {
	for _, key := range keys {
		delete(annotations, key)
		if value, set := before[key]; set {
			annotations[key] = value
		}
	}
}

// Verified returns the user of each stamp that the webhook made for this very object, as it now is.
func (s *Stamper) Verified(kind record.Kind, u *unstructured.Unstructured) (users map[string]string) {
	annotations := u.GetAnnotations()
	for _, a := range acts {
		keys := []string{a.stamp}
		if a.mayHaveSender() {
			// A sender comes last, and so outranks the engine that wrote for them.
			keys = append(keys, a.stamp+record.SenderSuffix)
		}
		for _, key := range keys {
			if user := annotations[key]; a.kind == kind && user != "" && s.fits(a, u, key, user, annotations[key+record.SealSuffix]) {
				if users == nil {
					users = map[string]string{}
				}
				users[a.stamp] = user
			}
		}
	}
	return users
}

func (s *Stamper) fits(a act, u *unstructured.Unstructured, key, user, seal string) bool {
	at, binding, ours := s.openSeal(key, user, seal)
	if !ours {
		return false
	}
	boundTo := func(uid, name string) bool {
		alone := s.binding(a, u, uid, name)
		return binding == alone || binding == s.besideSender(a, u.GetAnnotations(), alone)
	}
	if boundTo(string(u.GetUID()), u.GetName()) {
		return true
	}
	sealedAtCreation := at.Sub(u.GetCreationTimestamp().Time).Abs() <= creationSkew
	return sealedAtCreation && (boundTo("", u.GetName()) || boundTo("", ""))
}

// binding ties a seal to one object and subject. A name that is yet to be generated is empty.
func (s *Stamper) binding(a act, u *unstructured.Unstructured, uid, name string) string {
	return s.mac("binding", a.kind, u.GetNamespace(), u.GetGenerateName(), name, uid, a.subject(u))
}

// besideSender ties the seal of a creation to the sender that it came with. Whoever removed the sender could
// otherwise pass the object off as the engine's own, and approve their own op.
func (s *Stamper) besideSender(a act, annotations map[string]string, binding string) string {
	keys := a.senderKeys()
	if !a.once || annotations[keys[0]] == "" {
		return binding
	}
	return s.mac("beside", binding, annotations[keys[0]], annotations[keys[1]])
}

// seal covers the annotation that names the user, so that it fits under no other.
func (s *Stamper) seal(key, user string, at time.Time, binding string) string {
	nanos := strconv.FormatInt(at.UnixNano(), 10)
	return nanos + "." + binding + "." + s.mac("seal", key, user, nanos, binding)
}

func (s *Stamper) openSeal(key, user, seal string) (at time.Time, binding string, ours bool) {
	nanos, rest, _ := strings.Cut(seal, ".")
	binding, _, _ = strings.Cut(rest, ".")
	n, _ := strconv.ParseInt(nanos, 10, 64)
	at = time.Unix(0, n)
	return at, binding, hmac.Equal([]byte(seal), []byte(s.seal(key, user, at, binding)))
}

func (s *Stamper) mac(parts ...any) string {
	h := hmac.New(sha256.New, s.key)
	// Digests are made with the same key. Users can read that of any text they choose, but no text of theirs holds this byte.
	h.Write([]byte{0xfe})
	_ = json.NewEncoder(h).Encode(parts) // They were decoded from JSON.
	return base64.RawURLEncoding.EncodeToString(h.Sum(nil)[:16])
}

// Sign returns a message in a form that only an engine with the same key can have made.
func (s *Stamper) Sign(message []byte) []byte {
	return slices.Concat([]byte(s.mac("message", message)+"."), message)
}

// Signed is the inverse of Sign.
func (s *Stamper) Signed(signed []byte) (message []byte, ours bool) {
	_, message, _ = bytes.Cut(signed, []byte("."))
	return message, hmac.Equal(signed, s.Sign(message))
}

// StampSender returns the annotations that name sender as the author of what the engine writes
// for them: u, over old. They stand beside the stamps, which name the engine, and outrank those.
func (s *Stamper) StampSender(
	kind record.Kind, old, u *unstructured.Unstructured, sender string, at time.Time,
) (map[string]string, error) {
	stamped, err := s.Stamp(kind, unstamped(old), unstamped(u), sender, at)
	annotations := map[string]string{}
	for _, a := range acts {
		sealed, binding, ours := s.openSeal(a.stamp, sender, stamped[a.stamp+record.SealSuffix])
		if ours && stamped[a.stamp] == sender && a.mayHaveSender() {
			key := a.stamp + record.SenderSuffix
			annotations[key], annotations[key+record.SealSuffix] = sender, s.seal(key, sender, sealed, binding)
		}
	}
	return annotations, err
}

func unstamped(u *unstructured.Unstructured) *unstructured.Unstructured {
	if u = u.DeepCopy(); u != nil {
		for _, a := range acts {
			for _, key := range append(a.senderKeys(), a.stamp) {
				unstructured.RemoveNestedField(u.Object, "metadata", "annotations", key)
			}
		}
	}
	return u
}
