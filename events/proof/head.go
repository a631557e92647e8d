// Package proof signs the head of a log, and checks a log against signed heads.
//
// Record n is leaf n-1 of an RFC 6962 Merkle tree. A checkpoint is a signed
// note, in the C2SP tlog-checkpoint form, of the tree's size and root.
// It is not a supported API.
package proof

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/tlog"
	"k8s.io/apimachinery/pkg/util/validation"
)

const originPrefix = "opslog/"

// Head is the tree of a log's first Size records.
type Head struct {
	Site string    `json:"site"`
	Log  string    `json:"log"`
	Size uint64    `json:"size"`
	Root tlog.Hash `json:"root"`
}

// Checkpoint returns the head as a signed note.
func (k *Keys) Checkpoint(h Head) (string, error) {
	return k.Sign(fmt.Sprintf("%s%s/%s\n%d\n%s\n", originPrefix, h.Site, h.Log, h.Size, h.Root))
}

// OpenCheckpoint returns the head in a checkpoint. It does so with ErrUntrusted too.
func (k *Keys) OpenCheckpoint(checkpoint string) (Head, error) {
	text, untrusted := k.Open(checkpoint)
	if untrusted != nil && !errors.Is(untrusted, ErrUntrusted) {
		return Head{}, untrusted
	}
	// Later releases may add lines.
	if lines := strings.Split(text, "\n"); len(lines) > 3 {
		origin, ours := strings.CutPrefix(lines[0], originPrefix)
		site, log, named := strings.Cut(origin, "/")
		size, badSize := strconv.ParseUint(lines[1], 10, 62)
		root, badRoot := tlog.ParseHash(lines[2])
		if ours && named && badSize == nil && badRoot == nil && size > 0 {
			if own := k.Of(site); untrusted == nil && len(own.public) < len(k.public) {
				_, untrusted = own.Open(checkpoint)
			}
			return Head{Site: site, Log: log, Size: size, Root: root}, untrusted
		}
	}
	return Head{}, errors.New("it is not a checkpoint of opslog")
}

// ParseCheckpoint returns the head in a checkpoint, whoever signed it.
func ParseCheckpoint(checkpoint string) (Head, error) {
	head, err := (*Keys)(nil).OpenCheckpoint(checkpoint)
	if errors.Is(err, ErrUntrusted) {
		err = nil
	} else if err != nil {
		err = fmt.Errorf("it is not what opslog verify --save wrote: %w", err)
	}
	return head, err
}

// Comparable returns a fault unless h could have grown from earlier.
func (h Head) Comparable(earlier Head) *Fault {
	switch {
	case h.Site != earlier.Site || h.Log != earlier.Log:
		return Faultf(1, "the checkpoint is of log %s of site %s, and this is log %s of site %s: the log was replaced",
			earlier.Log, earlier.Site, h.Log, h.Site)
	case h.Size < earlier.Size:
		return Faultf(h.Size+1, "record %d is missing: the log ends at record %d, and a checkpoint was signed for %d",
			h.Size+1, h.Size, earlier.Size)
	}
	return nil
}

// RootThrough returns the root of the tree that ends with record seq, from
// that record's inclusion proof in h. The proof must have been checked.
func (h Head) RootThrough(seq uint64, leaf tlog.Hash, inclusion tlog.RecordProof) tlog.Hash {
	// The smaller tree is the leaf with its left siblings, and it has one for each bit that is set in its index.
	root, index, last := leaf, seq-1, h.Size-1
	for _, sibling := range inclusion {
		for index == last && index&1 == 0 && index > 0 {
			index, last = index>>1, last>>1
		}
		if index&1 == 1 {
			root = tlog.NodeHash(sibling, root)
		}
		index, last = index>>1, last>>1
	}
	return root
}

// ValidateSite reports why a name cannot be a site's.
func ValidateSite(site string) error {
	if validation.IsDNS1123Label(site) != nil {
		return fmt.Errorf("site name %q: use 1 to 63 lower-case letters, digits and hyphens, with no hyphen at either end", site)
	}
	return nil
}
