package apilog

import (
	"fmt"

	"github.com/opslog/opslog/executor/explain"
)

// Mark goes before the user of a request, unless that is shown to be the writer.
func (r Result) Mark() string {
	switch r {
	case Inferred:
		return "(inferred)"
	case Ambiguous:
		return "(possibly)"
	case Conflict:
		return "(CONFLICT)"
	}
	return ""
}

// Notes says what else to know of a match.
func (m Match) Notes() (notes []string) {
	if m.Write.User != "" && m.Write.User != m.User {
		notes = append(notes, "the webhook verified "+m.Write.User)
	}
	if m.Result == Missing && m.Write.Manager != "" {
		notes = append(notes, "field manager "+m.Write.Manager)
	}
	if m.Unseen {
		notes = append(notes, fmt.Sprintf("generation %d, which opslog did not see", m.Write.Generation))
	}
	if m.Write.Skipped > 0 {
		notes = append(notes, "after "+explain.Count(int(m.Write.Skipped), "unseen edit"))
	}
	if m.More {
		notes = append(notes, "more requests fit than are listed")
	}
	return notes
}

// Notes says what else to know of a lack.
func (l Lack) Notes() (notes []string) {
	if l.Unwatched {
		notes = append(notes, "not watched then")
	}
	if l.Doubt != "" {
		notes = append(notes, l.Doubt)
	}
	return notes
}
