package browser

import "time"

// Skip puts the page's clocks forward, and leaves them standing until the next Skip. Timers run as before.
func (p *Page) Skip(d time.Duration) {
	p.t.Helper()
	p.Run(`[Date, performance].forEach((clock) => {
		const now = clock.now() + $1;
		clock.now = () => now;
	})`, d.Milliseconds())
}

// SetHidden tells the page that its tab has gone to the background, or has come back. A headless tab never does by itself.
func (p *Page) SetHidden(hidden bool) {
	p.t.Helper()
	p.Run(`Object.defineProperty(document, "hidden", {value: $1, configurable: true})
		.dispatchEvent(new Event("visibilitychange"))`, hidden)
}
