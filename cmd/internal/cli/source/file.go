package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/api"
	"github.com/opslog/opslog/events/bundle"
	"github.com/opslog/opslog/events/dump"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/replay"
)

// openFile opens what --from names.
func (f *Flags) openFile(cmd *cobra.Command) (*Source, error) {
	name := f.From
	if name == "-" {
		name = "standard input"
	}
	content, err := readFile(f.From, cmd.InOrStdin())
	var s *Source
	if err == nil {
		s, err = fromContent(cmd.Context(), content)
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return s, nil
}

func readFile(path string, in io.Reader) ([]byte, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.Size() > dump.MaxBytes {
			return nil, dump.ErrTooLarge
		}
		in = file
	}
	content, err := io.ReadAll(io.LimitReader(in, dump.MaxBytes+1))
	if len(content) > dump.MaxBytes {
		return nil, dump.ErrTooLarge
	}
	return content, err
}

// fromContent folds a file into views, by its format.
func fromContent(ctx context.Context, content []byte) (*Source, error) {
	if s, err := fromBundle(ctx, content); !errors.Is(err, bundle.ErrNotBundle) {
		return s, err
	}
	t, err := dump.Read(content)
	if err != nil {
		return nil, err
	}
	s, err := play(ctx, t, explain.NowFile)
	if err != nil {
		return nil, err
	}
	switch {
	case t.Dump:
		s.Caveat = "A dump holds only the last version of each object, so most of the story is missing."
	case t.Estimated:
		s.Caveat = "The stream has no time field, so times are taken from the objects and may be early."
	}
	if t.Interruptions > 0 {
		s.notes = append(s.notes, "The API server broke off a watch in this file, so later changes may be missing.")
	}
	return s, nil
}

func play(ctx context.Context, t *dump.Trace, nowSource string) (*Source, error) {
	views, err := replay.Play(ctx, t)
	if err != nil {
		return nil, err
	}
	s := Local(api.Options{Views: views, Mode: record.ModeObserve, Now: func() time.Time { return t.Latest }, NowSource: nowSource})
	s.Played = true
	return s, nil
}
