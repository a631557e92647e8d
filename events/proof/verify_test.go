package proof

import (
	"bytes"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/opslog/opslog/events/record"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKeys() *Keys { return must(ParseKeys(must(Rotated(nil)))) }

// fixedKeys are the same in every process of a fuzz run.
func fixedKeys() *Keys {
	private, _, err := note.GenerateKey(rand.NewChaCha8([32]byte{}), "test")
	return must(ParseKeys(must(private, err)))
}

// A testLog keeps its tree with tlog, so that the verifier's own frontier is checked against it.
type testLog struct {
	raws   [][]byte
	hashes []tlog.Hash
}

func (l *testLog) ReadHashes(indexes []int64) (hashes []tlog.Hash, _ error) {
	for _, i := range indexes {
		hashes = append(hashes, l.hashes[i])
	}
	return hashes, nil
}

func (l *testLog) add(r *record.Record) {
	r.Log, r.Site, r.Seq, r.Prev = "log", "site", uint64(len(l.raws)+1), ""
	if len(l.raws) > 0 {
		r.Prev = record.Hash(l.raws[len(l.raws)-1])
	}
	raw := must(record.Encode(r))
	l.hashes = append(l.hashes, must(tlog.StoredHashes(int64(len(l.raws)), raw, l))...)
	l.raws = append(l.raws, raw)
}

func (l *testLog) sign(keys *Keys, size int) string {
	return must(keys.Checkpoint(Head{Site: "site", Log: "log", Size: uint64(size), Root: must(tlog.TreeHash(int64(size), l))}))
}

// grow adds records, some of them checkpoints that lag as the engine's do.
func (l *testLog) grow(random *rand.Rand, keys *Keys, n int) *testLog {
	for signed := len(l.raws); n > 0; n-- {
		if size := len(l.raws) - random.IntN(2); size > signed && random.IntN(6) == 0 {
			l.add(&record.Record{Checkpoint: &record.Checkpoint{Note: l.sign(keys, size)}})
			signed = size
		} else {
			l.add(&record.Record{
				Observation: &record.Object{Ref: record.Ref{Kind: record.KindPod, Name: fmt.Sprint("pod-", random.Uint64())}},
			})
		}
	}
	return l
}

// relinked is the work of a forger who mends every link and, given keys, every checkpoint.
func relinked(raws [][]byte, keys *Keys) *testLog {
	l := &testLog{}
	for _, raw := range raws {
		r := must(record.Decode(raw))
		if r.Checkpoint != nil && keys != nil && len(l.raws) > 0 {
			r.Checkpoint.Note = l.sign(keys, len(l.raws))
		}
		l.add(r)
	}
	return l
}

func stored(raws [][]byte) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for _, raw := range raws {
			if !yield(raw, nil) {
				return
			}
		}
	}
}

func reworded(raw []byte) []byte {
	return bytes.Replace(raw, []byte(`"term":0`), []byte(`"term":7`), 1)
}

func TestVerifyCatchesEveryTampering(t *testing.T) {
	const seeds = 150
	keys := newKeys()
	tamperings := []struct {
		name string
		// exact says that the fault must name the one record, and not a range around it.
		exact bool
		do    func(raws [][]byte, i int, random *rand.Rand) [][]byte
	}{
		{"flip a bit", false, func(raws [][]byte, i int, random *rand.Rand) [][]byte {
			raws[i] = slices.Clone(raws[i])
			raws[i][random.IntN(len(raws[i]))] ^= 1 << random.IntN(8)
			return raws
		}},
		{"change a field", true, func(raws [][]byte, i int, _ *rand.Rand) [][]byte { raws[i] = reworded(raws[i]); return raws }},
		{"cut a record short", true, func(raws [][]byte, i int, random *rand.Rand) [][]byte {
			raws[i] = raws[i][:random.IntN(len(raws[i]))]
			return raws
		}},
		{"drop", true, func(raws [][]byte, i int, _ *rand.Rand) [][]byte { return slices.Delete(raws, i, i+1) }},
		{"swap", true, func(raws [][]byte, i int, random *rand.Rand) [][]byte {
			j := (i + 1 + random.IntN(len(raws)-1)) % len(raws)
			raws[i], raws[j] = raws[j], raws[i]
			return raws
		}},
		{"truncate", true, func(raws [][]byte, i int, _ *rand.Rand) [][]byte { return raws[:i] }},
		{"change and relink", false, func(raws [][]byte, i int, _ *rand.Rand) [][]byte {
			raws[i] = reworded(raws[i])
			return relinked(raws, nil).raws
		}},
		{"drop and relink", false, func(raws [][]byte, i int, _ *rand.Rand) [][]byte {
			return relinked(append(slices.Delete(raws, i, i+1), raws[0]), nil).raws
		}},
		{"rewrite with the key", false, func(raws [][]byte, i int, _ *rand.Rand) [][]byte {
			raws[i] = reworded(raws[i])
			return relinked(raws, keys).raws
		}},
	}
	for seed := range uint64(seeds) {
		random := rand.New(rand.NewPCG(seed, 0))
		l := (&testLog{}).grow(random, keys, 2+random.IntN(40))
		held := Held{Earlier: l.sign(keys, len(l.raws))}
		if report := must(Verify(stored(l.raws), keys, held)); report.Fault != nil || report.Signed != uint64(len(l.raws)) {
			t.Fatalf("seed %d: an honest log gave %+v", seed, report)
		}
		for _, tampering := range tamperings {
			raws := tampering.do(slices.Clone(l.raws), random.IntN(len(l.raws)), random)
			first := uint64(1)
			for int(first) <= min(len(raws), len(l.raws)) && bytes.Equal(raws[first-1], l.raws[first-1]) {
				first++
			}
			// A broken link at the very end has no later record to say which side of it is wrong.
			exact := tampering.exact && (tampering.name != "change a field" || int(first)+2 <= len(raws))
			fault := must(Verify(stored(raws), keys, held)).Fault
			if fault == nil || fault.First > first || fault.Last < first || exact && fault.First != fault.Last {
				t.Errorf("seed %d, %s: record %d of %d is the first bad one, and the fault is %#v", seed, tampering.name, first,
					len(l.raws), fault)
			}
		}
	}
}

