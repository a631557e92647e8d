package server

import (
	"context"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opslog/opslog/executor/audit"
)

func TestStalledReadersHoldFewFeedsAndShutNobodyOut(t *testing.T) {
	const stalled, bound = 6, 4
	var arrived, open, most atomic.Int64
	endless := func(context.Context) iter.Seq2[[]byte, error] {
		return func(yield func([]byte, error) bool) {
			if now := open.Add(1); now > bound {
				most.Store(now)
			}
			defer open.Add(-1)
			for record := make([]byte, 4096); yield(record, nil); {
			}
		}
	}
	handler, allArrived := NewHandler(Options{Signer: &audit.Signer{Log: endless}}), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if arrived.Add(1) == stalled {
			close(allArrived)
		}
		handler.ServeHTTP(w, r)
	}))
	defer server.Close()
	for range stalled {
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprint(conn, "GET /api/v1/log HTTP/1.1\r\nHost: localhost\r\n\r\n")
	}
	<-allArrived

	response, err := (&http.Client{Timeout: 2 * time.Minute}).Get(server.URL + "/api/v1/log")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if _, err := io.CopyN(io.Discard, response.Body, 1<<20); err != nil {
		t.Errorf("a client that reads got %s and %v", response.Status, err)
	}
	if most.Load() != 0 {
		t.Errorf("%d feeds of the log were open at once", most.Load())
	}
}
