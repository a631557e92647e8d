package record

import "regexp"

// OutlineMark follows the digest of a text that is secret only in part, such as a script with a password. After it comes
// a hash of the rest of the text, which no key affects.
const OutlineMark = "~"

// DigestPattern matches a digest, with its outline if it has one.
var DigestPattern = regexp.MustCompile(DigestPrefix + "[0-9a-f]{32}(?:" + OutlineMark + "[0-9a-f]{16})?")
