package log

import (
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

func TestProtocolConstantsAreTheServers(t *testing.T) {
	for ours, theirs := range map[any]any{
		headerBatchID:            server.JSBatchId,
		headerBatchSequence:      server.JSBatchSeq,
		headerBatchCommit:        server.JSBatchCommit,
		codeNoPeers:              int(server.JSClusterNoPeersErrF),
		codeReplicasNotSupported: int(server.JSStreamReplicasNotSupportedErr),
		codeStreamOffline:        int(server.JSStreamOfflineErr),
		codeBatchesDisabled:      int(server.JSAtomicPublishDisabledErr),
		codeBatchTooLarge:        int(server.JSAtomicPublishTooLargeBatchErrF),
		varzPath:                 server.VarzPath,
	} {
		if ours != theirs {
			t.Errorf("%v is %v in nats-server", ours, theirs)
		}
	}
}
