package project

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

// Vault projects objects, and remembers what the digests of live ones stand
// for. It is safe for concurrent use.
type Vault struct {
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

// NewVault returns a vault that digests with key. Whoever has the key and the
// log can test guesses of a value.
func NewVault(key []byte) *Vault {
	return &Vault{
		key:       slices.Clone(key),
		deleted:   lru.New(keptDeletions),
		objects:   map[record.Ref]map[string]*holding{},
		values:    map[string]*heldValue{},
		sensitive: map[string]int{},
	}
}

// Digest returns what stands for value in the log. An empty value stays empty.
func (v *Vault) Digest(value string) string {
	if value == "" {
		return ""
	}
	mac := hmac.New(sha256.New, v.key)
	mac.Write([]byte(value))
	return record.DigestPrefix + hex.EncodeToString(mac.Sum(nil))[:digestLength]
}

// Forget drops the values of every object of that name.
func (v *Vault) Forget(ref record.Ref) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for uid := range v.objects[ref] {
		v.drop(ref, uid)
	}
}

// Deleted drops the values of one object for good, and spares a successor of the same name.
func (v *Vault) Deleted(ref record.Ref, uid string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.objects[ref][uid] != nil {
		v.deleted.Add(uid, nil)
		v.drop(ref, uid)
	}
}

func (v *Vault) drop(ref record.Ref, uid string) {
	held := v.objects[ref][uid]
	v.count(ref, held.current.secrets, -1)
	v.count(ref, held.previous.secrets, -1)
	if delete(v.objects[ref], uid); len(v.objects[ref]) == 0 {
		delete(v.objects, ref)
	}
}

// remember holds the secrets of one version of an object. Informers and the
// executor both project, so versions arrive in any order.
func (v *Vault) remember(o *record.Object, found secrets) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if _, gone := v.deleted.Get(o.UID); gone {
		return
	}
	if v.objects[o.Ref] == nil {
		v.objects[o.Ref] = map[string]*holding{}
	}
	held := v.objects[o.Ref][o.UID]
	if held == nil {
		held = &holding{}
		v.objects[o.Ref][o.UID] = held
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
	v.count(o.Ref, found, +1)
	v.count(o.Ref, replaced.secrets, -1)
}

func (v *Vault) count(holder record.Ref, set secrets, change int) {
	for digest, s := range set {
		if v.values[digest] == nil {
			v.values[digest] = &heldValue{secret: s, holders: map[scope]int{}}
		}
		holders := v.values[digest].holders
		for _, in := range scopesOfValue(holder, s) {
			if holders[in] += change; holders[in] == 0 {
				delete(holders, in)
			}
		}
		if len(holders) == 0 {
			delete(v.values, digest)
		}
		for _, text := range s.spellings {
			if v.sensitive[text] += change; v.sensitive[text] == 0 {
				delete(v.sensitive, text)
			}
		}
	}
}

// lookUpIn knows only the values that are held in one of the scopes.
func (v *Vault) lookUpIn(scopes []scope, digest string) (secret, bool) {
	digest, _, _ = strings.Cut(digest, record.OutlineMark)
	v.mu.RLock()
	defer v.mu.RUnlock()
	if held := v.values[digest]; held != nil && slices.ContainsFunc(scopes, func(in scope) bool { return held.holders[in] > 0 }) {
		return held.secret, true
	}
	return secret{}, false
}

func (v *Vault) lookUp(digest string) (secret, bool) {
	digest, _, _ = strings.Cut(digest, record.OutlineMark)
	v.mu.RLock()
	defer v.mu.RUnlock()
	if held := v.values[digest]; held != nil {
		return held.secret, true
	}
	return secret{}, false
}
