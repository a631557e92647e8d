package web

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

func TestHandler(t *testing.T) {
	handler := Handler(About{File: "<b>.jsonl"}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
	for request, want := range map[string]struct {
		status      int
		contentType string
	}{
		"GET /":                   {200, "text/html"},
		"GET /page/js/main.js":    {200, "javascript"},
		"GET /page/about.json":    {200, "application/json"},
		"GET /page/js/types.d.ts": {404, ""},
		"GET /page/../api/v1/why": {400, ""},
		"POST /":                  {405, ""},
		"GET /api/v1/why":         {418, ""},
	} {
		method, path, _ := strings.Cut(request, " ")
		got := httptest.NewRecorder()
		handler.ServeHTTP(got, httptest.NewRequest(method, path, nil))
		if got.Code != want.status || !strings.Contains(got.Header().Get("Content-Type"), want.contentType) {
			t.Errorf("%s: %d %v", request, got.Code, got.Header())
		}
		if got.Code == http.StatusOK && !strings.HasPrefix(got.Header().Get("Content-Security-Policy"), "default-src 'none';") {
			t.Errorf("%s has no policy", request)
		}
	}
}

func TestThePageNamesNoOtherHost(t *testing.T) {
	address := regexp.MustCompile(`https?://[^"' )]+`)
	err := fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := files.ReadFile(path)
		for _, found := range address.FindAllString(string(text), -1) {
			if found != "http://www.w3.org/2000/svg" { // A namespace, never fetched.
				t.Errorf("%s names %s", path, found)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
