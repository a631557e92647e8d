package browser

import (
	"net/url"
	"slices"
	"testing"
)

func TestAClickFollowsATargetThatMovesAway(t *testing.T) {
	// The buttons change places as the pointer comes down for the first time.
	p := Open(t, "data:text/html,"+url.PathEscape(`<button>right</button><button>wrong</button><script>
		const clicked = [];
		addEventListener("click", (event) => clicked.push(event.target.textContent));
		addEventListener("pointerover", () => document.body.append(document.querySelector("button")), {once: true});
	</script>`))
	p.Click("button", "right")
	if got := Eval[[]string](p, "clicked"); !slices.Equal(got, []string{"right"}) {
		t.Errorf("clicked %q", got)
	}
}
