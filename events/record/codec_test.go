package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
)

func TestFormat1DecodesChainsAndLosesNoField(t *testing.T) {
	stored, err := os.ReadFile("testdata/format-1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	last, types := &Record{}, map[Type]bool{}
	for line := range bytes.Lines(stored) {
		line = bytes.TrimSuffix(line, []byte("\n"))
		r, err := Decode(line)
		if err != nil {
			t.Fatalf("after record %d: %v", last.Seq, err)
		}
		if r.Seq != last.Seq+1 || r.Prev != last.Hash {
			t.Errorf("record %d does not follow record %d", r.Seq, last.Seq)
		}
		if o := r.Object(); o != nil && (o.Seq != r.Seq || !o.Seen.Equal(r.Time) || o.Manifest != nil && o.Typed == nil) {
			t.Errorf("record %d: its object was not filled in: %+v", r.Seq, o)
		}
		// Fields may be added. If none was lost, merging the original back in changes nothing.
		again, err := json.Marshal(r)
		if err != nil {
			t.Fatal(err)
		}
		if merged, err := jsonpatch.MergePatch(again, line); err != nil || !jsonpatch.Equal(merged, again) {
			t.Errorf("record %d lost a field (%v):\n was %s\n now %s", r.Seq, err, line, again)
		}
		last, types[r.Type] = r, true
	}
	if len(types) != 6 || last.Hash != "9d5161a08725fbb8cbcf80ba70dd7db916cd5ee85ce20f38a6888b8d183b8c4e" {
		t.Errorf("the fixture or the hash has changed: types %v, head %s", types, last.Hash)
	}
}

func TestRoundTrip(t *testing.T) {
	const text = "<b>\"\x00\n\u2028ü"
	raw, err := Encode(&Record{Seq: 1<<63 + 1, Observation: &Object{
		Ref: Ref{Kind: KindCluster, Name: text}, Manifest: json.RawMessage("{\n\"spec\": {\"topology\": \"<a>\"}}"),
	}})
	if err != nil {
		t.Fatal(err)
	}
	r, err := Decode(raw)
	if err != nil {
		t.Fatal(err)
	}
	if r.Format != Format || r.Type != TypeObservation || r.Seq != 1<<63+1 || r.Observation.Name != text || bytes.ContainsRune(raw, '\n') {
		t.Errorf("%s decoded to %+v", raw, r)
	}
	if again, err := Encode(r); err != nil || !bytes.Equal(again, raw) {
		t.Errorf("%s encoded again to %s, %v", raw, again, err)
	}
}

func TestEncodeTakesExactlyOneBody(t *testing.T) {
	for _, r := range []*Record{{}, {Epoch: &Epoch{}, Decision: &Decision{}}} {
		if raw, err := Encode(r); err == nil {
			t.Errorf("encoded %s", raw)
		}
	}
}

func TestDecodeRefuses(t *testing.T) {
	for raw, want := range map[string]string{
		`{"format":2,"seq":1,"type":"epoch","epoch":{}}`: "newer",
		`{"seq":"one","format":2,"epoch":[]}`:            "newer",
		`{"format":1,"seq":1,"type":"epoch","epoch":{`:   "unexpected end",
		`null`:                                              "not an opslog record",
		`{"seq":1,"type":"epoch","epoch":{}}`:               "not an opslog record",
		`{"format":1,"type":"epoch","epoch":{}}`:            "not an opslog record",
		`{"format":1,"seq":1,"type":"decision","epoch":{}}`: "not an opslog record",
		`{"format":1,"seq":1,"type":"observation","observation":{},"decision":{}}`: "not an opslog record",
		`{"format":1,"seq":1,"type":"command","command":{"verb":"submit"}}`:        "names no op",
	} {
		_, err := Decode([]byte(raw))
		if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, ErrNewerFormat) != (want == "newer") {
			t.Errorf("%s: got %v, want %q", raw, err, want)
		}
	}
}

func TestDecodeReadsPastUnknownFieldsAndMalformedManifests(t *testing.T) {
	r, err := Decode([]byte(`{"format":1,"seq":1,"added":1,"type":"observation","observation":{"kind":"Cluster","manifest":{"spec":7}}}`))
	if err != nil || r.Observation.Unreadable == nil || r.Observation.Typed != nil {
		t.Fatalf("got %+v, %v; want an unreadable object", r, err)
	}
}
