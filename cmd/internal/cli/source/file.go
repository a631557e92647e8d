package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/server"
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
	content, err := readFile(cmd, f.From)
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

// OpenInput opens a file that the user named, or standard input for "-".
func OpenInput(cmd *cobra.Command, path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(cmd.InOrStdin()), nil
	}
	return os.Open(path)
}

// ReadInput reads at most one byte more than limit, so that the caller can tell that there are too many.
func ReadInput(cmd *cobra.Command, path string, limit int64) ([]byte, error) {
	in, err := OpenInput(cmd, path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	return io.ReadAll(io.LimitReader(in, limit+1))
}

func readFile(cmd *cobra.Command, path string) ([]byte, error) {
	if info, err := os.Stat(path); path != "-" && err == nil && info.Size() > dump.MaxBytes {
		return nil, dump.ErrTooLarge
	}
	content, err := ReadInput(cmd, path, dump.MaxBytes)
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

// fromBundle returns bundle.ErrNotBundle for any other file.
func fromBundle(ctx context.Context, content []byte) (*Source, error) {
	b, err := replay.FoldBundle(ctx, bytes.NewReader(content))
	if _, tampered := errors.AsType[*bundle.Fault](err); tampered {
		return nil, console.Failed(err)
	}
	if err != nil {
		return nil, err
	}
	s := Local(server.Options{
		Views: b.Views, Site: b.Site, Mode: b.Epoch.Mode, Version: b.Epoch.Version,
		Now: func() time.Time { return b.AsOf }, NowSource: explain.NowFile,
	})
	s.notes = append(s.notes,
		fmt.Sprintf("This is a bundle of %s, at site %s. To check who signed it, use opslog verify --key.", b.Scope, b.Site))
	return s, nil
}

func play(ctx context.Context, t *dump.Recording, nowSource string) (*Source, error) {
	views, err := replay.Play(ctx, t)
	if err != nil {
		return nil, err
	}
	s := Local(server.Options{Views: views, Mode: record.ModeObserve, Now: func() time.Time { return t.Latest }, NowSource: nowSource})
	s.Played = true
	return s, nil
}