func TestWhatTakesAnEarlierCheckpoint(t *testing.T) {
	keys := newKeys()
	l := (&testLog{}).grow(rand.New(rand.NewPCG(1, 0)), keys, 60)
	changed := slices.Clone(l.raws)
	changed[3] = reworded(changed[3])
	for name, c := range map[string]struct {
		raws   [][]byte
		caught bool
	}{
		"relinked":                  {relinked(changed, nil).raws, true},
		"signed with another key":   {relinked(changed, newKeys()).raws, true},
		"signed with the site's":    {relinked(changed, keys).raws, false},
		"cut short, but still long": {l.raws[:50], false},
	} {
		if fault := must(Verify(stored(c.raws), keys, Held{})).Fault; (fault != nil) != c.caught {
			t.Errorf("%s: with no checkpoint held, the fault is %v", name, fault)
		}
	}
}

func TestRotation(t *testing.T) {
	path, random := filepath.Join(t.TempDir(), "signing.key"), rand.New(rand.NewPCG(2, 0))
	old := must(RotateFile(path))
	l := (&testLog{}).grow(random, old, 40)
	kept := l.sign(old, 40)
	rotated := must(RotateFile(path))
	l.grow(random, rotated, 40)
	if text := must(os.ReadFile(path)); bytes.Count(text, []byte(privatePrefix)) != 1 {
		t.Error("the old private key was kept")
	}
	public := rotated.Public()
	for _, c := range []struct {
		name string
		keys []string
		held Held
		ok   bool
	}{
		{"both", public, Held{Earlier: kept}, true},
		{"the new one", public[:1], Held{}, true},
		{"the old one", public[1:], Held{}, false},
		{"the new one, with the old one's checkpoint", public[:1], Held{Earlier: kept}, false},
	} {
		if report := must(Verify(stored(l.raws), must(ParseKeys(strings.Join(c.keys, "\n"))), c.held)); (report.Fault == nil) != c.ok {
			t.Errorf("%s: %+v", c.name, report)
		}
	}
}

func TestKeysAndCheckpointsAsPeopleSaveThem(t *testing.T) {
	keys, path := newKeys(), filepath.Join(t.TempDir(), "file")
	checkpoint := must(keys.Checkpoint(Head{Site: "site", Log: "log", Size: 1}))
	for name, save := range map[string]func(string) string{
		"CRLF and BOM":     func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") },
		"indented":         func(s string) string { return "\n  " + strings.ReplaceAll(s, "\n", " \n  ") },
		"no final newline": strings.TrimSpace,
	} {
		must(0, os.WriteFile(path, []byte(save(keys.Public()[0]+"\n")), 0o600))
		read := must(ReadKeys(path))
		must(0, os.WriteFile(path, []byte(save(checkpoint)), 0o600))
		if _, err := read.OpenCheckpoint(must(ReadText(path))); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzKeysAndCheckpoints(f *testing.F) {
	keys, head := fixedKeys(), Head{Site: "site", Log: "log", Size: 1}
	f.Add(must(Rotated(keys)))
	f.Add(must(keys.Checkpoint(head)))
	f.Fuzz(func(t *testing.T, text string) {
		if read, err := ParseKeys(text); err == nil && read.CanSign() {
			if checkpoint, err := read.Checkpoint(head); err == nil {
				if opened, _ := read.OpenCheckpoint(checkpoint); opened != head && opened != (Head{}) {
					t.Errorf("signed %+v, and read %+v", head, opened)
				}
			}
		}
		if opened, err := keys.OpenCheckpoint(Tidy(text)); err == nil && opened != head {
			t.Errorf("trusted %+v, which was never signed", opened)
		}
	})
}

func FuzzVerify(f *testing.F) {
	keys := fixedKeys()
	l := (&testLog{}).grow(rand.New(rand.NewPCG(1, 0)), keys, 12)
	held := Held{Earlier: l.sign(keys, len(l.raws))}
	for i, raw := range l.raws {
		f.Add(uint8(i), raw)
	}
	f.Fuzz(func(t *testing.T, at uint8, raw []byte) {
		raws, i := slices.Clone(l.raws), int(at)%len(l.raws)
		raws[i] = raw
		if report := must(Verify(stored(raws), keys, held)); (report.Fault == nil) != bytes.Equal(raw, l.raws[i]) {
			t.Errorf("%+v", report)
		}
	})
}
