package proof

import (
	"math/bits"

	"golang.org/x/mod/sumdb/tlog"
)

// lag is how many records may be appended between a checkpoint's signing and
// its storing. It is well above what the appender can have queued.
const lag = 1 << 16

// frontier computes the roots of a growing tree in bounded memory.
type frontier struct {
	size uint64
	// peaks are the complete subtrees of the first size-len(recent) leaves, largest first.
	peaks  []tlog.Hash
	recent []tlog.Hash
}

func (f *frontier) add(leaf tlog.Hash) {
	f.size, f.recent = f.size+1, append(f.recent, leaf)
	if len(f.recent) > lag {
		f.settle()
	}
}

// settle moves the oldest recent leaf into the peaks.
func (f *frontier) settle() {
	f.peaks = grow(f.peaks, f.size-uint64(len(f.recent)), f.recent[0])
	f.recent = f.recent[1:]
}

func grow(peaks []tlog.Hash, index uint64, hash tlog.Hash) []tlog.Hash {
	for range bits.TrailingZeros64(^index) {
		hash, peaks = tlog.NodeHash(peaks[len(peaks)-1], hash), peaks[:len(peaks)-1]
	}
	return append(peaks, hash)
}

func (f *frontier) reaches(size uint64) bool { return size >= f.size-uint64(len(f.recent)) }

// rootAt returns the root of the first size leaves, which the frontier must reach.
func (f *frontier) rootAt(size uint64) tlog.Hash {
	peaks := append([]tlog.Hash(nil), f.peaks...)
	settled := f.size - uint64(len(f.recent))
	for i, leaf := range f.recent[:size-settled] {
		peaks = grow(peaks, settled+uint64(i), leaf)
	}
	root := peaks[len(peaks)-1]
	for i := len(peaks) - 2; i >= 0; i-- {
		root = tlog.NodeHash(peaks[i], root)
	}
	return root
}

// forget gives up the roots of smaller trees than size.
func (f *frontier) forget(size uint64) {
	for f.size-uint64(len(f.recent)) < size {
		f.settle()
	}
}
