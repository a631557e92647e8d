package dump

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"

	goyaml "go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/util/yaml"
	sigsyaml "sigs.k8s.io/yaml"
)

// Documents returns a function that gives the JSON of each YAML or JSON document in turn, and then io.EOF.
// Kubernetes' own decoder will not do: it drops whatever follows the first value of a YAML
// document, and so the rest of a JSON stream in which one fault passes for YAML.
func Documents(text []byte) (next func() (json.RawMessage, error)) {
	var stream *json.Decoder
	if yaml.IsJSONBuffer(text) {
		stream = json.NewDecoder(bytes.NewReader(text))
	}
	split := func(text []byte) *yaml.YAMLReader { return yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text))) }
	documents, values := split(text), 0
	return func() (raw json.RawMessage, notJSON error) {
		if stream != nil {
			read := stream.InputOffset()
			// Two values in a row cannot be YAML.
			if notJSON = stream.Decode(&raw); notJSON == nil || errors.Is(notJSON, io.EOF) || values > 1 {
				values++
				return raw, notJSON
			}
			stream, documents = nil, split(bytes.TrimLeft(text[read:], " \t\r\n"))
		}
		document, err := documents.Read()
		if err == nil {
			err = checkAliases(document)
		}
		if err == nil {
			err = sigsyaml.Unmarshal(document, &raw)
		}
		if err == nil {
			err = checkOneValue(document)
		}
		if err != nil {
			return nil, cmp.Or(notJSON, err)
		}
		return raw, nil
	}
}

// maxGrowth is the ratio that the parser itself allows, but that counts values and not their bytes.
const maxGrowth = 100

var (
	errAliases = fmt.Errorf("its YAML aliases expand it more than %d times, or past 128 MiB", maxGrowth)
	anchor     = regexp.MustCompile(`&[\w-]+\s`)
)

// checkAliases measures a YAML document before its aliases are written out as JSON.
func checkAliases(document []byte) error {
	// kubectl writes no anchors, so its output is seldom parsed twice.
	if !anchor.Match(document) {
		return nil
	}
	var value any
	if err := goyaml.Unmarshal(document, &value); err != nil {
		return err
	}
	if textBytes(value) > min(maxGrowth*len(document), MaxBytes) {
		return errAliases
	}
	return nil
}

func textBytes(value any) (size int) {
	switch value := value.(type) {
	case string:
		size = len(value)
	case []any:
		for _, element := range value {
			size += textBytes(element)
		}
	case map[any]any:
		for key, child := range value {
			size += textBytes(key) + textBytes(child)
		}
	}
	return size
}

// checkOneValue refuses a YAML document in which something follows the first value.
func checkOneValue(document []byte) error {
	// Only a marker ends a mapping that starts in the first column, so kubectl's output is not parsed twice.
	hasMarker := bytes.Contains(document, []byte("\n...")) || bytes.Contains(document, []byte("\n%"))
	if first := document[0]; 'a' <= first && first <= 'z' && !hasMarker {
		return nil
	}
	decoder := goyaml.NewDecoder(bytes.NewReader(document))
	err := decoder.Decode(new(struct{}))
	if _, parsed := errors.AsType[*goyaml.TypeError](err); err == nil || parsed {
		err = cmp.Or(decoder.Decode(new(any)), errors.New("another document follows it, with no line of --- between them"))
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// asIntegers turns 3.0 into 3, as reading YAML does. Left a float, a count would be taken for absent.
func asIntegers(value any) any {
	switch v := value.(type) {
	case fields:
		for key, child := range v {
			v[key] = asIntegers(child)
		}
	case []any:
		for i, element := range v {
			v[i] = asIntegers(element)
		}
	case float64:
		if v == math.Trunc(v) && math.Abs(v) < math.MaxInt64 {
			return int64(v)
		}
	}
	return value
}
