package record

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
)

// DigestPrefix begins every string that stands in for a secret value.
const DigestPrefix = "opslog-digest:"

// Redacted stands where a secret was cut out of a message.
const Redacted = "[redacted]"

// OutlineMark follows the digest of a text that is secret only in part, such as a script with a password. After it comes
// a hash of the rest of the text, which no key affects.
const OutlineMark = "~"

// DigestPattern matches a digest, with its outline if it has one.
var DigestPattern = regexp.MustCompile(DigestPrefix + "[0-9a-f]{32}(?:" + OutlineMark + "[0-9a-f]{16})?")

// AnnotationSameRevision, on a pod, names a revision that means the same as the one in its label, or is "none".
// In a step's body it holds a RevisionCheck, which the executor replaces with the answer.
const AnnotationSameRevision = "opslog.io/same-revision"

// RevisionCheck asks whether a pod was labelled from the same inputs while planners could still read a text that is now a digest.
type RevisionCheck struct {
	// Inputs is JSON. With the texts in place of their digests, its ShortHash is Label if the pod is at revision Current.
	Inputs  string `json:"inputs"`
	Label   string `json:"label"`
	Current string `json:"current"`
}

// ShortHash is the hash of a revision's inputs.
func ShortHash(raw []byte) string {
	sum := sha256.Sum256(raw)
	return hex.EncodeToString(sum[:8])
}
