package record

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	kjson "k8s.io/apimachinery/pkg/util/json"
)

// FuzzCodecAgreesWithTheStandardLibrary holds the fast JSON library to what other readers of a log will use.
func FuzzCodecAgreesWithTheStandardLibrary(f *testing.F) {
	files, _ := filepath.Glob("testdata/*.jsonl")
	if len(files) == 0 {
		f.Fatal("there is no log to start from")
	}
	for _, file := range files {
		log, _ := os.ReadFile(file)
		for line := range bytes.Lines(log) {
			f.Add(bytes.TrimSpace(line))
		}
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		var body Record
		if _, _ = Decode(raw); json.Unmarshal(raw, &body) != nil {
			return
		}
		ours, err := Encode(&body)
		if err != nil {
			return
		}
		var want, got Record
		standard, _ := json.Marshal(&body)
		if json.Unmarshal(standard, &want) != nil || json.Unmarshal(ours, &got) != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("encoded as\n%s\nand not as\n%s", ours, standard)
		}
		read, err := Decode(ours)
		if err != nil {
			return
		}
		if again, _ := json.Marshal(read); !bytes.Equal(again, standard) {
			t.Fatalf("read back as\n%s\nand not as\n%s", again, standard)
		}
		if o := read.Object(); o != nil && o.Typed != nil {
			typed := reflect.New(reflect.TypeOf(o.Typed).Elem()).Interface()
			if err := kjson.Unmarshal(o.Manifest, typed); err != nil || !reflect.DeepEqual(typed, o.Typed) {
				t.Fatalf("the API server reads %s otherwise: %v", o.Manifest, err)
			}
		}
	})
}
