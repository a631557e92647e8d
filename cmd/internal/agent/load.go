package agent

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/disk"
)

const (
	// loadedFile says that the load has ended well, should the container run again.
	loadedFile = "loaded"
	// glance is how often the pod's annotations are read.
	glance = 100 * time.Millisecond
	// Retries and reports of progress come ever more rarely, up to slowestLoadPace.
	firstRetry, firstProgress, slowestLoadPace = time.Second, 5 * time.Second, 5 * time.Minute
	// A kubelet may take a minute to show the source that it is to serve this pod.
	invitationTime = 2 * time.Minute
	connectTime    = 10 * time.Second
)

var errUninvited = errors.New("its sidecar has not been told to serve this pod")

// Load fills a new member's volumes from another member's dump, before its database starts. It tries until it succeeds.
//
// It returns only when the engine has noted the load on the pod, which it does after
// the claims. So no database ever runs on a claim that is still marked as empty.
func Load(ctx context.Context, options Options) error {
	a, err := newAgent(options)
	if err != nil {
		return err
	}
	action, defined := a.actions[apis.ActionDataLoad]
	if !defined {
		return errors.New("the action " + apis.ActionDataLoad + " is not defined")
	}
	noted := func() bool { return readText(a.Inputs, apis.AgentDataFile) == apis.DataLoaded }
	source := func() string { return readText(a.Inputs, apis.AgentLoadFromFile) }
	var failure string
	for pause := firstRetry; !noted() && readText(a.State, loadedFile) == ""; {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		from := source()
		if from == "" || readText(a.Inputs, apis.AgentDataFile) != apis.DataNeeded {
			awaitTrue(ctx, glance, noted)
			continue
		}
		if err := a.loadFrom(ctx, from, action.Action, failure); err != nil {
			failure = conceal(err.Error())
			a.Logger.Error("cannot load the data", "error", failure)
			if err := a.reportLoad(ctx, Report{Failure: failure}); err != nil {
				// Its last words are then the only way to say why.
				return fmt.Errorf("%s; and that could not be reported: %w", failure, err)
			}
			awaitTrue(ctx, pause, func() bool { return source() != from })
			pause = min(2*pause, slowestLoadPace)
		} else if err := disk.WriteFile(filepath.Join(a.State, loadedFile), []byte(from)); err != nil {
			return err
		}
	}
	// Events expire, and the engine may be away.
	report := Report{Action: apis.ActionDataLoad, Output: apis.DataLoaded, Number: a.nextNumber(apis.ActionDataLoad)}
	for !noted() {
		report.Time = time.Now()
		if err := a.publish(ctx, report); err != nil {
			return fmt.Errorf("report that the data is loaded: %w", err)
		}
		awaitTrue(ctx, slowestRepeat, noted)
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// awaitTrue returns when a condition holds, the time is up or ctx ends.
func awaitTrue(ctx context.Context, most time.Duration, holds func() bool) {
	for end := time.Now().Add(most); ctx.Err() == nil && !holds() && time.Now().Before(end); {
		time.Sleep(glance)
	}
}

func (a *agent) reportLoad(ctx context.Context, report Report) error {
	report.Action, report.Time, report.Number = apis.ActionDataLoad, time.Now(), a.nextNumber(apis.ActionDataLoad)
	return a.publish(ctx, report)
}

// loadFrom makes one try. Earlier is why the one before it failed, if there was one.
func (a *agent) loadFrom(ctx context.Context, from string, action appsv1.Action, earlier string) error {
	source, err := apis.ParseDataSource(from)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer a.running.Wait()
	defer cancel()
	response, err := a.fetch(ctx, source)
	for end := time.Now().Add(invitationTime); errors.Is(err, errUninvited) && time.Now().Before(end); {
		if awaitTrue(ctx, firstRetry, func() bool { return readText(a.Inputs, apis.AgentLoadFromFile) != from }); ctx.Err() != nil {
			break
		}
		if source, err = apis.ParseDataSource(readText(a.Inputs, apis.AgentLoadFromFile)); err != nil {
			return err
		}
		response, err = a.fetch(ctx, source)
	}
	if err != nil {
		return fmt.Errorf("ask %s for a dump: %w", source.Pod, err)
	}
	defer response.Body.Close()
	stream := &dumpReader{response: response, source: source.Pod}
	a.running.Go(func() { a.reportProgress(ctx, stream, earlier) })
	return load(ctx, action, stream)
}

func (a *agent) fetch(ctx context.Context, source apis.DataSource) (*http.Response, error) {
	key, err := a.key()
	if err != nil {
		return nil, err
	}
	config, err := key.PeerTLS(source.Key)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+source.Address+dumpPath, nil)
	if err != nil {
		return nil, err
	}
	// The dialer's keep-alive probes find a source that has vanished.
	transport := &http.Transport{
		DialContext: (&net.Dialer{Timeout: connectTime}).DialContext, TLSClientConfig: config, DisableKeepAlives: true,
		TLSHandshakeTimeout: connectTime, ResponseHeaderTimeout: connectTime,
	}
	response, err := transport.RoundTrip(request)
	if err != nil || response.StatusCode == http.StatusOK {
		return response, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusForbidden {
		return nil, errUninvited
	}
	why, _ := io.ReadAll(io.LimitReader(response.Body, maxComplaint)) // The status is what matters.
	return nil, fmt.Errorf("it answered %s: %s", response.Status, strings.TrimSpace(string(why)))
}

func (a *agent) reportProgress(ctx context.Context, stream *dumpReader, earlier string) {
	var last string
	for pause := firstProgress; ; pause = min(2*pause, slowestLoadPace) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		note := fmt.Sprintf("%.1f MiB have come from %s", float64(stream.bytes.Load())/(1<<20), stream.source)
		if stream.complete.Load() {
			note += ", which is all"
		}
		if earlier != "" {
			note += "; the try before failed: " + earlier
		}
		if note == last {
			continue
		}
		if err := a.reportLoad(ctx, Report{Note: note}); err != nil {
			a.Logger.Error("cannot report the progress", "error", err)
			continue
		}
		last = note
	}
}

// A dumpReader ends in io.EOF only if the source has said that its dump is complete.
type dumpReader struct {
	response *http.Response
	source   string
	bytes    atomic.Int64
	complete atomic.Bool
}

func (d *dumpReader) Read(p []byte) (int, error) {
	n, err := d.response.Body.Read(p)
	d.bytes.Add(int64(n))
	if err == nil {
		return n, nil
	}
	result, _ := url.QueryUnescape(d.response.Trailer.Get(resultTrailer)) // One that is unreadable is none.
	switch {
	case !errors.Is(err, io.EOF) || result == "":
		return n, fmt.Errorf("the dump from %s broke off after %d bytes: %s", d.source, d.bytes.Load(), err.Error())
	case result != dumpComplete:
		return n, fmt.Errorf("%s failed in %s: %s", apis.ActionDataDump, d.source, result)
	}
	d.complete.Store(true)
	return n, io.EOF
}

// load runs dataLoad on a dump. The command sees the end of its input only if the dump is whole, and is killed otherwise.
func load(ctx context.Context, action appsv1.Action, stream *dumpReader) error {
	// A dump that fails before its first byte leaves the volumes untouched.
	data := bufio.NewReader(stream)
	if _, err := data.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	ctx, cancel := copyContext(ctx, action)
	defer cancel()
	output, input, err := os.Pipe()
	if err != nil {
		return err
	}
	defer input.Close()
	stderr := &tail{most: maxComplaint}
	cmd := command(ctx, action.Exec, nil)
	cmd.Stdin, cmd.Stderr = output, stderr
	err = cmd.Start()
	_ = output.Close() // The command has its own.
	if err != nil {
		return fmt.Errorf("start %s: %w", apis.ActionDataLoad, err)
	}
	copied := make(chan error, 1)
	go func() {
		_, err := io.Copy(heedless{input}, data)
		if copied <- err; err != nil {
			cancel()
		} else {
			_ = input.Close()
		}
	}()
	if err := await(ctx, cmd); err != nil {
		select {
		case broken := <-copied:
			if broken != nil {
				return broken
			}
		default:
		}
		return fmt.Errorf("%s failed: %w%s", apis.ActionDataLoad, err, stderr.complaint())
	}
	// A load may have no use for the dump, which must succeed all the same.
	_ = input.Close()
	return <-copied
}

// heedless writes to a command that is free to stop reading.
type heedless struct{ to io.Writer }

func (h heedless) Write(p []byte) (int, error) {
	_, _ = h.to.Write(p)
	return len(p), nil
}
