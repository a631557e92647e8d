package apilog

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/opslog/opslog/events/json"
)

// MaxLine is the longest line that is read. An event holds two objects at most, and etcd takes none above 1.5 MiB.
const MaxLine = 16 << 20

const bufferSize = 64 << 10

// event is what is used of an audit.k8s.io Event.
type event struct {
	Level, AuditID, Stage, RequestURI, Verb, UserAgent string
	User, ImpersonatedUser                             struct{ Username string }
	SourceIPs                                          []string
	ObjectRef                                          struct{ APIGroup, Resource, Subresource, Namespace, Name, ResourceVersion string }
	ResponseStatus                                     struct {
		Code    int
		Details struct{ UID string }
	}
	RequestObject, ResponseObject            json.RawMessage
	RequestReceivedTimestamp, StageTimestamp time.Time
}

func (e *event) valid() bool {
	return e.Stage != "" && e.Verb != "" && !e.RequestReceivedTimestamp.IsZero() && !e.StageTimestamp.IsZero()
}

// These stand in for the decoder's errors, which quote their input.
var (
	errNotJSON  = errors.New("it is cut short, or is not one JSON value")
	errForm     = errors.New("it is JSON, but no object with the types of an audit event, such as RFC 3339 times and an integer code")
	errNotEvent = errors.New("it is JSON, but lacks the stage, verb or times of an audit event")
	errTooLong  = fmt.Errorf("it is longer than the limit of %d MiB", MaxLine>>20)
	errBody     = errors.New("its request or response is not in the form of Kubernetes")
)

// eachLine calls take with every line that is not blank, or with the reason why it cannot be had.
func eachLine(ctx context.Context, r io.Reader, take func(number int, line []byte, err error)) error {
	text, err := decompress(r)
	if err != nil {
		return err
	}
	lines := bufio.NewReaderSize(transform.NewReader(text, unicode.BOMOverride(transform.Nop)), bufferSize)
	var line []byte
	for number := 1; ctx.Err() == nil; number++ {
		line, err = readLine(lines, line[:0])
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			take(number, nil, fmt.Errorf("the file cannot be read from here on: %w", err))
		case len(line) > MaxLine:
			take(number, nil, errTooLong)
		case len(bytes.TrimSpace(line)) > 0:
			take(number, line, nil)
		}
		if err != nil {
			return nil
		}
	}
	return ctx.Err()
}

// readLine appends the next line. Of one that is too long it keeps only enough to show that.
func readLine(r *bufio.Reader, line []byte) ([]byte, error) {
	for {
		part, err := r.ReadSlice('\n')
		if len(line) <= MaxLine {
			line = append(line, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

func decompress(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReaderSize(r, bufferSize)
	magic, err := buffered.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if string(magic) == "\x1f\x8b" {
		return gzip.NewReader(buffered)
	}
	return buffered, nil
}

// decode returns a line's event, or those of an EventList, which is what an audit webhook is sent.
func decode(line []byte) ([]event, error) {
	var either struct {
		event
		Kind  string
		Items []event
	}
	if json.Unmarshal(line, &either) != nil {
		if json.Unmarshal(line, new(any)) == nil {
			return nil, errForm
		}
		return nil, errNotJSON
	}
	events := either.Items
	if either.Kind != "EventList" {
		events = []event{either.event}
	}
	for i := range events {
		if !events[i].valid() {
			return nil, errNotEvent
		}
	}
	return events, nil
}
