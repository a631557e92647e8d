package process

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func seconds[N int32 | int64](n N) time.Duration { return time.Duration(n) * time.Second }

// probe reports each change of a probe's verdict, for as long as the container lives and changed returns true.
func (c *runner) probe(alive context.Context, probe *corev1.Probe, changed func(healthy bool) (again bool)) {
	var verdict *bool
	var successes, failures int32
	for pause := seconds(probe.InitialDelaySeconds); c.pod.pause(alive, pause); pause = seconds(probe.PeriodSeconds) {
		ctx, cancel := context.WithTimeout(alive, seconds(probe.TimeoutSeconds))
		healthy := c.check(ctx, probe) == nil
		cancel()
		if healthy {
			successes, failures = successes+1, 0
		} else {
			successes, failures = 0, failures+1
		}
		settled := successes >= probe.SuccessThreshold || failures >= probe.FailureThreshold
		if alive.Err() != nil || !settled || verdict != nil && *verdict == healthy {
			continue
		}
		if verdict = &healthy; !changed(healthy) {
			return
		}
	}
}

var prober = &http.Transport{DisableKeepAlives: true}

func (c *runner) check(ctx context.Context, probe *corev1.Probe) error {
	switch {
	case probe.Exec != nil:
		return c.exec(ctx, probe.Exec.Command)
	case probe.TCPSocket != nil:
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.address(probe.TCPSocket.Port))
		if err != nil {
			return err
		}
		return conn.Close()
	case probe.HTTPGet != nil:
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.address(probe.HTTPGet.Port)+probe.HTTPGet.Path, nil)
		if err != nil {
			return err
		}
		response, err := prober.RoundTrip(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode >= http.StatusBadRequest {
			return errors.New(response.Status)
		}
		return nil
	}
	return errors.ErrUnsupported
}

func (c *runner) address(port intstr.IntOrString) string {
	for _, declared := range c.spec.Ports {
		if declared.Name == port.String() {
			port = intstr.FromInt32(declared.ContainerPort)
		}
	}
	return net.JoinHostPort(c.pod.ip, port.String())
}
