package e2e

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// dialAsNobody makes a socket that belongs to another user.
func dialAsNobody(_ context.Context, network, address string) (conn net.Conn, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if err = syscall.Setfsuid(65534); err == nil {
			conn, err = net.Dial(network, address)
		}
		err = errors.Join(err, syscall.Setfsuid(0))
	}()
	<-done
	return conn, err
}

func TestAnotherUserReadsNothingOnLoopback(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as another user")
	}
	e := harness.Parallel(t)
	hub, err := e.StartHub(t.Context(), sandbox.HubOptions{Binary: harness.Binary(t)})
	e.Must(err)
	defer func() { e.Must(hub.Stop()) }()
	stranger := &http.Client{Transport: &http.Transport{DialContext: dialAsNobody, DisableKeepAlives: true}}
	get := func(client *http.Client, url string) (int, string) {
		response, err := client.Get(url)
		e.Must(err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		e.Must(err)
		return response.StatusCode, string(body)
	}
	for _, url := range []string{e.Engine.URL + "/api/v1/log", e.Engine.URL + "/api/v1/records/1", e.Engine.URL + "/",
		hub.URL + "/api/v1/audit", hub.URL + "/api/v1/sites", hub.URL + "/"} {
		if status, body := get(stranger, url); status != http.StatusForbidden || !strings.Contains(body, "--require-login") {
			t.Errorf("another user got from %s: %d %.200s", url, status, body)
		}
		status, _ := get(http.DefaultClient, url)
		equal(t, "the engine's user at "+url, status, http.StatusOK)
	}
	for _, url := range []string{e.Engine.URL, hub.URL} {
		status, _ := get(stranger, url+"/readyz")
		equal(t, "another user's probe of "+url, status, http.StatusOK)
	}
}
