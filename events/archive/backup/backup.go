// Package backup keeps a site's log and the small files beside it in one zip file.
//
// Records go in as segments, so a backup does not depend on how NATS stores them.
// It is not a supported API.
package backup

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/opslog/opslog/events/archive/segment"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
)

const (
	format        = 1
	manifestEntry = "manifest.json"
	filesFolder   = "files/"
	logFolder     = "log/"
)

// Manifest describes a backup.
type Manifest struct {
	Format int    `json:"opslogBackup"`
	Site   string `json:"site"`
	Log    string `json:"log"`
	// Records is the last record, Hash its hash and Time its time.
	Records uint64    `json:"records"`
	Hash    string    `json:"hash"`
	Time    time.Time `json:"time"`
	// Archived is the last record that had been trimmed from the stream. A segment ends there.
	Archived uint64 `json:"archived"`
	// FileNames is here because no checksum covers the names in a zip file.
	FileNames []string `json:"files,omitempty"`
}

// Writer writes one backup: files first, then records.
type Writer struct {
	Manifest
	zip     *zip.Writer
	keys    *proof.Keys
	segment *segment.Writer
}

// NewWriter begins a backup in w, which need not seek.
func NewWriter(w io.Writer, keys *proof.Keys, archived uint64) *Writer {
	return &Writer{Manifest: Manifest{Format: format, Archived: archived}, zip: zip.NewWriter(w), keys: keys}
}

func (w *Writer) create(name string) (io.Writer, error) {
	header := &zip.FileHeader{Name: name, Method: zip.Store, Modified: time.Now()}
	header.SetMode(0o600)
	return w.zip.CreateHeader(header)
}

// AddFile adds a file of the data folder.
func (w *Writer) AddFile(name string, content []byte) error {
	entry, err := w.create(filesFolder + name)
	if err == nil {
		_, err = entry.Write(content)
	}
	w.FileNames = append(w.FileNames, name)
	return err
}

// Add adds the records that follow the last.
func (w *Writer) Add(records []*record.Record) error {
	for _, r := range records {
		if w.segment == nil {
			entry, err := w.create(fmt.Sprintf("%s%016d.jsonl.gz", logFolder, r.Seq))
			if err != nil {
				return err
			}
			w.segment = segment.NewWriter(entry)
		}
		if err := w.segment.Add(r); err != nil {
			return err
		}
		w.Site, w.Log, w.Records, w.Hash, w.Time = r.Site, r.Log, r.Seq, r.Hash, r.Time
		if w.segment.Full() || r.Seq == w.Archived {
			if err := w.seal(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *Writer) seal() (err error) {
	if w.segment != nil {
		err, w.segment = w.segment.Seal(w.keys), nil
	}
	return err
}

// Close completes the backup.
func (w *Writer) Close() error {
	if err := w.seal(); err != nil {
		return err
	}
	w.Archived = min(w.Archived, w.Records)
	entry, err := w.create(manifestEntry)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(entry).Encode(w.Manifest), w.zip.Close())
}
