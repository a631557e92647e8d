package explain

import (
	"slices"

	"github.com/opslog/opslog/events/record"
)

// Merge joins the answers of several namespaces or sites into one.
func Merge(clock Clock, answers []Answer) Answer {
	all := Answer{Items: []Item{}, Unknown: []record.Kind{}, Clock: clock}
	for _, some := range answers {
		all.Items = append(all.Items, some.Items...)
		all.Clusters = append(all.Clusters, some.Clusters...)
		all.Failed = append(all.Failed, some.Failed...)
		all.Sites = append(all.Sites, some.Sites...)
		for _, kind := range some.Unknown {
			if !slices.Contains(all.Unknown, kind) {
				all.Unknown = append(all.Unknown, kind)
			}
		}
	}
	if len(all.Items) > 0 {
		all.Failed = nil
	}
	// The namespaces of one log lack the same kinds, in the same order. Sites do not.
	if len(all.Sites) > 0 {
		slices.Sort(all.Unknown)
	}
	SortItems(all.Items)
	all.Note = all.UnknownNote()
	return all
}

// Sites lists what a hub serves. An engine or a file is no hub, and lists none.
type Sites struct {
	Hub   bool   `json:"hub"`
	Items []Site `json:"items"`
}
