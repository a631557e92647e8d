package proof

import "fmt"

// Fault is the first place at which records are not as they were signed.
type Fault struct {
	// First and Last bound the first bad record. They differ where the evidence
	// cannot tell which it is, and are 0 if no record is at fault but a signature.
	First   uint64 `json:"first"`
	Last    uint64 `json:"last"`
	Problem string `json:"problem"`
}

func (f *Fault) Error() string { return f.Problem }

// Faultf returns a fault of one record.
func Faultf(seq uint64, format string, args ...any) *Fault {
	return &Fault{First: seq, Last: seq, Problem: fmt.Sprintf(format, args...)}
}

// Rewritten returns the fault of records whose links are sound, but whose root is not the one that was signed.
func Rewritten(first, last uint64) *Fault {
	if first >= last {
		return Faultf(last, "record %d was changed: it does not give the root that was signed", last)
	}
	return &Fault{First: first, Last: last, Problem: fmt.Sprintf("the log was rewritten somewhere in records %d to %d: they do not give the root that was signed", first, last)}
}
