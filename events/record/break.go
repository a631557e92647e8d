package record

// Break says what became of the log before this one.
type Break struct {
	// Log is empty if no record of it could be read.
	Log string `json:"log,omitempty"`
	// Head is the last record that it is known to have had.
	Head uint64 `json:"head"`
	// Salvaged is the last record of the unbroken chain that was saved of it, and Hash is that record's.
	Salvaged uint64 `json:"salvaged"`
	Hash     string `json:"hash,omitempty"`
	// Loose counts the later records that were saved too, behind a gap.
	Loose   uint64 `json:"loose,omitempty"`
	Problem string `json:"problem"`
}
