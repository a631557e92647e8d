package redact

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// quantity matches a number, a size, a duration or a percentage.
	quantity = regexp.MustCompile(`(?i)^[+-]?(\d{1,20})(?:\.\d{1,9})?( ?(?:[kmgtp]i?b?|b|[num]?s|min|[hd%]))?$`)
	// keywords are the switches and levels of common databases.
	keywords = strings.Fields(`on off true false yes no enabled disabled none auto default always never everysec
		debug verbose info notice warning warn error row mixed statement full minimal replica logical local remote_write remote_apply
		read-uncommitted read-committed repeatable-read serializable utf8 utf8mb4 latin1 utc o_direct fsync
		noeviction allkeys-lru allkeys-lfu allkeys-random volatile-lru volatile-lfu volatile-random volatile-ttl`)
)

// harmlessSetting reports whether the value of a parameter or a variable cannot be a secret, so that an audit may show it.
func harmlessSetting(name, value string) bool {
	if endsInCredential(name) {
		return false
	}
	if len(value) > 2 && strings.ContainsRune(`"'`, rune(value[0])) && value[len(value)-1] == value[0] {
		value = value[1 : len(value)-1]
	}
	if m := quantity.FindStringSubmatch(value); m != nil {
		// key_buffer_size and password_history only mention a secret, but under such a name a longer number could be a PIN.
		return !suggestsSecret(name) || m[2] != "" || len(m[1]) < minScrubbed || hasSuffix(lowerASCII(name), "size", "bytes")
	}
	return slices.Contains(keywords, lowerASCII(value))
}
