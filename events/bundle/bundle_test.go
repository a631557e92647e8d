package bundle

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/text/encoding/unicode"

	"github.com/opslog/opslog/events/bundle/pack"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// testKey is fixed, so that every process of a fuzz run signs alike. It guards nothing.
var testKey = must(proof.ParseKeys(func() string {
	private, _, _ := note.GenerateKey(rand.NewChaCha8([32]byte{}), "test")
	return private
}()))

type testLog struct {
	raws   [][]byte
	hashes []tlog.Hash
}

func newLog(size int, name string) *testLog {
	l := &testLog{}
	for i := range size {
		raw := must(record.Encode(&record.Record{
			Seq: uint64(i + 1), Observation: &record.Object{Ref: record.Ref{Kind: record.KindPod, Name: name + "<é>"}},
		}))
		l.raws, l.hashes = append(l.raws, raw), append(l.hashes, must(tlog.StoredHashes(int64(i), raw, l))...)
	}
	return l
}

func (l *testLog) ReadHashes(indexes []int64) (hashes []tlog.Hash, _ error) {
	for _, i := range indexes {
		hashes = append(hashes, l.hashes[i])
	}
	return hashes, nil
}

func (l *testLog) head(size int) proof.Head {
	return proof.Head{Site: "site", Log: "log", Size: uint64(size), Root: must(tlog.TreeHash(int64(size), l))}
}

func (l *testLog) bundle(keys *proof.Keys, seqs ...uint64) []byte {
	var b bytes.Buffer
	must(0, pack.Write(&b, keys, pack.Manifest{Head: l.head(len(l.raws))}, seqs, l,
		func(seq uint64) ([]byte, error) { return l.raws[seq-1], nil }))
	return b.Bytes()
}

func read(file []byte, trust Trust) (hashes []string, err error) {
	reader, err := NewReader(bytes.NewReader(file), trust)
	for err == nil {
		var r *record.Record
		if r, err = reader.Next(); err == nil {
			hashes = append(hashes, r.Hash)
		} else if errors.Is(err, io.EOF) {
			return hashes, nil
		}
	}
	return hashes, err
}

var trusted = Trust{Keys: testKey.Public()}

func TestReaderNamesTheFirstBadRecord(t *testing.T) {
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		l, seqs := newLog(4+random.IntN(40), "db"), []uint64{1, 3}
		for seq := 4; seq <= len(l.raws); seq += 1 + random.IntN(3) {
			seqs = append(seqs, uint64(seq))
		}
		file := l.bundle(testKey, seqs...)
		if got := must(read(file, trusted)); len(got) != len(seqs) {
			t.Fatalf("seed %d: read %d of %d records", seed, len(got), len(seqs))
		}
		lines := slices.Collect(bytes.Lines(file))
		i := 1 + random.IntN(len(seqs)-1)
		before, line, after := bytes.Join(lines[:i], nil), lines[i], bytes.Join(lines[i+1:], nil)
		for name, tampered := range map[string][]byte{
			"change":   slices.Concat(before, bytes.Replace(line, []byte("db"), []byte("dc"), 1), after),
			"drop":     slices.Concat(before, after),
			"swap":     slices.Concat(before, after, line),
			"truncate": slices.Concat(before, line[:random.IntN(len(line)-1)]),
		} {
			_, err := read(tampered, trusted)
			if fault, ok := errors.AsType[*Fault](err); !ok || fault.First != seqs[i-1] || fault.Last != fault.First {
				t.Errorf("seed %d: %s record %d: %v", seed, name, seqs[i-1], err)
			}
		}
		if _, err := read(slices.Concat(file, line), trusted); err == nil {
			t.Errorf("seed %d: an added record passed", seed)
		}
	}
}

func TestForgeryShowsOnlyAgainstTheSitesKey(t *testing.T) {
	forged := newLog(3, "forged").bundle(must(proof.ParseKeys(must(proof.Rotated(nil)))), 1, 2)
	must(read(forged, Trust{}))
	if _, err := read(forged, trusted); !strings.Contains(fmt.Sprint(err), "signed by none of the keys") {
		t.Error(err)
	}
}

func TestEarlierCheckpoint(t *testing.T) {
	for size := 1; size <= 18; size++ {
		honest, rewritten := newLog(size, "db"), newLog(size, "other")
		for earlier := 1; earlier <= size; earlier++ {
			trust := Trust{Keys: trusted.Keys, Checkpoint: must(testKey.Checkpoint(honest.head(earlier)))}
			if _, err := read(honest.bundle(testKey, uint64(earlier)), trust); err != nil {
				t.Errorf("%d of %d: %v", earlier, size, err)
			}
			if _, err := read(rewritten.bundle(testKey, uint64(earlier)), trust); err == nil {
				t.Errorf("%d of %d: a rewritten log passed", earlier, size)
			}
			if _, err := read(rewritten.bundle(testKey), trust); err == nil {
				t.Errorf("%d of %d: a bundle without that record passed", earlier, size)
			}
		}
	}
}

func TestBundleAsPeopleSaveIt(t *testing.T) {
	file := newLog(5, "db").bundle(testKey, 2, 3, 5)
	var indented bytes.Buffer
	for line := range bytes.Lines(file) {
		must(0, json.Indent(&indented, line, "", "\t"))
	}
	want := must(read(file, trusted))
	for name, variant := range map[string][]byte{
		"CRLF":     bytes.ReplaceAll(file, []byte("\n"), []byte("\r\n\r\n")),
		"BOM":      append([]byte("\ufeff"), bytes.TrimSpace(file)...),
		"UTF-16":   must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(file)),
		"indented": indented.Bytes(),
	} {
		if got, err := read(variant, trusted); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: %v, %v", name, got, err)
		}
	}
	for text, want := range map[string]error{
		"": ErrNotBundle, "kind: List": ErrNotBundle, `{"kind":"List"}`: ErrNotBundle, `{"opslogBundle":2,"keys":1}`: record.ErrNewerFormat,
	} {
		if _, err := read([]byte(text), trusted); !errors.Is(err, want) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func FuzzReader(f *testing.F) {
	file := newLog(5, "db").bundle(testKey, 2, 3, 5)
	want := must(read(file, trusted))
	f.Add(file)
	f.Fuzz(func(t *testing.T, file []byte) {
		_, _ = read(file, Trust{}) // It must not panic on the file's own keys either.
		got, err := read(file, trusted)
		if len(got) > len(want) || !slices.Equal(got, want[:len(got)]) || err == nil && len(got) < len(want) {
			t.Errorf("read %v, %v", got, err)
		}
	})
}
