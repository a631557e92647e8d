package audit

import (
	"context"
	"iter"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/store"
)

// Signer holds what signing and verifying take beyond the views.
type Signer struct {
	// Keys returns the site's keys as they are now. Public ones are enough to verify.
	Keys func() *proof.Keys
	// Kept is the site's latest signed head, for a Signer that cannot sign.
	Kept string
	// Log yields the stored records, from the first on.
	Log func(context.Context) iter.Seq2[[]byte, error]
}

// SignedHead is the head of the views, signed when it was asked for.
type SignedHead struct {
	proof.Head
	// Checkpoint may be of fewer records where there is no private key, or empty.
	Checkpoint string   `json:"checkpoint"`
	Keys       []string `json:"keys"`
}

// Head signs the log's head, and writes nothing.
func (signer *Signer) Head(views *store.Store) (signed SignedHead, err error) {
	signed.Head, err = store.Get(views, headOf)
	keys := signer.Keys()
	if signed.Keys, signed.Checkpoint = keys.Public(), signer.Kept; err == nil && keys.CanSign() {
		signed.Checkpoint, err = keys.Checkpoint(signed.Head)
	}
	return signed, err
}

func headOf(tx *store.Tx) (proof.Head, error) {
	last, err := tx.Record(tx.Cursor().Seq)
	if err != nil {
		return proof.Head{}, err
	}
	root, err := tlog.TreeHash(int64(last.Seq), tx.Tree())
	return proof.Head{Site: last.Site, Log: last.Log, Size: last.Seq, Root: root}, err
}

// Verify checks the whole log against the views' head, and against an earlier checkpoint unless that is empty.
func (signer *Signer) Verify(ctx context.Context, views *store.Store, earlier string) (proof.Report, error) {
	head, err := signer.Head(views)
	if err != nil {
		return proof.Report{}, err
	}
	return proof.Verify(signer.Log(ctx), signer.Keys(), proof.Held{Current: head.Checkpoint, Earlier: earlier})
}
