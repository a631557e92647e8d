package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/podkey"
)

const (
	dumpPath = "/v1.0/dump"
	// resultTrailer follows a dump. It is dumpComplete, or else why it is not, escaped.
	resultTrailer = "Opslog-Result"
	dumpComplete  = "complete"
)

// serveDump streams dataDump's output to a new member. It does not take the turn of
// the other actions: a dump can last for hours, and must not hold up a switchover.
func (a *agent) serveDump(w http.ResponseWriter, r *http.Request) {
	reader := a.invited(r)
	action, defined := a.actions[apis.ActionDataDump]
	switch {
	case reader == "":
		a.Logger.Warn("refused a dump", "address", r.RemoteAddr)
		http.Error(w, "the caller's key is not that of a pod which may fetch a dump", http.StatusForbidden)
		return
	case !defined:
		http.Error(w, "the pod was made without the action "+apis.ActionDataDump, http.StatusNotImplemented)
		return
	}
	w.Header().Set("Trailer", resultTrailer)
	w.Header().Set("Content-Type", "application/octet-stream")
	control := http.NewResponseController(w)
	_ = control.Flush() // A reader that has gone ends the context.

	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	// A write to a reader that has stalled would hold up the sidecar's end.
	defer context.AfterFunc(a.stopping, func() { cancel(); _ = control.SetWriteDeadline(time.Now()) })()
	// One dump at a time is enough of a burden for a database.
	select {
	case a.dumping <- struct{}{}:
		defer func() { <-a.dumping }()
	case <-ctx.Done():
		return
	}
	began, result := time.Now(), dumpComplete
	if err := dump(ctx, action.Action, reader, flushing{w, control}); err != nil {
		result = url.QueryEscape(conceal(err.Error()))
	}
	a.Logger.Info("ran a dump", "for", reader, "complete", result == dumpComplete, "took", time.Since(began))
	w.Header().Set(resultTrailer, result)
}

// invited returns the name of the calling pod, if the engine has listed its key on this one, or "".
func (a *agent) invited(r *http.Request) string {
	key := podkey.OfCaller(r.TLS)
	for entry := range strings.FieldsSeq(readText(a.Inputs, apis.AgentDumpToFile)) {
		if pod, listed, _ := strings.Cut(entry, "/"); key != "" && listed == key {
			return pod
		}
	}
	return ""
}

func dump(ctx context.Context, action appsv1.Action, reader string, to io.Writer) error {
	ctx, cancel := copyContext(ctx, action)
	defer cancel()
	// A pipe of exec's own is closed soon after the command ends, which would cut the dump short for a slow reader.
	output, input, err := os.Pipe()
	if err != nil {
		return err
	}
	defer output.Close()
	stderr := &tail{most: maxComplaint}
	cmd := command(ctx, action.Exec, []string{"KB_TARGET_POD_NAME=" + reader})
	cmd.Stdout, cmd.Stderr = input, stderr
	err = cmd.Start()
	_ = input.Close() // The command has its own.
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = output.Close() })()
	_, lost := io.Copy(to, output)
	if lost != nil {
		cancel()
	}
	if err := await(ctx, cmd); err != nil {
		return fmt.Errorf("%w%s", err, stderr.complaint())
	}
	return lost
}

// copyContext bounds a dump or a load only if its definition does. Their time grows with the data.
func copyContext(ctx context.Context, action appsv1.Action) (context.Context, context.CancelFunc) {
	if action.TimeoutSeconds <= 0 {
		return context.WithCancel(ctx)
	}
	cause := fmt.Errorf("it was killed after its timeoutSeconds of %d", action.TimeoutSeconds)
	return context.WithTimeoutCause(ctx, time.Duration(action.TimeoutSeconds)*time.Second, cause)
}

// flushing sends what a dump writes at once, so that a slow one shows its progress.
type flushing struct {
	io.Writer
	control *http.ResponseController
}

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.Writer.Write(p)
	return n, errors.Join(err, f.control.Flush())
}
