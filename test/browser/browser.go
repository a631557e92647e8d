// Package browser drives headless Chromium for tests of the page. A test fails
// on any error in the browser's console that it has not said to expect.
//
// It is not a supported API.
package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

const (
	timeout = time.Minute
	// lastWord is written to the console at the end. Once it is read, so is all before it.
	lastWord = "the test has ended"
)

// A Page is one tab of a browser of its own. Its methods fail the test on any error.
type Page struct {
	t   testing.TB
	ctx context.Context

	mu       sync.Mutex
	expected []string
	errors   []string
}

// Find returns the browser that OPSLOG_BROWSER names, or else one on PATH. With neither, it skips the test.
func Find(t testing.TB) string {
	t.Helper()
	if named := os.Getenv("OPSLOG_BROWSER"); named != "" {
		return named
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Skip("no browser: install chromium, or name one in OPSLOG_BROWSER")
	return ""
}

// Open starts a browser at laptop width. It can reach only 127.0.0.1, and trusts any certificate there.
func Open(t testing.TB, url string) *Page {
	t.Helper()
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(Find(t)), chromedp.StartTimeout(timeout), chromedp.DisableGPU, chromedp.IgnoreCertErrors,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("hide-scrollbars", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	p, read := &Page{t: t, ctx: ctx}, make(chan struct{})
	messages := chromedp.Console(ctx)
	go func() {
		defer close(read)
		for m, err := range messages {
			if err != nil || m.Text == lastWord {
				return
			}
			p.hear(m)
		}
	}()
	p.Resize(Laptop)
	t.Cleanup(func() {
		p.Run("console.log($1)", lastWord)
		<-read
		for _, text := range p.errors {
			t.Errorf("the console has %s", text)
		}
	})
	p.Go(url)
	return p
}

func (p *Page) hear(m chromedp.ConsoleMessage) {
	p.mu.Lock()
	defer p.mu.Unlock()
	expected := slices.ContainsFunc(p.expected, func(part string) bool { return strings.Contains(m.Text, part) })
	// The end of a test stops its servers while the page still polls them.
	serverStopped := p.t.Context().Err() != nil && strings.Contains(m.Text, "net::ERR_")
	if (m.Type == chromedp.ConsoleError || m.IsException()) && !expected && !serverStopped {
		p.errors = append(p.errors, fmt.Sprintf("%s (%s:%d)", m, m.URL, m.Line+1))
	}
}

// Expect allows console errors that hold any of these texts. The browser logs each refused request as one.
func (p *Page) Expect(parts ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expected = append(p.expected, parts...)
}

// TakeErrors returns the console's errors so far, which then do not fail the test.
func (p *Page) TakeErrors() (taken []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	taken, p.errors = p.errors, nil
	return taken
}

func run[T any](p *Page, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, timeout)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		p.t.Fatalf("the browser: %v", err)
	}
	return result
}

// Go loads an address anew, even if only its fragment differs.
func (p *Page) Go(url string) {
	p.t.Helper()
	run(p, chromedp.Steps(chromedp.Navigate("about:blank"), chromedp.Navigate(url)))
}

// Eval returns the value of a JavaScript expression, in which $1 and $2 are the arguments.
// $(selector, text) is the first element in view that fits and holds the text.
func Eval[T any](p *Page, expression string, args ...any) T {
	p.t.Helper()
	values, err := json.Marshal(append([]any{}, args...))
	if err != nil {
		p.t.Fatal(err)
	}
	return run(p, chromedp.Evaluate[T](fmt.Sprintf(`(async ($1, $2) => {
		const $ = (selector, text = "") => [...document.querySelectorAll(selector)].find((e) => e.checkVisibility() && e.textContent.includes(text));
		return (%s);
	})(...%s)`, expression, values), chromedp.EvalAwaitPromise))
}

// Run is Eval for an expression's effect.
func (p *Page) Run(expression string, args ...any) {
	p.t.Helper()
	Eval[bool](p, "await ("+expression+"), true", args...)
}

// Await waits until an expression is true.
func (p *Page) Await(expression string, args ...any) {
	p.t.Helper()
	p.until(fmt.Sprintf("%s with %q", expression, args), func() bool {
		p.t.Helper()
		return Eval[bool](p, "!!("+expression+")", args...)
	})
}

func (p *Page) until(what string, done func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(timeout); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("waited in vain for %s\n%s shows:\n%.1500q", what, p.Address(), Eval[string](p, "document.body.innerText"))
		}
	}
}

// Shows waits until each text is in an element that fits the selector.
func (p *Page) Shows(selector string, texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		p.Await("$($1, $2)", selector, text)
	}
}

// Text returns the text of the first element that fits.
func (p *Page) Text(selector string) string {
	p.t.Helper()
	p.Shows(selector, "")
	return Eval[string](p, "$($1).textContent", selector)
}

// Address returns what the address bar holds.
func (p *Page) Address() string {
	p.t.Helper()
	return Eval[string](p, "location.href")
}
