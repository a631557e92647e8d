package convert

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/utils/lru"

	"github.com/opslog/opslog/events/record"
)

const (
	digestLength = 32
	// keptDeletions is how many deleted objects are kept from being remembered
	// again by a reply that was still on its way.
	keptDeletions = 4096
)

// Converter projects objects, and remembers what the digests of live ones stand
// for. It is safe for concurrent use.
type Converter struct {
	key     []byte
	deleted *lru.Cache

	mu sync.RWMutex
	// objects holds the secrets of each object, by UID within a name.
	objects map[record.Ref]map[string]*holding
	values  map[string]*heldValue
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

type heldValue struct {
	secret
	holders map[scope]int
}

// holding keeps an object's previous generation too, because a decision may
// have been made on it, or may be putting it back.
type holding struct{ current, previous version }

type version struct {
	generation      int64
	resourceVersion string
	secrets         secrets
}

// New returns a vault that digests with key. Whoever has the key and the
// log can test guesses of a value.
func New(key []byte) *Converter {
	return &Converter{
		key:       slices.Clone(key),
		deleted:   lru.New(keptDeletions),
		objects:   map[record.Ref]map[string]*holding{},
		values:    map[string]*heldValue{},
		sensitive: map[string]int{},
	}
}

// Digest returns what stands for value in the log. An empty value stays empty.
func (cv *Converter) Digest(value string) string {
	if value == "" {
		return ""
	}
	mac := hmac.New(sha256.New, cv.key)
	mac.Write([]byte(value))
	return record.DigestPrefix + hex.EncodeToString(mac.Sum(nil))[:digestLength]
}

// Forget drops the values of every object of that name.
func (cv *Converter) Forget(ref record.Ref) {
	cv.mu.Lock()
	defer cv.mu.Unlock()
	for uid := range cv.objects[ref] {
		cv.drop(ref, uid)
	}
}

// Deleted drops the values of one object for good, and spares a successor of the same name.
func (cv *Converter) Deleted(ref record.Ref, uid string) {
	cv.mu.Lock()
	defer cv.mu.Unlock()
	if cv.objects[ref][uid] != nil {
		cv.deleted.Add(uid, nil)
		cv.drop(ref, uid)
	}
}

func (cv *Converter) drop(ref record.Ref, uid string) {
	held := cv.objects[ref][uid]
	cv.count(ref, held.current.secrets, -1)
	cv.count(ref, held.previous.secrets, -1)
	if delete(cv.objects[ref], uid); len(cv.objects[ref]) == 0 {
		delete(cv.objects, ref)
	}
}

// remember holds the secrets of one version of an object. Informers and the
// executor both project, so versions arrive in any order.
func (cv *Converter) remember(o *record.Object, found secrets) {
	cv.mu.Lock()
	defer cv.mu.Unlock()
	if _, gone := cv.deleted.Get(o.UID); gone {
		return
	}
	if cv.objects[o.Ref] == nil {
		cv.objects[o.Ref] = map[string]*holding{}
	}
	held := cv.objects[o.Ref][o.UID]
	if held == nil {
		held = &holding{}
		cv.objects[o.Ref][o.UID] = held
	}

	var replaced version
	switch next := (version{o.Generation, o.ResourceVersion, found}); {
	case next.generation > held.current.generation:
		replaced, held.previous, held.current = held.previous, held.current, next
	case next.generation == held.current.generation:
		if order, err := resourceversion.CompareResourceVersion(next.resourceVersion, held.current.resourceVersion); err == nil && order < 0 {
			return
		}
		replaced, held.current = held.current, next
	case next.generation >= held.previous.generation:
		replaced, held.previous = held.previous, next
	default:
		return
	}
	cv.count(o.Ref, found, +1)
	cv.count(o.Ref, replaced.secrets, -1)
}

func (cv *Converter) count(holder record.Ref, set secrets, change int) {
	for digest, s := range set {
		if cv.values[digest] == nil {
			cv.values[digest] = &heldValue{secret: s, holders: map[scope]int{}}
		}
		holders := cv.values[digest].holders
		for _, in := range scopesOfValue(holder, s) {
			if holders[in] += change; holders[in] == 0 {
				delete(holders, in)
			}
		}
		if len(holders) == 0 {
			delete(cv.values, digest)
		}
		for _, text := range s.spellings {
			if cv.sensitive[text] += change; cv.sensitive[text] == 0 {
				delete(cv.sensitive, text)
			}
		}
	}
}

// lookUpIn knows only the values that are held in one of the scopes.
func (cv *Converter) lookUpIn(scopes []scope, digest string) (secret, bool) {
	digest, _, _ = strings.Cut(digest, record.OutlineMark)
	cv.mu.RLock()
	defer cv.mu.RUnlock()
	if held := cv.values[digest]; held != nil && slices.ContainsFunc(scopes, func(in scope) bool { return held.holders[in] > 0 }) {
		return held.secret, true
	}
	return secret{}, false
}

func (cv *Converter) lookUp(digest string) (secret, bool) {
	digest, _, _ = strings.Cut(digest, record.OutlineMark)
	cv.mu.RLock()
	defer cv.mu.RUnlock()
	if held := cv.values[digest]; held != nil {
		return held.secret, true
	}
	return secret{}, false
}
