package record

import (
	"crypto/sha256"
	"encoding/hex"
)

// AnnotationReservedFor, on a volume that a rebuild has filled, holds the UID of the Cluster.
const AnnotationReservedFor = "opslog.io/reserved-for"

// Reservation names the claim that a restored volume awaits. It holds digests, since every tenant may read a volume's record.
type Reservation struct {
	Cluster string `json:"cluster"`
	Claim   string `json:"claim"`
}

// ReservationFor returns the Reservation for the name of a Cluster's claim.
func ReservationFor(clusterUID, claim string) Reservation {
	digest := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return hex.EncodeToString(sum[:8])
	}
	return Reservation{Cluster: digest(clusterUID), Claim: digest(clusterUID + "/" + claim)}
}
