package backup

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// sample has two files, and three records in two segments.
func sample() []byte {
	var file bytes.Buffer
	w := NewWriter(&file, must(proof.ParseKeys(must(proof.Rotated(nil)))), 2)
	must(0, w.AddFile("one.key", []byte("1")))
	must(0, w.AddFile("two.key", []byte("2")))
	for seq := range uint64(3) {
		r := &record.Record{
			Log: "l", Site: "eu-1", Seq: seq + 1, Term: 1, Prev: w.Hash, Time: time.Unix(1, 0),
			Epoch: &record.Epoch{Mode: record.ModeObserve},
		}
		must(0, w.Add([]*record.Record{must(record.Decode(must(record.Encode(r))))}))
	}
	must(0, w.Close())
	return file.Bytes()
}

// contents returns what a restore would take from file.
func contents(dir string, file []byte) ([]any, error) {
	path := filepath.Join(dir, "backup.zip")
	must(0, os.WriteFile(path, file, 0o600))
	b, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	all := []any{b.Manifest, b.Files}
	for _, s := range b.Segments {
		all = append(all, s.Span)
	}
	return all, nil
}

func TestNoFlippedBitChangesWhatIsRestored(t *testing.T) {
	dir, file := t.TempDir(), sample()
	want := must(contents(dir, file))
	for i := range file {
		flipped := bytes.Clone(file)
		flipped[i] ^= 1 << (i % 8)
		// Some bytes of a zip file mean nothing.
		if got, err := contents(dir, flipped); err == nil && !reflect.DeepEqual(got, want) {
			t.Errorf("byte %d: read %v", i, got)
		}
	}
}

func FuzzOpen(f *testing.F) {
	dir, file := f.TempDir(), sample()
	want := must(contents(dir, file))
	f.Add(file)
	f.Fuzz(func(t *testing.T, file []byte) {
		if got, err := contents(dir, file); err == nil && !reflect.DeepEqual(got, want) {
			t.Errorf("read %v", got)
		}
	})
}
