package store

import "github.com/opslog/opslog/events/record"

// addJudged adds the definitions whose status the engine writes.
func (l *loader) addJudged() {
	if !l.tx.Epoch().JudgesDefinitions {
		return
	}
	for _, kind := range record.JudgedKinds {
		l.basis.Objects = append(l.basis.Objects, l.tx.seqs(key(tableShared, string(kind)))...)
	}
}
