package log

import (
	"fmt"
	"strings"

	"github.com/opslog/opslog/events/record"
)

// The parts of the JetStream API that nats.go has no names for.
const (
	headerBatchID       = "Nats-Batch-Id"
	headerBatchSequence = "Nats-Batch-Sequence"
	headerBatchCommit   = "Nats-Batch-Commit"

	codeNoPeers              = 10005
	codeReplicasNotSupported = 10074
	codeStreamOffline        = 10118
	codeBatchesDisabled      = 10174
	codeBatchTooLarge        = 10199
)

const (
	// noName is the token of a record that is about no Cluster. No Kubernetes name is "-".
	noName = "-"
	// maxToken is the length of the longest Kubernetes name.
	maxToken = 253
)

// subject returns ops.<site>.<type>.<namespace>.<cluster>.
func subject(r *record.Record) string {
	key := r.Key()
	return "ops." + r.Site + "." + string(r.Type) + "." + Token(key.Namespace) + "." + Token(key.Name)
}

// Token makes one subject token of any text. An op's clusterName is whatever
// its author typed. Valid names stay distinct; the record holds the exact one.
func Token(name string) string {
	if name == "" {
		return noName
	}
	var b strings.Builder
	for i := 0; i < len(name) && b.Len() < maxToken; i++ {
		switch c := name[i]; {
		case c >= 'a' && c <= 'z', c >= '0' && c <= '9', c == '-' && name != noName:
			b.WriteByte(c)
		case c == '.':
			b.WriteByte('_')
		default:
			fmt.Fprintf(&b, "%%%02X", c)
		}
	}
	return b.String()
}
