package segment

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"slices"
	"strings"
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

func newKeys() *proof.Keys { return must(proof.ParseKeys(must(proof.Rotated(nil)))) }

func sealed(t testing.TB, keys *proof.Keys) []byte { return sealedOf(t, keys, 3) }

func sealedOf(t testing.TB, keys *proof.Keys, records uint64) []byte {
	var file bytes.Buffer
	w := NewWriter(&file)
	for seq := range records {
		r := &record.Record{
			Log: "l", Site: "eu-1", Seq: seq + 1, Term: 1, Prev: w.Hash, Time: time.Unix(1, 0),
			Epoch: &record.Epoch{Mode: record.ModeObserve},
		}
		if err := w.Add(must(record.Decode(must(record.Encode(r))))); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Seal(keys); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func unzipped(file []byte) string {
	return string(must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(file))))))
}

func zipped(text string) io.Reader {
	var file bytes.Buffer
	zip := must(gzip.NewWriterLevel(&file, gzip.NoCompression))
	must(io.WriteString(zip, text))
	must(0, zip.Close())
	return &file
}

// FuzzReader changes the text, since gzip's own sum would turn away nearly every change to the file.
func FuzzReader(f *testing.F) {
	text := unzipped(sealed(f, newKeys()))
	want := must(Each(zipped(text), nil, nil))
	f.Add(text)
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := Each(zipped(text), nil, nil); err == nil && got != want {
			t.Errorf("read %+v", got)
		}
	})
}

func TestEachGivesEveryRecordOnceInBoundedBatches(t *testing.T) {
	keys := newKeys()
	for _, records := range []uint64{1, BatchRecords, BatchRecords + 1, 2 * BatchRecords} {
		var last uint64
		span := must(Each(bytes.NewReader(sealedOf(t, keys, records)), keys, func(batch []*record.Record) error {
			if len(batch) == 0 || len(batch) > BatchRecords {
				t.Errorf("a batch has %d records", len(batch))
			}
			for _, r := range batch {
				if last++; r.Seq != last {
					t.Fatalf("got record %d, want %d", r.Seq, last)
				}
			}
			return nil
		}))
		if last != records || span.Last != records {
			t.Errorf("of %d records, visited %d and read %d", records, last, span.Last)
		}
	}
}

func TestNoFlippedBitChangesWhatIsRead(t *testing.T) {
	keys := newKeys()
	file := sealed(t, keys)
	want := must(Each(bytes.NewReader(file), keys, nil))
	for i := range file {
		flipped := bytes.Clone(file)
		flipped[i] ^= 1 << (i % 8)
		// Some bytes of gzip's header mean nothing.
		if got, err := Each(bytes.NewReader(flipped), keys, nil); err == nil && got != want {
			t.Errorf("byte %d: read %+v", i, got)
		}
		if _, err := Each(bytes.NewReader(file[:i]), keys, nil); !errors.Is(err, ErrDamaged) {
			t.Errorf("cut at byte %d: %v", i, err)
		}
	}
}

func TestRewrittenSegmentIsRefused(t *testing.T) {
	keys := newKeys()
	text := unzipped(sealed(t, keys))
	edit := func(line int, old, new string) func([]string) []string {
		return func(lines []string) []string {
			lines[line] = strings.Replace(lines[line], old, new, 1)
			return lines
		}
	}
	for want, change := range map[string]func([]string) []string{
		"after record 2: the next record is not linked": edit(2, "observe", "operate"),
		"after record 3: its seal is of other records":  edit(3, "observe", "operate"),
		"after record 2: its seal is of other records":  func(lines []string) []string { return slices.Delete(lines, 3, 4) },
		"it ends without a seal":                        func(lines []string) []string { return lines[:4] },
		"something follows its seal":                    func(lines []string) []string { return append(lines, lines[1]) },
		"it has no header":                              func(lines []string) []string { return lines[1:] },
		"has format 2":                                  edit(0, `"opslogSegment":1`, `"opslogSegment":2`),
	} {
		file := zipped(strings.Join(change(slices.Collect(strings.Lines(text))), ""))
		if _, err := Each(file, keys, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := Each(bytes.NewReader(sealed(t, newKeys())), keys, nil); err == nil || !strings.Contains(err.Error(), "cannot be trusted") {
		t.Errorf("sealed with another key: %v", err)
	}
}
