package notify

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/opslog/opslog/cmd/internal/release"
)

const (
	postTimeout = 15 * time.Second
	// The pause after a failure doubles from tick to maxBackoff. A receiver may ask for up to maxRetryAfter.
	maxBackoff    = time.Minute
	maxRetryAfter = time.Hour
	// A message that is answered with an error maxRefusals times is dropped if the error is permanent, and else lets the others pass.
	maxRefusals = 4
)

// transport is replaced by tests that run on a fake clock.
var transport = http.DefaultTransport

// sender posts to one receiver, a message at a time.
type sender struct {
	*notifier
	Receiver
	// refusals counts, by event, the errors that the receiver answered with.
	refusals  map[string]int
	refreshed time.Time
}

func newSender(n *notifier, r Receiver) *sender {
	return &sender{notifier: n, Receiver: r, refusals: map[string]int{}}
}

// run begins no post after ctx has ended, and gives up the last one when graceful does.
func (s *sender) run(ctx, graceful context.Context) {
	for pause, backoff := time.Duration(0), tick; sleep(ctx, pause); {
		posted, failure := s.step(graceful)
		switch {
		case failure != nil && ctx.Err() == nil:
			pause, backoff = max(wait.Jitter(backoff, 0.2), failure.retryAfter), min(2*backoff, maxBackoff)
			s.Posts.WithLabelValues(s.name, resultFailed).Inc()
			s.Logger.Warn("a notification failed", "receiver", s.name, "error", failure.text, "pause", pause.Round(time.Second).String())
		case posted:
			pause, backoff = s.format.pause, tick
		default:
			pause = tick / 4
		}
	}
}

// step posts the next message, or else the alerts that must be kept alive.
func (s *sender) step(ctx context.Context) (posted bool, _ *failure) {
	if s.Active() != nil {
		return false, nil
	}
	if s.format == alertmanager && time.Since(s.refreshed) >= refreshEvery {
		s.refreshed = time.Now()
		if alerts := s.firing(); len(alerts) > 0 {
			return true, s.post(ctx, alerts)
		}
	}
	n, message := s.next()
	if n == nil {
		return false, nil
	}
	failure, id := s.post(ctx, s.format.body(message, time.Now())), message.eventID()
	if failure == nil {
		s.done(ctx, n, resultSent)
		return true, nil
	}
	if failure.refused() {
		s.refusals[id]++
	}
	if failure.permanent() && s.refusals[id] >= maxRefusals {
		s.Logger.Error("a notification was dropped", "receiver", s.name, "error", failure.text, "id", id)
		s.done(ctx, n, resultDropped)
	}
	return true, failure
}

// next returns the oldest message that the receiver is owed.
func (s *sender) next() (due *notice, message Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A successor would tell anew of what is not saved.
	if s.tracker.unsaved {
		return nil, message
	}
	owed := map[string]bool{}
	for _, n := range s.tracker.Notices {
		messages := n.messages()
		if n.Told[s.id] >= len(messages) {
			continue
		}
		m := messages[n.Told[s.id]]
		if owed[m.eventID()] = true; due == nil || s.before(m, message) {
			due, message = n, m
		}
	}
	maps.DeleteFunc(s.refusals, func(id string, _ int) bool { return !owed[id] })
	return due, message
}

func (s *sender) before(a, b Message) bool {
	if ofA, ofB := s.refusals[a.eventID()]/maxRefusals, s.refusals[b.eventID()]/maxRefusals; ofA != ofB {
		return ofA < ofB
	}
	return a.eventTime().Before(b.eventTime())
}

func (s *sender) done(ctx context.Context, n *notice, result string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n.Told[s.id]++
	s.tracker.unsaved = true
	s.warn(ctx, "cannot note a notification; retrying", s.save(ctx))
	s.Posts.WithLabelValues(s.name, result).Inc()
}

func (s *sender) firing() (alerts []alert) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range s.tracker.Notices {
		if n.open() && n.Told[s.id] > 0 {
			alerts = append(alerts, alertOf(n.Message, time.Now()))
		}
	}
	return alerts
}

// failure is a post that went wrong. Its text is our own: the errors of net/http, and a receiver's answer, can quote the URL.
type failure struct {
	text string
	// status is 0 if there was no answer.
	status     int
	retryAfter time.Duration
}

// refused reports whether the fault may lie with the message.
func (f *failure) refused() bool {
	// A firewall answers 403 to what it takes for an attack.
	return f.status == http.StatusInternalServerError || f.status == http.StatusForbidden || f.permanent()
}

// permanent reports whether it surely does. A 401 or a 404 passes with a new password, or once a proxy finds the receiver again.
func (f *failure) permanent() bool {
	return slices.Contains([]int{http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}, f.status)
}

func (s *sender) post(ctx context.Context, payload any) *failure {
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	body, _ := json.Marshal(payload) // It holds only strings, numbers and times.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url.String(), bytes.NewReader(body))
	if err != nil {
		return &failure{text: "the URL is not valid"}
	}
	request.Header.Set("Content-Type", s.format.contentType)
	request.Header.Set("User-Agent", "opslog/"+release.Version())
	// A redirect would give the message, and the URL as the referrer, to another server.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := (&http.Client{Transport: transport, CheckRedirect: stay}).Do(request)
	if err != nil {
		return &failure{text: describe(err)}
	}
	defer response.Body.Close()
	if response.StatusCode/100 == 2 {
		return nil
	}
	return &failure{text: fmt.Sprintf("the receiver answered %d %s", response.StatusCode, http.StatusText(response.StatusCode)),
		status: response.StatusCode, retryAfter: min(retryAfter(response.Header.Get("Retry-After")), maxRetryAfter)}
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(header); err == nil {
		return time.Until(at)
	}
	return 0
}

func describe(err error) string {
	_, unresolved := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	errno, isErrno := errors.AsType[syscall.Errno](err)
	switch {
	case unresolved:
		return "the host's name does not resolve"
	case untrusted:
		return "the receiver's certificate is not trusted, or is for another name"
	case isErrno:
		return errno.Error()
	case errors.Is(err, context.DeadlineExceeded):
		return "no answer within " + postTimeout.String()
	case errors.Is(err, http.ErrSchemeMismatch):
		return "the receiver speaks HTTP, and the URL says https"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "the receiver closed the connection"
	}
	return "the request failed"
}
