package metrics

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/cmd/internal/notify"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/plan/diagnose"
	"github.com/opslog/opslog/store/pebble"
)

// scrapeTimeout is below Prometheus' default, so that a lost bus still gets opslog_ready out.
const scrapeTimeout = 5 * time.Second

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("opslog_"+name, help, labels, nil)
}

var (
	ready        = gauge("ready", "1 if /readyz answers 200.")
	yielded      = gauge("yielded", "1 if an engine that was asked to operate only observes, since KubeBlocks' ops controller is on.")
	projectorLag = gauge("projector_lag_records", "Records in the log, or in a hub's mirror of it, that the views lack.", "site")
	waiting      = gauge("ops_waiting", "Unfinished ops, by the reason of their root cause.", "site", "reason")
	stuck        = gauge("ops_needing_person", "Unfinished ops that need a person, by the reason of their root cause.", "site", "reason")
	unsettled    = gauge("clusters_waiting", "Clusters with waits of their own, by the reason of their root cause.", "site", "reason")
	unwell       = gauge("clusters_needing_person", "Clusters that need a person, by the reason of their root cause.", "site", "reason")
	lastFailure  = gauge("last_op_failure_timestamp_seconds", "When the latest of the ops that have lately failed or timed out did so.", "site")
	volumeFree   = gauge("volume_free_bytes", "Room on the volume of the data folder.")
	volumeSize   = gauge("volume_size_bytes", "Size of the volume of the data folder.")
	waitAge      = gauge("oldest_wait_seconds", "Age of the oldest root cause with this reason.", "site", "reason")
	mirrorLag    = gauge("mirror_lag_records", "Records that a site had at its last contact, and the hub lacks.", "site")
	lastContact  = gauge("site_last_contact_timestamp_seconds", "When the hub last heard from a site.", "site")
	siteState    = gauge("site_state", "1 for the state that a site is in.", "site", "state")
)

// gauges asks the API, so a metric says what `opslog why` says.
type gauges struct {
	api *client.Client
	// extent is set once an engine has opened its log.
	extent atomic.Pointer[func(context.Context) (first, last uint64, err error)]
}

// Describe names nothing, which spares the registry a scrape before there is an API.
func (*gauges) Describe(chan<- *prometheus.Desc) {}

func (g *gauges) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	set := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	status, err := g.api.Status(ctx)
	if err == nil && status.Ready {
		set(ready, 1)
	} else {
		set(ready, 0)
	}
	if err != nil {
		return
	}
	if status.Yielded != "" {
		set(yielded, 1)
	}
	if answer, err := g.api.Why(ctx, explain.Subject{}); err != nil {
		out <- prometheus.NewInvalidMetric(waiting, err)
	} else {
		for cause, ops := range byCause(answer, record.KindOpsRequest, status.Site) {
			set(waiting, ops.waiting, cause.site, cause.reason)
			set(stuck, ops.stuck, cause.site, cause.reason)
			set(waitAge, ops.oldest.Seconds(), cause.site, cause.reason)
		}
		for cause, clusters := range byCause(answer, record.KindCluster, status.Site) {
			set(unsettled, clusters.waiting, cause.site, cause.reason)
			set(unwell, clusters.stuck, cause.site, cause.reason)
		}
		for site, at := range lastFailures(answer, status.Site) {
			set(lastFailure, float64(at.Unix()), site)
		}
	}
	sites, _ := g.api.Sites(ctx) // Without them the series are absent, which is what is known.
	for _, site := range sites.Items {
		set(siteState, 1, site.Name, string(site.State))
		set(mirrorLag, behind(site.Head, site.Mirrored), site.Name)
		set(projectorLag, behind(site.Mirrored, site.Folded), site.Name)
		if !site.LastContact.IsZero() {
			set(lastContact, float64(site.LastContact.Unix()), site.Name)
		}
	}
	// This comes last, since a lost bus takes the rest of the time.
	if extent := g.extent.Load(); extent != nil {
		if _, last, err := (*extent)(ctx); err == nil {
			set(projectorLag, behind(last, status.Head), status.Site)
		}
	}
}

func behind(head, reached uint64) float64 { return float64(head - min(head, reached)) }

type cause struct{ site, reason string }

type tally struct {
	waiting, stuck float64
	oldest         time.Duration
}

func byCause(answer explain.Answer, kind record.Kind, site string) map[cause]tally {
	all := map[cause]tally{}
	for _, item := range answer.Items {
		if item.Kind != kind || len(item.Waits) == 0 {
			continue
		}
		root := item.Waits[0]
		key := cause{cmp.Or(item.Site, site), string(diagnose.Booked(root.Wait, answer.Now))}
		t := all[key]
		t.waiting++
		if item.NeedsPerson {
			t.stuck++
		}
		if !root.Since.IsZero() {
			t.oldest = max(t.oldest, answer.Now.Sub(root.Since))
		}
		all[key] = t
	}
	return all
}

func lastFailures(answer explain.Answer, site string) map[string]time.Time {
	last := map[string]time.Time{}
	for _, op := range answer.Failed {
		if at := cmp.Or(op.Site, site); notify.Failed(op) && op.Ending.Time.After(last[at]) {
			last[at] = op.Ending.Time
		}
	}
	return last
}

// volume is the path of a folder. It is measured apart from the API, which a full disk stops.
type volume string

func (volume) Describe(chan<- *prometheus.Desc) {}

func (dir volume) Collect(out chan<- prometheus.Metric) {
	if free, size, err := pebble.DiskUsage(string(dir)); err == nil && size > 0 {
		out <- prometheus.MustNewConstMetric(volumeFree, prometheus.GaugeValue, float64(free))
		out <- prometheus.MustNewConstMetric(volumeSize, prometheus.GaugeValue, float64(size))
	}
}
