package harness

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	"github.com/opslog/opslog/test/sandbox"
)

// ReceiverSecret is in the URL of every Receiver, and must show nowhere else.
const ReceiverSecret = "T0K3N-of-the-receiver"

// A Receiver takes notifications as CloudEvents.
type Receiver struct {
	URL string

	env     *Env
	mu      sync.Mutex
	notices []Notice
}

// A Notice is the part of a notification that tests look at.
type Notice struct {
	ID, Type string
	Data     struct{ Site, Namespace, Cluster, Op, Reason, Cause, Trigger, Command, Link string }
}

func (n Notice) String() string {
	kind := strings.TrimPrefix(n.Type, "io.opslog.notice.")
	return strings.Join(strings.Fields(fmt.Sprintln(kind, n.Data.Cluster, n.Data.Op, n.Data.Reason)), " ")
}

// NewReceiver listens on loopback until the test ends. It keeps what is about these namespaces, or else everything.
func (e *Env) NewReceiver(namespaces ...string) *Receiver {
	r := &Receiver{env: e}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var n Notice
		if err := json.NewDecoder(request.Body).Decode(&n); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if len(namespaces) == 0 || slices.Contains(namespaces, n.Data.Namespace) {
			r.notices = append(r.notices, n)
		}
	}))
	e.T.Cleanup(server.Close)
	r.URL = server.URL + "/" + ReceiverSecret
	return r
}

// Notices returns all that has come.
func (r *Receiver) Notices() []Notice {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.notices)
}

// Await waits for as many notices as are wanted, and fails the test unless just those have come. Each is "TYPE CLUSTER OP REASON".
func (r *Receiver) Await(want ...string) (notices []Notice) {
	r.env.T.Helper()
	r.env.Eventually(fmt.Sprintf("the notices %q", want), func() error {
		if notices = r.Notices(); len(notices) < len(want) {
			return fmt.Errorf("these have come: %q", notices)
		}
		return nil
	})
	if fmt.Sprintf("%q", notices) != fmt.Sprintf("%q", want) {
		r.env.T.Fatalf("got the notices %q, want %q\n%#v", notices, want, notices)
	}
	return notices
}

// AwaitMetric waits until a process that has --metrics-listen serves a line that begins so, and returns all that it serves.
func (e *Env) AwaitMetric(process *sandbox.Engine, line string) (metrics string) {
	e.T.Helper()
	e.Eventually("the metric "+line, func() error {
		response, err := http.Get("http://" + process.Address("metrics listening") + "/metrics")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if metrics = string(body); err == nil && !strings.Contains(metrics, "\n"+line) {
			return fmt.Errorf("there is:\n%s", metrics[max(0, strings.Index(metrics, "# HELP opslog_")):])
		}
		return err
	})
	return metrics
}

// AwaitNoted waits until a process has posted so many messages to its first receiver, and has saved that it did.
func (e *Env) AwaitNoted(process *sandbox.Engine, count int) {
	e.T.Helper()
	e.AwaitMetric(process, fmt.Sprintf("opslog_notifications_total{receiver=\"cloudevents-1\",result=\"sent\"} %d\n", count))
}
