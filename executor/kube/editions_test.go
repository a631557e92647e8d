package kube

import (
	"encoding/json"
	"slices"
	"strconv"
	"testing"
)

func TestEditions(t *testing.T) {
	var history, text string
	var edition int
	var got []int
	render := func(next string) {
		edition, history = nextEdition(history, edition, text, next)
		text, got = next, append(got, edition)
	}
	for _, next := range []string{"a", "a", "b", "a", "c", "b"} {
		render(next)
	}
	text = "edited by hand"
	render("b")
	render("a")
	render("b")
	if want := []int{1, 1, 2, 1, 3, 2, 4, 1, 4}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}

	for i := range 2 * editionsKept {
		render(strconv.Itoa(i))
	}
	render("a")
	var past []pastEdition
	if err := json.Unmarshal([]byte(history), &past); err != nil || len(past) != editionsKept || edition != 5+2*editionsKept {
		t.Errorf("a forgotten text has the number %d, and the history is %s (%v)", edition, history, err)
	}
}
