package node

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
)

// Logs is the kubelet's endpoint for containers' logs, which the API server calls for pods/log. A log is empty until it is set.
type Logs struct {
	server *httptest.Server

	mu sync.Mutex
	// Both are keyed by namespace/pod/container.
	logs  map[string]Log
	reads map[string]int
}

// Log is what a container has printed in its current run, and in the one before.
type Log struct{ Current, Previous string }

// ServeKubelet listens on loopback, and makes that the kubelet's port of every Node that there is.
func (n *Node) ServeKubelet(ctx context.Context, client kubernetes.Interface) (*Logs, error) {
	machines, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	l := &Logs{logs: map[string]Log{}, reads: map[string]int{}}
	mux := http.NewServeMux()
	mux.Handle("/containerLogs/", http.StripPrefix("/containerLogs/", http.HandlerFunc(l.serve)))
	mux.HandleFunc("/portForward/{namespace}/{pod}", n.portForward)
	l.server = httptest.NewTLSServer(mux)
	port := l.server.Listener.Addr().(*net.TCPAddr).Port
	patch := fmt.Appendf(nil, `{"status":{"daemonEndpoints":{"kubeletEndpoint":{"Port":%d}}}}`, port)
	for _, machine := range machines.Items {
		_, err := client.CoreV1().Nodes().Patch(ctx, machine.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		if err != nil {
			l.Close()
			return nil, err
		}
	}
	return l, nil
}

// Close stops listening.
func (l *Logs) Close() { l.server.Close() }

// Set gives a container its log. The pod need not exist yet.
func (l *Logs) Set(namespace, pod, container string, log Log) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.logs[path.Join(namespace, pod, container)] = log
}

// Reads counts the requests for a container's log.
func (l *Logs) Reads(namespace, pod, container string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.reads[path.Join(namespace, pod, container)]
}

func (l *Logs) serve(w http.ResponseWriter, r *http.Request) {
	l.mu.Lock()
	log := l.logs[r.URL.Path]
	l.reads[r.URL.Path]++
	l.mu.Unlock()

	options, text := r.URL.Query(), log.Current
	if options.Get("previous") == "true" {
		text = log.Previous
	}
	lines := slices.Collect(strings.Lines(text))
	if tail, err := strconv.Atoi(options.Get("tailLines")); err == nil {
		lines = lines[max(len(lines)-tail, 0):]
	}
	if options.Get("timestamps") == "true" {
		for i, line := range lines {
			lines[i] = time.Now().UTC().Format(time.RFC3339Nano) + " " + line
		}
	}
	text = strings.Join(lines, "")
	if limit, err := strconv.Atoi(options.Get("limitBytes")); err == nil {
		text = text[:min(len(text), limit)]
	}
	fmt.Fprint(w, text)
}
