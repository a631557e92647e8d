package browser

import (
	"os"
	"path/filepath"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// Keys that type no text.
const (
	Left  = kb.ArrowLeft
	Right = kb.ArrowRight
	Home  = kb.Home
	End   = kb.End
	Enter = kb.Enter
	Tab   = kb.Tab
)

type box struct{ X, Y, Width, Height float64 }

// reveal scrolls to an element, and waits until it has come to rest with nothing over it.
func (p *Page) reveal(selector, text string) box {
	p.t.Helper()
	p.Await(`await (async (e) => {
		if (!e) return false;
		e.scrollIntoView({block: "center"});
		const r = e.getClientRects()[0];
		await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
		return e.isConnected && e.getClientRects()[0]?.y === r.y && e.contains(document.elementFromPoint(r.x + r.width / 2, r.y + r.height / 2));
	})($($1, $2))`, selector, text)
	return Eval[box](p, "$($1, $2).getClientRects()[0].toJSON()", selector, text)
}

const clickTries = 3

// aim keeps a click from any element but its target, until one has reached that.
const aim = `["pointerdown", "click"].forEach((type) => addEventListener(type, (event) => {
	if (!event.target.closest($1)?.textContent.includes($2)) {
		event.preventDefault();
		event.stopImmediatePropagation();
	} else if (type === "click") aiming.abort();
}, {capture: true, signal: aiming.signal}))`

// Click clicks the first element that fits the selector and holds the text.
// New data may move it from under the pointer, and then Click says so and tries again.
func (p *Page) Click(selector, text string) {
	p.t.Helper()
	p.Run("window.aiming = new AbortController(), "+aim, selector, text)
	for range clickTries {
		b := p.reveal(selector, text)
		run(p, chromedp.MouseClickXY(b.X+b.Width/2, b.Y+b.Height/2))
		// The click may have loaded the page anew.
		if Eval[bool](p, "window.aiming?.signal.aborted ?? true") {
			return
		}
		p.t.Logf("a click missed %s with %q", selector, text)
	}
	p.t.Fatalf("%s with %q does not stay to be clicked", selector, text)
}

// Drag drags along an element, between two fractions of its width.
func (p *Page) Drag(selector string, from, to float64) {
	p.t.Helper()
	b := p.reveal(selector, "")
	y := b.Y + b.Height/2
	run(p, chromedp.DragAndDropXY(b.X+b.Width*from, y, b.X+b.Width*to, y, 4))
}

// Type presses keys.
func (p *Page) Type(keys string) {
	p.t.Helper()
	run(p, chromedp.KeyEvent(keys))
}

// TypeShifted presses keys with Shift held.
func (p *Page) TypeShifted(keys string) {
	p.t.Helper()
	run(p, chromedp.KeyEvent(keys, chromedp.KeyModifiers(kb.ModifierShift)))
}

// Paste puts text into the field that has the focus.
func (p *Page) Paste(text string) {
	p.t.Helper()
	p.Run(`document.execCommand("insertText", false, $1)`, text)
}

// Copy clicks a button, and returns what that put on the clipboard.
func (p *Page) Copy(selector string) string {
	p.t.Helper()
	allow := browser.SetPermissionParams{Permission: &browser.PermissionDescriptor{Name: "clipboard-read"}, Setting: "granted"}
	if _, err := chromedp.CallBrowser(p.ctx, browser.SetPermission, allow); err != nil {
		p.t.Fatal(err)
	}
	// The clipboard is closed to a tab without the focus, which a headless one has only after a click.
	focused := emulation.SetFocusEmulationEnabledParams{Enabled: true}
	if _, err := chromedp.Call(p.ctx, emulation.SetFocusEmulationEnabled, focused); err != nil {
		p.t.Fatal(err)
	}
	p.Run(`navigator.clipboard.writeText("")`)
	p.Click(selector, "")
	p.Await("await navigator.clipboard.readText()")
	return Eval[string](p, "await navigator.clipboard.readText()")
}

// Download clicks a button, and returns the path of the file of that name once it is saved.
func (p *Page) Download(button, name string) string {
	p.t.Helper()
	dir := p.t.TempDir()
	allow := browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: dir}
	if _, err := chromedp.CallBrowser(p.ctx, browser.SetDownloadBehavior, allow); err != nil {
		p.t.Fatal(err)
	}
	p.Click("button", button)
	path := filepath.Join(dir, name)
	p.until(name+" to be saved", func() bool {
		// The browser reserves the name with an empty file, and then moves the download over it.
		info, err := os.Stat(path)
		return err == nil && info.Size() > 0
	})
	return path
}
