package sitelog

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
)

const maxVarz = 1 << 20

// Risks returns a sentence for each way in which an external bus could lose an
// acknowledged record. A server tells its clients nothing about syncing, so that
// is read from monitors, the URLs of the servers' monitoring ports.
func (l *Log) Risks(ctx context.Context, monitors []*url.URL) (risks []string) {
	if l.bus.embedded != nil {
		return nil
	}
	info := l.stream.CachedInfo()
	holders := []string{l.bus.conn.ConnectedServerName()}
	if cluster := info.Cluster; cluster != nil && cluster.Leader != "" {
		holders = []string{cluster.Leader}
		for _, replica := range cluster.Replicas {
			holders = append(holders, replica.Name)
		}
		if cluster.RaftGroup != "" && info.Config.Replicas < clusteredReplicas {
			risks = append(risks, fmt.Sprintf("the stream %s has %d of the %d replicas that outlive a server", info.Config.Name, info.Config.Replicas, clusteredReplicas))
		}
	}
	unknown := slices.Sorted(slices.Values(holders))
	for _, monitor := range monitors {
		varz, err := readVarz(ctx, monitor)
		if err != nil {
			risks = append(risks, fmt.Sprintf("the monitoring port at %s cannot be read: %s", monitor.Host, err))
			continue
		}
		if config := varz.JetStream.Config; config != nil && !config.SyncAlways && slices.Contains(unknown, varz.Name) {
			risks = append(risks, fmt.Sprintf("the server %s does not sync always, so a power cut can erase %s of decisions that were acted on; set sync_interval: always", varz.Name, config.SyncInterval))
		}
		unknown = slices.DeleteFunc(unknown, func(name string) bool { return name == varz.Name })
	}
	if len(unknown) > 0 {
		risks = append(risks, fmt.Sprintf("it is not known whether %s sync always, and by default a server does not; set sync_interval: always, and give --bus-monitor to have it checked", strings.Join(unknown, ", ")))
	}
	return risks
}

type varz struct {
	Name      string               `json:"server_name"`
	JetStream server.JetStreamVarz `json:"jetstream"`
}

func readVarz(ctx context.Context, monitor *url.URL) (v varz, err error) {
	ctx, cancel := context.WithTimeout(ctx, firstAttemptTimeout)
	defer cancel()
	target := *monitor
	target.Path = strings.TrimSuffix(strings.TrimSuffix(target.Path, "/"), server.VarzPath) + server.VarzPath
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
