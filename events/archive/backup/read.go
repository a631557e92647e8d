package backup

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/opslog/opslog/events/archive/segment"
	"github.com/opslog/opslog/events/disk"
	"github.com/opslog/opslog/events/record"
)

// MaxFile bounds a file of the data folder, and the manifest.
const MaxFile = 1 << 20

// Backup is a backup that has been read through and found whole.
type Backup struct {
	Manifest
	Files    map[string][]byte
	Segments []Segment
	// Largest is the size of the largest record that was not archived.
	Largest int
	io.Closer
}

// Segment is one of a backup's, in the log's order.
type Segment struct {
	segment.Span
	*zip.File
}

// Each gives visit the segment's records, in batches.
func (s Segment) Each(visit func([]*record.Record) error) (segment.Span, error) {
	content, err := s.Open()
	if err != nil {
		return segment.Span{}, err
	}
	defer content.Close()
	return segment.Each(content, nil, visit)
}

// Open checks every byte of a backup, so that a restore does not begin with one that it cannot end.
func Open(path string) (*Backup, error) {
	file, err := zip.OpenReader(path)
	if errors.Is(err, zip.ErrFormat) {
		return nil, fmt.Errorf("%s is cut short, or is not what opslog backup wrote", path)
	}
	if err != nil {
		return nil, err
	}
	b := &Backup{Files: map[string][]byte{}, Closer: file}
	if err := b.check(&file.Reader); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	return b, nil
}

func (b *Backup) check(file *zip.Reader) error {
	manifest, err := readSmall(file, manifestEntry)
	if err == nil {
		err = json.Unmarshal(manifest, &b.Manifest)
	}
	if b.Format > format {
		return fmt.Errorf("it has format %d and this release reads up to %d: %w", b.Format, format, record.ErrNewerFormat)
	}
	if err != nil || b.Format < 1 {
		return errors.Join(errors.New("it is damaged, or is not what opslog backup wrote"), err)
	}
	var end segment.Span
	cut := b.Archived == 0
	for _, entry := range file.File {
		if name, ok := strings.CutPrefix(entry.Name, filesFolder); ok && name == filepath.Base(name) && filepath.IsLocal(name) {
			b.Files[name], err = readSmall(file, entry.Name)
		} else if strings.HasPrefix(entry.Name, logFolder) {
			s := Segment{File: entry}
			if s.Span, err = s.Each(b.measure); err == nil && !s.Follows(end) {
				err = fmt.Errorf("it does not follow record %d", end.Last)
			}
			b.Segments, end, cut = append(b.Segments, s), s.Span, cut || s.Last == b.Archived
		}
		if err != nil {
			return fmt.Errorf("%s: %w", entry.Name, err)
		}
	}
	for _, name := range b.FileNames {
		if _, held := b.Files[name]; !held {
			return fmt.Errorf("it is damaged: it lacks the file %q", name)
		}
	}
	if !cut || end.Last == 0 || end.Last != b.Records || end.Hash != b.Hash || end.Site != b.Site {
		return fmt.Errorf("its manifest, of %d records, does not describe the %d that it holds", b.Records, end.Last)
	}
	return nil
}

func (b *Backup) measure(records []*record.Record) error {
	for _, r := range records {
		if r.Seq > b.Archived {
			b.Largest = max(b.Largest, len(r.Raw))
		}
	}
	return nil
}

// WriteFile gives path the backup that write writes, once that has been read back whole.
func WriteFile(path string, write func(io.Writer) error) error {
	return disk.Write(path, write, func(draft string) error {
		b, err := Open(draft)
		if err != nil {
			return fmt.Errorf("the backup does not read back: %w", err)
		}
		return b.Close()
	})
}

func readSmall(file fs.FS, name string) ([]byte, error) {
	if info, err := fs.Stat(file, name); err == nil && info.Size() > MaxFile {
		return nil, fmt.Errorf("it is larger than %d MiB", MaxFile>>20)
	}
	return fs.ReadFile(file, name)
}
