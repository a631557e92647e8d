package kube

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/opslog/opslog/events/record"
)

// pastEdition is a text that a config has had.
type pastEdition struct {
	Number   int    `json:"number"`
	Checksum string `json:"checksum"`
}

const editionsKept = 16

// nextEdition returns the number of a config's new text, and its new history.
//
// A text that returns gets its number back. So when a vertical scaling is cancelled, the pods that it had yet to reach are left alone.
func nextEdition(history string, current int, before, after string) (int, string) {
	if current > 0 && before == after {
		return current, history
	}
	var past []pastEdition
	_ = json.Unmarshal([]byte(history), &past) // Without a history, every text is new.
	highest := current
	for _, edition := range past {
		// The current number is found only if someone has edited the files, and pods may have read that.
		if edition.Checksum == after && edition.Number != current {
			return edition.Number, history
		}
		highest = max(highest, edition.Number)
	}
	past = slices.DeleteFunc(past, func(edition pastEdition) bool { return edition.Checksum == after })
	past = append(past[max(len(past)+1-editionsKept, 0):], pastEdition{highest + 1, after})
	text, _ := json.Marshal(past) // It is made of numbers and strings.
	return highest + 1, string(text)
}

func checksum(files map[string]string, except []string) string {
	counted := map[string]string{}
	maps.Copy(counted, files)
	maps.DeleteFunc(counted, func(name, _ string) bool { return slices.Contains(except, name) })
	text, _ := json.Marshal(counted) // It is made of strings.
	return record.ShortHash(text)
}
