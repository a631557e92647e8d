// Package metrics serves an engine's or a hub's metrics and probes.
//
// No label names a namespace, a Cluster or an op, so they need no login.
package metrics

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor"
	"github.com/opslog/opslog/store"
)

// Metrics outlive any one opening of the views.
type Metrics struct {
	// Notifications counts posts by receiver and result.
	Notifications *prometheus.CounterVec

	registry  *prometheus.Registry
	gauges    *gauges
	opSeconds *prometheus.HistogramVec
	appends   prometheus.Histogram
}

// New returns the metrics of one process. Its gauges ask own, the process's API with no login before it.
func New(own http.Handler) *Metrics {
	registry, g := prometheus.NewRegistry(), &gauges{api: client.InProcess(own)}
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), g)
	return &Metrics{
		registry: registry, gauges: g,
		Notifications: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
			Name: "opslog_notifications_total", Help: "Messages that were sent or dropped, and tries that failed.",
		}, []string{"receiver", "result"}),
		opSeconds: promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{
			Name: "opslog_op_duration_seconds", Help: "Time from an op's creation to its end.",
			Buckets: []float64{1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600, 4 * 3600},
		}, []string{"type", "phase"}),
		appends: promauto.With(registry).NewHistogram(prometheus.HistogramOpts{
			Name: "opslog_append_duration_seconds", Help: "Time until a decision or an outcome is on disk and folded.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 2, 15),
		}),
	}
}

// WatchLog adds the lag of an engine's views behind its log.
func (m *Metrics) WatchLog(extent func(context.Context) (first, last uint64, err error)) {
	m.gauges.extent.Store(&extent)
}

// WatchVolume adds the room on the volume of a data folder.
func (m *Metrics) WatchVolume(dir string) { m.registry.MustRegister(volume(dir)) }

// Serve answers /metrics and the probes /readyz and /livez until stop is called. With no address it serves nothing.
func (m *Metrics) Serve(address string, logger *slog.Logger) (stop func(), err error) {
	if address == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--metrics-listen: %w", err)
	}
	server := &http.Server{Handler: m.handler(), ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute}
	go func() { _ = server.Serve(listener) }() // It returns once closed.
	logger.Info("metrics listening", "address", listener.Addr().String())
	return func() { _ = server.Close() }, nil
}

func (m *Metrics) handler() http.Handler {
	mux := http.NewServeMux()
	options := promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 4}
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, options))
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		// A probe comes by the pod's address, and a cause may name a namespace.
		if status, err := m.gauges.api.Status(r.Context()); err != nil || !status.Ready {
			http.Error(w, "not ready; /readyz on the API's port gives the cause", http.StatusServiceUnavailable)
		}
	})
	// A long rebuild or a lost bus is no reason to be restarted.
	mux.HandleFunc("GET /livez", func(http.ResponseWriter, *http.Request) {})
	return mux
}

// Folded counts the ops that records have just ended.
func (m *Metrics) Folded(views *store.Store, records []*record.Record) error {
	for _, r := range records {
		if r.Decision == nil {
			continue
		}
		for _, state := range r.Decision.Ops {
			if !state.Status.Phase.Final() {
				continue
			}
			err := views.Read(func(tx *store.Tx) error {
				// An op that was over before the engine first saw it has been adopted, not timed.
				row, _ := tx.Op(r.Decision.Cluster, state.UID)
				ended := state.Status.CompletionTimestamp
				if justEnded := ended.IsZero() || r.Time.Sub(ended.Time) < time.Minute; row.Last == r.Seq && justEnded {
					m.opSeconds.WithLabelValues(string(row.Type), string(row.Phase)).Observe(max(0, r.Time.Sub(row.Created).Seconds()))
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// Timed returns log, with its appends measured.
func (m *Metrics) Timed(log executor.Log) executor.Log { return timedLog{log, m.appends} }

type timedLog struct {
	log     executor.Log
	seconds prometheus.Observer
}

func (t timedLog) Append(ctx context.Context, records ...*record.Record) ([]*record.Record, error) {
	defer prometheus.NewTimer(t.seconds).ObserveDuration()
	return t.log.Append(ctx, records...)
}
