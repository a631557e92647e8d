package segment

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/opslog/opslog/events/disk"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
)

const (
	nameFormat = "%016d-%016d.jsonl.gz"
	draftName  = ".draft"
)

func fileName(first, last uint64) string { return fmt.Sprintf(nameFormat, first, last) }

// File is a segment in a folder, as its name describes it.
type File struct {
	Path        string
	First, Last uint64
}

// List returns the segments in dir, in order. A folder that is absent has none.
func List(dir string) (files []File, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		f := File{Path: filepath.Join(dir, entry.Name())}
		if _, err := fmt.Sscanf(entry.Name(), nameFormat, &f.First, &f.Last); err == nil && entry.Name() == fileName(f.First, f.Last) {
			files = append(files, f)
		}
	}
	return files, err
}

// Check reads the segment at path to its seal.
func Check(path string, keys *proof.Keys) (Span, error) { return EachInFile(path, keys, nil) }

// EachInFile is Each for the segment at path.
func EachInFile(path string, keys *proof.Keys, visit func([]*record.Record) error) (Span, error) {
	file, err := os.Open(path)
	if err != nil {
		return Span{}, err
	}
	defer file.Close()
	span, err := Each(file, keys, visit)
	if err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return span, err
}

// CheckAll checks segments that must each follow the one before, and returns what they hold together.
func CheckAll(files []File, keys *proof.Keys) (all Span, err error) {
	for i, file := range files {
		span, err := Check(file.Path, keys)
		switch {
		case err != nil:
			return all, err
		case i == 0:
			all = span
		case !span.Follows(all):
			return all, fmt.Errorf("%s does not follow record %d, where the segment before it ends", file.Path, all.Last)
		}
		all.Last, all.Hash = span.Last, span.Hash
	}
	return all, nil
}

// FolderWriter writes records to a folder, in as many segments as they fill. A
// segment gets its name only once it is on disk and has been read back.
type FolderWriter struct {
	Dir  string
	Keys *proof.Keys
	// Written lists the segments that are complete.
	Written []File

	draft  *os.File
	writer *Writer
}

// Add writes the record that follows the last.
func (f *FolderWriter) Add(r *record.Record) (err error) {
	if f.draft == nil {
		if err := os.MkdirAll(f.Dir, 0o700); err != nil {
			return err
		}
		path := filepath.Join(f.Dir, draftName)
		_ = os.Remove(path) // A crash may have left one.
		if f.draft, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o400); err != nil {
			return err
		}
		f.writer = NewWriter(f.draft)
	}
	if err := f.writer.Add(r); err != nil || !f.writer.Full() {
		return err
	}
	return f.Seal()
}

// Seal completes the segment under way, if there is one.
func (f *FolderWriter) Seal() error {
	if f.draft == nil {
		return nil
	}
	defer f.Discard()
	if err := errors.Join(f.writer.Seal(f.Keys), f.draft.Sync()); err != nil {
		return err
	}
	span, err := Check(f.draft.Name(), f.Keys)
	if err != nil {
		return err
	}
	file := File{Path: filepath.Join(f.Dir, fileName(span.First, span.Last)), First: span.First, Last: span.Last}
	if err := os.Rename(f.draft.Name(), file.Path); err != nil {
		return err
	}
	f.Written = append(f.Written, file)
	return errors.Join(disk.SyncFolder(f.Dir), disk.SyncFolder(filepath.Dir(f.Dir)))
}

// Discard drops the segment under way, if there is one.
func (f *FolderWriter) Discard() {
	if f.draft != nil {
		_, _ = f.draft.Close(), os.Remove(f.draft.Name()) // It is sealed and renamed, or worth nothing.
		f.draft = nil
	}
}

// Place puts a sealed segment in dir.
func Place(dir string, span Span, content io.Reader) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return disk.Copy(filepath.Join(dir, fileName(span.First, span.Last)), content, 0o400)
}
