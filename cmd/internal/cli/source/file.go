package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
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
	files, err := readFiles(cmd, f.From)
	var s *Source
	if err == nil {
		s, err = fromFiles(cmd.Context(), files)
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

// readFiles unpacks a file, a folder or standard input.
func readFiles(cmd *cobra.Command, path string) ([]dump.File, error) {
	switch info, err := os.Stat(path); {
	case path == "-" || err != nil:
	case info.IsDir():
		return dump.UnpackFolder(os.DirFS(path))
	case info.Size() > dump.MaxBytes:
		return nil, dump.ErrTooLarge
	}
	content, err := ReadInput(cmd, path, dump.MaxBytes)
	if err != nil {
		return nil, err
	}
	return dump.Unpack(content)
}

// fromFiles folds files into views, by their format.
func fromFiles(ctx context.Context, files []dump.File) (*Source, error) {
	if len(files) == 1 {
		if s, err := fromBundle(ctx, files[0].Content); !errors.Is(err, bundle.ErrNotBundle) {
			return s, err
		}
	}
	t, err := dump.ReadFiles(files)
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
	s.Bundle = b
	s.notes = append(s.notes,
		fmt.Sprintf("This is a bundle of %s, at site %s. To check who signed it, use opslog verify --key.", b.Scope, b.Site))
	return s, nil
}

func play(ctx context.Context, t *dump.Recording, nowSource string) (*Source, error) {
	views, err := replay.Play(ctx, t)
	if err != nil {
		return nil, err
	}
	s := Local(server.Options{
		Views: views, Mode: record.ModeObserve, Snapshot: t.Dump, Now: func() time.Time { return t.Latest }, NowSource: nowSource,
	})
	s.Played, s.Dump, s.notes, s.leftOut = true, t.Dump, t.Notes, t.LeftOut
	return s, nil
}

// Why is the client's, but it never says that all is well with a Cluster that was left out.
func (s *Source) Why(ctx context.Context, subject explain.Subject) (explain.Answer, error) {
	answer, err := s.Client.Why(ctx, subject)
	for _, out := range s.leftOut {
		inNamespace := subject.Namespace == "" || subject.Namespace == out.Cluster.Namespace
		ofCluster := subject.Cluster == "" || subject.Cluster == out.Cluster.Name
		ofOp := subject.Op == "" || slices.Contains(out.Ops, subject.Op)
		if !inNamespace || !ofCluster || !ofOp {
			continue
		}
		if len(answer.Items) == 0 {
			return explain.Answer{}, out.Why
		}
		answer.Note = strings.TrimSpace(answer.Note + " " + out.Why.Error() + ".")
	}
	return answer, err
}
