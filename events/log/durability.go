package log

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	varzPath = "/varz"
	maxVarz  = 1 << 20
)

var errNoMonitor = errors.New("too few monitoring ports answer to show that the bus syncs always")

// CheckSync fails unless the servers that hold the log sync every write. A server tells its
// clients nothing about that, so it is read from monitors, the URLs of their monitoring ports.
// With vouched, a server that no monitor covers is taken to sync.
func (l *Log) CheckSync(ctx context.Context, monitors []*url.URL, vouched bool) error {
	servers, err := l.servers(ctx)
	if err != nil {
		return err
	}
	unknown := slices.Clone(servers)
	var silent []string
	for _, monitor := range monitors {
		varz, err := readVarz(ctx, monitor)
		if err != nil {
			silent = append(silent, fmt.Sprintf("%s: %s", monitor.Host, err))
			continue
		}
		if varz.JetStream.Config == nil || !slices.Contains(servers, varz.Name) {
			continue
		}
		if err := varz.CheckSync(); err != nil {
			return err
		}
		unknown = slices.DeleteFunc(unknown, func(name string) bool { return name == varz.Name })
	}
	switch {
	case vouched, len(unknown) == 0:
		return nil
	case len(unknown) > len(silent):
		return fmt.Errorf("it is not known whether %s sync always, and by default a server does not; set sync_interval: always, "+
			"and give each server's monitoring port as --bus-monitor, or vouch for them with --bus-syncs-always",
			strings.Join(unknown, ", "))
	// An engine must be able to start while a minority is down. Every commit reaches one of the rest.
	case 2*len(unknown) < len(servers):
		return nil
	}
	return fmt.Errorf("%w: %s", errNoMonitor, strings.Join(silent, "; "))
}

// servers names the servers that have a copy of the log.
func (l *Log) servers(ctx context.Context) ([]string, error) {
	info, err := l.info(ctx)
	if err != nil {
		return nil, err
	}
	if info.Cluster == nil {
		return []string{l.bus.conn.ConnectedServerName()}, nil
	}
	if info.Cluster.RaftGroup != "" && info.Config.Replicas < clusteredReplicas {
		l.logger.Warn("the stream has too few replicas to outlive a server", "replicas", info.Config.Replicas)
	}
	names := []string{info.Cluster.Leader}
	for _, replica := range info.Cluster.Replicas {
		names = append(names, replica.Name)
	}
	slices.Sort(names)
	return names, nil
}

// Varz is what a server tells of its settings, as far as durability goes.
type Varz struct {
	Name      string `json:"server_name"`
	JetStream struct {
		Config *struct {
			SyncAlways   bool          `json:"sync_always"`
			SyncInterval time.Duration `json:"sync_interval"`
		} `json:"config"`
	} `json:"jetstream"`
}

// CheckSync fails unless the server syncs every write.
func (v Varz) CheckSync() error {
	switch config := v.JetStream.Config; {
	case config == nil:
		return fmt.Errorf("the server %s has no JetStream", v.Name)
	case !config.SyncAlways:
		return fmt.Errorf("the server %s does not sync always, so a power cut can erase %s of decisions that were acted on; "+
			"set sync_interval: always", v.Name, config.SyncInterval)
	}
	return nil
}

func readVarz(ctx context.Context, monitor *url.URL) (v Varz, err error) {
	ctx, cancel := context.WithTimeout(ctx, firstAttemptTimeout)
	defer cancel()
	target := *monitor
	target.Path = strings.TrimSuffix(strings.TrimSuffix(target.Path, "/"), varzPath) + varzPath
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return v, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return v, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return v, fmt.Errorf("it answered %s", response.Status)
	}
	return v, json.NewDecoder(io.LimitReader(response.Body, maxVarz)).Decode(&v)
}
