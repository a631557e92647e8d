package log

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
