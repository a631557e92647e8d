package server

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestReadingAHubIsNoRightToSend(t *testing.T) {
	request, got := httptest.NewRequest(http.MethodPost, "http://localhost/api/v1/commands?site=eu", strings.NewReader("junk")), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer token")
	asTenant(t, "", NewHubHandler(HubOptions{})).ServeHTTP(got, request)
	if got.Code != http.StatusForbidden || !strings.Contains(got.Body.String(), "create commands.opslog.io") {
		t.Errorf("got %d: %s", got.Code, got.Body)
	}
}
