// Package web serves the timeline page. The page is static: it asks the HTTP API for all that it shows.
package web

import (
	"embed"
	"encoding/json"
	"net/http"
	"strings"
)

//go:embed page/index.html page/icon.svg page/css page/js/*.js
var files embed.FS

// policy admits the page's own files and nothing else. Under Trusted Types with
// no policy, the browser refuses any attempt to turn a string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// About is what the page cannot learn from the API. It is served without a login.
type About struct {
	// File is the name of the file that is shown, and empty for an engine.
	File string `json:"file"`
	// Notes say what to know of the file, such as why its history is not exact.
	Notes []string `json:"notes,omitempty"`
	// Login says that the API asks for a token.
	Login bool `json:"login"`
}

// Handler serves the page at / and its files under /page/, and leaves every other path to api.
func Handler(about About, api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header, path := w.Header(), r.URL.Path
		if path != "/" && !strings.HasPrefix(path, "/page/") {
			api.ServeHTTP(w, r)
			return
		}
		header.Set("Content-Security-Policy", policy)
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-cache")
		switch {
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			header.Set("Allow", "GET, HEAD")
			http.Error(w, "the page takes GET", http.StatusMethodNotAllowed)
		case path == "/":
			http.ServeFileFS(w, r, files, "page/index.html")
		case path == "/page/about.json":
			header.Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(about) // It fails only once the client has left.
		default:
			http.ServeFileFS(w, r, files, path)
		}
	})
}
