package record

import (
	"cmp"
	"strconv"
)

// CompareReports orders two reports of one pod's role that have one signer, or
// none. Their dates play no part: those come from a node's clock.
func CompareReports(a, b *Object) int {
	// A copy of a signed report is a new Event, and has the old number.
	if a.Event.Signer != "" {
		return cmp.Compare(a.Event.Number, b.Event.Number)
	}
	// An Event that was read from a file may have no version.
	if a.Version() == 0 || b.Version() == 0 {
		return a.Event.Last.Compare(b.Event.Last)
	}
	return cmp.Compare(a.Version(), b.Version())
}

// Version returns ResourceVersion as a number, which rises in the order in which
// the API server stored the objects of a kind. It is 0 if that is not known.
func (o *Object) Version() uint64 {
	version, _ := strconv.ParseUint(o.ResourceVersion, 10, 64)
	return version
}
