package store

import (
	"encoding/hex"
	"errors"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/opslog/opslog/events/record"
)

// A row holds a record's hash, and then those of the subtrees that the record completes.
const tableTree = "tree" // seq

// cachedHashes bounds what one reader of the tree remembers. Neighbours share most of their proofs.
const cachedHashes = 1 << 14

// GrowTree adds r, which follows the last record, to the log's Merkle tree.
func (tx *Tx) GrowTree(r *record.Record) {
	var leaf tlog.Hash
	_, err := hex.Decode(leaf[:], []byte(r.Hash))
	tx.check(err)
	hashes, err := tlog.StoredHashesForRecordHash(int64(r.Seq-1), leaf, treeReader{tx: tx})
	tx.check(err)
	row := make([]byte, 0, len(hashes)*tlog.HashSize)
	for _, hash := range hashes {
		row = append(row, hash[:]...)
	}
	tx.check(tx.table.Set(key(tableTree, seqPart(r.Seq)), row))
}

// Tree reads the log's Merkle tree. Views of an excerpt have none.
func (tx *Tx) Tree() tlog.HashReader { return treeReader{tx, map[int64]tlog.Hash{}} }

var errNoHash = errors.New("the tree lacks a hash")

type treeReader struct {
	tx    *Tx
	cache map[int64]tlog.Hash
}

func (t treeReader) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	if len(t.cache) > cachedHashes {
		clear(t.cache)
	}
	hashes := make([]tlog.Hash, len(indexes))
	for i, index := range indexes {
		hash, cached := t.cache[index]
		if !cached {
			level, n := tlog.SplitStoredHashIndex(index)
			seq := uint64(n+1) << level
			row := t.tx.get(key(tableTree, seqPart(seq)))
			if len(row) < (level+1)*tlog.HashSize {
				return nil, fmt.Errorf("record %d: %w", seq, errNoHash)
			}
			if copy(hash[:], row[level*tlog.HashSize:]); t.cache != nil {
				t.cache[index] = hash
			}
		}
		hashes[i] = hash
	}
	return hashes, nil
}
