// Package redact keeps secrets out of the log, which is for ever.
//
// A Redactor puts keyed digests in the place of secret values, scrubs those
// values from free text, and fills them back into what the executor sends. It
// keeps the values in memory only. Nothing here does I/O or reads a clock.
//
// It is not a supported API.
package redact

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/utils/lru"

	"github.com/opslog/opslog/events/record"
)

// Version is raised when a value that was recorded as it is becomes a digest, or the reverse.
const Version = 1

const (
	digestLength = 32
	// keptDeletions is how many deleted objects are kept from being remembered
	// again by a reply that was still on its way.
	keptDeletions = 4096
)

// Redactor makes digests, and remembers what those of live objects stand for.
// It is safe for concurrent use.
type Redactor struct {
	key     []byte
	deleted *lru.Cache

	mu sync.RWMutex
	// objects holds the secrets of each object, by UID within a name.
	objects map[record.Ref]map[string]*generations
	values  map[string]*liveValue
	// sensitive counts the holders of each text that Scrub removes.
	sensitive map[string]int
}

// secret is what one digest stands for.
type secret struct {
	value string
	// number says that the value was a JSON number, not a string.
	number bool
	// address says that it is where a ServiceDescriptor's service is, which a Cluster of any namespace may use.
	address bool
	// spellings are the texts to scrub from messages on its account.
	spellings []string
}

// secrets is keyed by digest.
type secrets map[string]secret

func (s secrets) spellings() []string {
	var all []string
	for _, secret := range s {
		all = append(all, secret.spellings...)
	}
	return all
}

type liveValue struct {
	secret
	holders map[scope]int
}

// generations keeps an object's previous generation too, because a decision may
// have been made on it, or may be putting it back.
type generations struct{ current, previous version }

type version struct {
	generation      int64
	resourceVersion string
	secrets         secrets
}

// New returns a Redactor that digests with key. Whoever has the key and the
// log can test guesses of a value.
func New(key []byte) *Redactor {
	return &Redactor{
		key:       slices.Clone(key),
		deleted:   lru.New(keptDeletions),
		objects:   map[record.Ref]map[string]*generations{},
		values:    map[string]*liveValue{},
		sensitive: map[string]int{},
	}
}

// Digest returns what stands for value in the log. An empty value stays empty.
func (r *Redactor) Digest(value string) string {
	if value == "" {
		return ""
	}
	mac := hmac.New(sha256.New, r.key)
	mac.Write([]byte(value))
	return record.DigestPrefix + hex.EncodeToString(mac.Sum(nil))[:digestLength]
}

// Deleted drops the values of one object for good, and spares a successor of the same name.
func (r *Redactor) Deleted(ref record.Ref, uid string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.objects[ref][uid]
	if known == nil {
		return
	}
	r.deleted.Add(uid, nil)
	r.count(ref, known.current.secrets, -1)
	r.count(ref, known.previous.secrets, -1)
	if delete(r.objects[ref], uid); len(r.objects[ref]) == 0 {
		delete(r.objects, ref)
	}
}

// remember keeps the secrets of one version of an object. Informers and the
// executor both convert objects, so versions arrive in any order.
func (r *Redactor) remember(o *record.Object, found secrets) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, gone := r.deleted.Get(o.UID); gone {
		return
	}
	if r.objects[o.Ref] == nil {
		r.objects[o.Ref] = map[string]*generations{}
	}
	known := r.objects[o.Ref][o.UID]
	if known == nil {
		known = &generations{}
		r.objects[o.Ref][o.UID] = known
	}

	var replaced version
	switch next := (version{o.Generation, o.ResourceVersion, found}); {
	case next.generation > known.current.generation:
		replaced, known.previous, known.current = known.previous, known.current, next
	case next.generation == known.current.generation:
		order, err := resourceversion.CompareResourceVersion(next.resourceVersion, known.current.resourceVersion)
		if err == nil && order < 0 {
			return
		}
		replaced, known.current = known.current, next
	case next.generation >= known.previous.generation:
		replaced, known.previous = known.previous, next
	default:
		return
	}
	r.count(o.Ref, found, +1)
	r.count(o.Ref, replaced.secrets, -1)
}

func (r *Redactor) count(holder record.Ref, set secrets, change int) {
	for digest, s := range set {
		if r.values[digest] == nil {
			r.values[digest] = &liveValue{secret: s, holders: map[scope]int{}}
		}
		holders := r.values[digest].holders
		for _, in := range scopesOfValue(holder, s) {
			if holders[in] += change; holders[in] == 0 {
				delete(holders, in)
			}
		}
		if len(holders) == 0 {
			delete(r.values, digest)
		}
		for _, text := range s.spellings {
			if r.sensitive[text] += change; r.sensitive[text] == 0 {
				delete(r.sensitive, text)
			}
		}
	}
}

// lookUp knows only the values of one of the scopes.
func (r *Redactor) lookUp(scopes []scope, digest string) (secret, bool) {
	digest, _, _ = strings.Cut(digest, record.OutlineMark)
	r.mu.RLock()
	defer r.mu.RUnlock()
	if live := r.values[digest]; live != nil && slices.ContainsFunc(scopes, func(in scope) bool { return live.holders[in] > 0 }) {
		return live.secret, true
	}
	return secret{}, false
}

// Manifest returns a copy of o's manifest with digests for its secrets, and remembers those.
func (r *Redactor) Manifest(o *record.Object, manifest map[string]any) *unstructured.Unstructured {
	w := r.walker(o.Kind)
	redacted := &unstructured.Unstructured{Object: w.manifest(manifest)}
	if o.Kind == record.KindServiceDescriptor {
		w.found.markAddresses(redacted)
	}
	r.remember(o, w.found)
	// Only now are all of the object's own secrets known.
	for _, message := range w.messages {
		message.holder[message.key] = w.scrub(message.text)
	}
	return redacted
}

// Backup returns the digest of a Backup's password and the redacted manifest of its Cluster, and remembers their secrets.
// The manifest must have no status. It sets o.Spec from the Backup's own spec.
func (r *Redactor) Backup(o *record.Object, spec any, password string, cluster map[string]any) (digest string, redacted map[string]any) {
	w := r.walker(record.KindCluster)
	o.Spec = w.spec(spec)
	digest, redacted = w.text(password, place{hidden: true, secret: true}), w.manifest(cluster)
	r.remember(o, w.found)
	return digest, redacted
}

// Task returns a task's spec with digests for its secrets, and a message of the task without them. It remembers those secrets.
func (r *Redactor) Task(o *record.Object, spec any, message string) (redacted []byte, scrubbed string) {
	w := r.walker(o.Kind)
	redacted = w.spec(spec)
	r.remember(o, w.found)
	return redacted, w.scrub(message)
}

// Secret remembers the data of a Secret, only to scrub it from messages.
func (r *Redactor) Secret(o *record.Object, data map[string][]byte) {
	found := secrets{}
	for key, value := range data {
		if value := string(value); key != corev1.BasicAuthUsernameKey && scrubbable(value) {
			// The key is no digest, so Fill can never write the value anywhere.
			found[o.UID+"/"+key+"@"+o.ResourceVersion] = secret{spellings: spellings(value)}
		}
	}
	r.remember(o, found)
}

// Metadata redacts, in place, the labels and annotations that a summary keeps.
func (r *Redactor) Metadata(o *record.Object) {
	for key, value := range o.Annotations {
		o.Annotations[key] = ScrubForms(value)
	}
	for key, value := range o.Labels {
		if endsInCredential(key) {
			o.Labels[key] = r.Digest(value)
		}
	}
}
