package hub

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/test/sandbox"
)

var (
	benchSites = flag.Int("sites", 100, "how many sites feed the hub")
	benchOps   = flag.Int("ops", 3, "how many ops each site runs")
	benchRate  = flag.Float64("rate", 3, "records that each site appends in a second")
)

// lagSample is how often the hub is asked how far it has come, and so the resolution of a lag.
const lagSample = 50 * time.Millisecond

// hubProcess is the real program, so that its memory is its own.
type hubProcess struct {
	*client.Client
	b      *testing.B
	cmd    *exec.Cmd
	folder Folder
	leaf   string
}

func startHubProcess(b *testing.B) *hubProcess {
	binary, listen := os.Getenv("OPSLOG_BIN"), freeAddress(b)
	if binary == "" {
		binary = filepath.Join(b.TempDir(), "opslog")
		if out, err := exec.Command("go", "build", "-o", binary, "../../../opslog").CombinedOutput(); err != nil {
			b.Fatalf("%v\n%s", err, out)
		}
	}
	h := &hubProcess{Client: get(client.New(listen, sandbox.Timeout))(b), b: b, folder: Folder(b.TempDir()), leaf: freeAddress(b)}
	must(b, h.folder.create())
	h.cmd = exec.Command(binary, "hub", "--data", string(h.folder), "--listen", listen, "--leaf-listen", h.leaf)
	return h
}

func (h *hubProcess) start() {
	var log bytes.Buffer
	h.cmd.Stderr = &log
	must(h.b, h.cmd.Start())
	h.b.Cleanup(func() {
		_, _ = h.cmd.Process.Kill(), h.cmd.Wait()
		if h.b.Failed() {
			h.b.Log(log.String())
		}
	})
}

// mebibytes reads a line of the process's status.
func (h *hubProcess) mebibytes(field string) float64 {
	status := get(os.ReadFile(fmt.Sprintf("/proc/%d/status", h.cmd.Process.Pid)))(h.b)
	return get(strconv.ParseFloat(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]), 64))(h.b) / 1024
}

func (h *hubProcess) awaitAll(what string, holds func(explain.Site) bool) {
	sandbox.Eventually(h.b, "every site to be "+what, func() error {
		sites, err := h.Sites(h.b.Context())
		if i := slices.IndexFunc(sites.Items, func(s explain.Site) bool { return !holds(s) }); i >= 0 {
			return fmt.Errorf("%+v", sites.Items[i])
		}
		if err == nil && len(sites.Items) != *benchSites {
			return fmt.Errorf("there are %d", len(sites.Items))
		}
		return err
	})
}

// BenchmarkFleet measures the time from a site's acknowledgement of a record until the hub answers from it.
func BenchmarkFleet(b *testing.B) {
	if _, err := os.Stat("/proc/self/status"); err != nil {
		b.Skip("memory is read from /proc")
	}
	h, script := startHubProcess(b), get(history(*benchOps))(b)
	sites := map[string]*testSite{}
	for i := range *benchSites {
		s := newSite(b, h.folder, h.leaf, fmt.Sprint("site-", i))
		s.script, sites[s.name] = script, s
	}
	for _, s := range sites {
		s.start()
	}
	// So all sites dial at once, as after a restart of the hub.
	h.start()
	h.awaitAll("connected", func(s explain.Site) bool { return s.Signed == 1 })
	idle := h.mebibytes("VmRSS")

	var mu sync.Mutex
	var feeding sync.WaitGroup
	appended := map[string][]time.Time{}
	pause, began, n := time.Duration(float64(time.Second) / *benchRate), time.Now(), 0
	for _, s := range sites {
		n++
		offset := pause * time.Duration(n) / time.Duration(len(sites))
		feeding.Go(func() {
			for i, r := range script[1:] {
				time.Sleep(time.Until(began.Add(offset + pause*time.Duration(i))))
				if _, err := s.appender.Append(b.Context(), r); err != nil {
					b.Error(err)
					return
				}
				mu.Lock()
				appended[s.name] = append(appended[s.name], time.Now())
				mu.Unlock()
			}
		})
	}
	var lags []time.Duration
	var mostBehind int
	total := len(sites) * (len(script) - 1)
	for seen, moved := map[string]int{}, time.Now(); len(lags) < total && !b.Failed(); time.Sleep(lagSample) {
		states, now, behind := get(h.Sites(b.Context()))(b), time.Now(), 0
		mu.Lock()
		for _, s := range states.Items {
			for ; seen[s.Name] < min(int(s.Folded)-1, len(appended[s.Name])); seen[s.Name]++ {
				lags, moved = append(lags, max(0, now.Sub(appended[s.Name][seen[s.Name]]))), now
			}
			behind += len(appended[s.Name]) - seen[s.Name]
		}
		mu.Unlock()
		if mostBehind = max(mostBehind, behind); time.Since(moved) > sandbox.Timeout {
			b.Errorf("the hub has stopped at %d of %d records", len(lags), total)
		}
	}
	took := time.Since(began)
	if feeding.Wait(); b.Failed() {
		return
	}
	h.awaitAll("checked", func(s explain.Site) bool { return s.Signed == uint64(len(script)) && s.State == explain.SiteConnected })
	asked := time.Now()
	page := get(h.Audit(b.Context(), audit.Query{Phases: []string{"Succeed"}, Limit: len(sites)}))(b)
	b.ReportMetric(float64(time.Since(asked).Milliseconds()), "audit-ms")
	equal(b, "ops in a page", len(page.Items), len(sites))

	slices.Sort(lags)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(total), "records")
	b.ReportMetric(float64(total)/took.Seconds(), "records/s")
	for name, share := range map[string]float64{"p50": 0.5, "p99": 0.99, "max": 1} {
		b.ReportMetric(float64(lags[int(share*float64(total-1))].Milliseconds()), "lag-"+name+"-ms")
	}
	b.ReportMetric(float64(mostBehind), "most-records-behind")
	b.ReportMetric(idle, "idle-MiB")
	b.ReportMetric(h.mebibytes("VmHWM"), "peak-MiB")
}
