package record

import "time"

// Delivery is what a site made of a command that came from its hub. It holds no
// part of the request, which may have secrets; the OpsRequest is recorded as any other.
type Delivery struct {
	// Command is the hash of what was signed, and Parcel names one sending of it.
	Command string `json:"command"`
	Parcel  string `json:"parcel"`
	// Sender is verified if a key that the site lists has signed.
	Sender Actor          `json:"sender,omitzero"`
	Result DeliveryResult `json:"result"`
	Reason DeliveryReason `json:"reason,omitempty"`
	Detail string         `json:"detail,omitempty"`

	// The rest is known only of a verified sender's command.
	Verb CommandVerb `json:"verb,omitempty"`
	// Kind is empty for an op. For an OpsRollout, Op is its name and Cluster has only its namespace.
	Kind    Kind      `json:"kind,omitempty"`
	Cluster Key       `json:"cluster,omitzero"`
	Op      string    `json:"op,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
	// UID is that of the object, once the command is applied.
	UID string `json:"uid,omitempty"`
}

// DeliveryResult says how far a command came.
type DeliveryResult string

// A command is Refused, or Accepted and then Applied or Refused.
const (
	DeliveryAccepted DeliveryResult = "Accepted"
	DeliveryApplied  DeliveryResult = "Applied"
	DeliveryRefused  DeliveryResult = "Refused"
)

// DeliveryReason says why a command was refused.
type DeliveryReason string

// The reasons for a refusal.
const (
	DeliveryNotOptedIn    DeliveryReason = "NotOptedIn"
	DeliveryUnsigned      DeliveryReason = "Unsigned"
	DeliveryUnknownSender DeliveryReason = "UnknownSender"
	DeliveryMalformed     DeliveryReason = "Malformed"
	DeliveryForbidden     DeliveryReason = "Forbidden"
	DeliveryWrongSite     DeliveryReason = "WrongSite"
	DeliveryReplayed      DeliveryReason = "Replayed"
	DeliveryExpired       DeliveryReason = "Expired"
	DeliveryRejected      DeliveryReason = "Rejected"
)
