package process

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// probe keeps the container's readiness up to date for as long as it lives.
func (c *runner) probe(alive context.Context) {
	probe := c.spec.ReadinessProbe
	if probe == nil {
		return
	}
	seconds := func(n int32) time.Duration { return time.Duration(n) * time.Second }
	ready, failures := false, int32(0)
	for pause := seconds(probe.InitialDelaySeconds); c.pod.pause(alive, pause); pause = seconds(probe.PeriodSeconds) {
		ctx, cancel := context.WithTimeout(alive, seconds(probe.TimeoutSeconds))
		if failures++; c.check(ctx) == nil {
			failures = 0
		}
		cancel()
		if now := failures == 0 || ready && failures < probe.FailureThreshold; now != ready {
			ready = now
			c.pod.publish(alive, func() { c.status.Ready = ready })
		}
	}
}

var prober = &http.Transport{DisableKeepAlives: true}

func (c *runner) check(ctx context.Context) error {
	switch probe := c.spec.ReadinessProbe; {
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
