package wait

import (
	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
)

// ExtraObject is the key, in an op's status.extras, of the object that its Waiting condition is about.
const ExtraObject = "waitsFor"

// InMessage is the key in Step.Waits of those for a Cluster's status.message. Any other key is the type of a condition.
const InMessage = "message"

// Fingerprint identifies the waits that a status shows.
func Fingerprint(shown map[string][]record.Wait) string {
	if len(shown) == 0 {
		return ""
	}
	raw, _ := json.Marshal(shown) // A wait always encodes.
	return record.ShortHash(raw)
}

// Placeholder stands in a step's body for the words of the waits under one key.
func Placeholder(key, fingerprint string) string { return "opslog-waits:" + key + ":" + fingerprint }
