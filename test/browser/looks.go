package browser

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/chromedp/chromedp"
)

// A Size is that of the browser's window.
type Size struct{ Width, Height int64 }

// The sizes at which every view is checked.
var (
	Laptop = Size{1366, 800}
	Narrow = Size{390, 800}
)

// Resize sets the window's size, and waits until the page has been drawn at it.
func (p *Page) Resize(size Size) {
	p.t.Helper()
	run(p, chromedp.EmulateViewport(size.Width, size.Height))
	p.Await("innerWidth === $1", size.Width)
	p.Run("(async () => { for (let i = 0; i < 3; i++) await new Promise(requestAnimationFrame); })()")
}

// Look checks that the view fits both sizes, and that each control has a name.
// If OPSLOG_SCREENSHOTS names a folder, it saves there a picture at each size, and a dark one.
func (p *Page) Look(name string) {
	p.t.Helper()
	dir := os.Getenv("OPSLOG_SCREENSHOTS")
	save := func(suffix string) {
		if dir != "" {
			p.Run("scrollTo(0, 0)")
			p.save(filepath.Join(dir, name+suffix+".png"), chromedp.FullScreenshot(100))
		}
	}
	for _, at := range []struct {
		size   Size
		suffix string
	}{{Narrow, "-narrow"}, {Laptop, ""}} {
		p.Resize(at.size)
		if over := Eval[int](p, "document.documentElement.scrollWidth - innerWidth"); over > 0 {
			p.t.Errorf("%s is %d pixels wider than a window of %d", name, over, at.size.Width)
		}
		save(at.suffix)
	}
	if unnamed := Eval[[]string](p, `[...document.querySelectorAll("a, button, input")]
		.filter((e) => !e.textContent.trim() && !e.ariaLabel && !e.labels?.length).map((e) => e.outerHTML)`); len(unnamed) > 0 {
		p.t.Errorf("%s has controls without a name: %q", name, unnamed)
	}
	p.Run(`document.documentElement.dataset.theme = "dark"`)
	save("-dark")
	p.Run(`document.documentElement.dataset.theme = "auto"`)
}

// Screenshot saves what is in the window as a PNG file.
func (p *Page) Screenshot(path string) {
	p.t.Helper()
	p.save(path, chromedp.CaptureScreenshot())
}

func (p *Page) save(path string, capture chromedp.Action[[]byte]) {
	p.t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, run(p, capture), 0o644)); err != nil {
		p.t.Fatal(err)
	}
}
