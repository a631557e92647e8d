package store

import (
	"strconv"
	"strings"

	"github.com/opslog/opslog/events/record"
)

// The first part of a key names its table. The parts that follow are in the comments.
const (
	tableCursor     = "cursor"
	tableEpochs     = "epoch" // seq
	tableLastEpoch  = "last-epoch"
	tableRecords    = "record"      // seq
	tableHistory    = "history"     // namespace, cluster, seq
	tableObjects    = "object"      // kind, namespace, name
	tableLive       = "live"        // the same, of objects that exist
	tableMembers    = "member"      // namespace, cluster, kind, name
	tableShared     = "shared"      // kind, namespace, name
	tableEvents     = "event"       // UID of the object it is about, reason, and the signer if there is one
	tableOps        = "op"          // namespace, cluster, UID
	tableOpNames    = "op-name"     // namespace, name, seq of its first record
	tableOpenOps    = "op-open"     // namespace, cluster, UID
	tableOngoing    = "op-ongoing"  // the same, of unfinished ops
	tableAwaiting   = "op-awaiting" // the same, of unfinished ops that depend on others
	tableCommands   = "command"     // UID of the op, verb
	tableDeliveries = "delivery"    // command, parcel
	tableScope      = "scope"
	tableSetbacks   = "setback"  // seq
	tableDecided    = "decided"  // namespace, cluster
	tableClusters   = "clusters" // namespace, cluster
)

// separator ends every part of a key, so that a key is also the prefix of its own rows only.
const separator = "\x00"

// A clusterName is free text, so a part may hold the separator.
var escaper = strings.NewReplacer(separator, "\x01\x01", "\x01", "\x01\x02")

func key(parts ...string) string {
	var b strings.Builder
	b.Grow(96)
	for _, part := range parts {
		if strings.IndexByte(part, 0) >= 0 || strings.IndexByte(part, 1) >= 0 {
			part = escaper.Replace(part)
		}
		b.WriteString(part)
		b.WriteString(separator)
	}
	return b.String()
}

func refKey(table string, ref record.Ref) string {
	return key(table, string(ref.Kind), ref.Namespace, ref.Name)
}

// namespacePrefix selects a table's rows of one namespace, or of all if it is empty.
func namespacePrefix(table, namespace string) string {
	if namespace == "" {
		return key(table)
	}
	return key(table, namespace)
}

func lastPart(key string) string {
	key = strings.TrimSuffix(key, separator)
	return key[strings.LastIndex(key, separator)+1:]
}

// seqPart writes a sequence so that keys sort by it.
func seqPart(seq uint64) string {
	digits := strconv.FormatUint(seq, 10)
	return "00000000000000000000"[len(digits):] + digits
}

// prefixEnd returns a key above all that begin with prefix. No UTF-8 text holds the byte.
func prefixEnd(prefix string) string { return prefix + "\xff" }

// RecordKeys bounds the keys of the records, which are written in rising order.
func RecordKeys() (low, high string) { return key(tableRecords), prefixEnd(key(tableRecords)) }
