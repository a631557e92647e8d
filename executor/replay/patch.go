package replay

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/opslog/opslog/events/dump"
	"github.com/opslog/opslog/store/fields"
)

// The limits of a what-if.
const (
	MaxPatchBytes = 1 << 20
	maxPatches    = 100
)

var identifying = []string{"apiVersion", "kind", "name", "namespace", "uid",
	"resourceVersion", "generation", "creationTimestamp", "managedFields"}

type jsonObject = map[string]any

// Patch is a partial object, to be merged onto the one of its kind and name.
type Patch struct {
	Kind, Name string
	// Fields holds the rest, less what identifies the object.
	Fields jsonObject
}

// ParsePatches reads YAML or JSON documents, each a partial object or a List of them.
func ParsePatches(text []byte) ([]Patch, error) {
	if len(text) > MaxPatchBytes {
		return nil, fmt.Errorf("%w: it is larger than the limit of 1 MiB", ErrBadPatch)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrBadPatch, err)
	}
	next := dump.Documents(text)
	var patches []Patch
	for n := 1; ; n++ {
		raw, err := next()
		if errors.Is(err, io.EOF) {
			break
		}
		var document any
		if err == nil && len(raw) > 0 {
			err = decode(raw, &document)
		}
		if err == nil {
			patches, err = appendPatches(patches, document)
		}
		if err != nil {
			return nil, fmt.Errorf("%w: document %d: %w", ErrBadPatch, n, err)
		}
	}
	if len(patches) == 0 {
		return nil, fmt.Errorf("%w: it holds no object", ErrBadPatch)
	}
	return patches, nil
}

func appendPatches(patches []Patch, document any) (_ []Patch, err error) {
	if document == nil {
		return patches, nil
	}
	object, _ := document.(jsonObject)
	if items, isList := object["items"].([]any); isList {
		document = items
	}
	if items, isList := document.([]any); isList {
		for _, item := range items {
			if patches, err = appendPatches(patches, item); err != nil {
				return nil, err
			}
		}
		return patches, nil
	}
	metadata, _ := object["metadata"].(jsonObject)
	kind, _ := object["kind"].(string)
	name, _ := metadata["name"].(string)
	switch {
	case kind == "" || name == "":
		return nil, errors.New("each object needs kind and metadata.name")
	case len(patches) == maxPatches:
		return nil, fmt.Errorf("there are more objects than the limit of %d", maxPatches)
	}
	// A copy of the live object must still land on the recorded one.
	for _, key := range identifying {
		delete(object, key)
		delete(metadata, key)
	}
	return append(patches, Patch{Kind: kind, Name: name, Fields: object}), nil
}

// decode keeps numbers as they are written.
func decode(raw []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	return decoder.Decode(into)
}

func deletes(patch jsonObject) bool { return patch["$patch"] == "delete" }

// merge is a JSON merge patch, except that a list of named entries is merged by
// name: a patch of one component must not remove the others. It changes neither argument.
func merge(base, patch any) any {
	switch patch := patch.(type) {
	case jsonObject:
		merged := jsonObject{}
		if base, ok := base.(jsonObject); ok {
			maps.Copy(merged, base)
		}
		for key, value := range patch {
			if value == nil {
				delete(merged, key)
			} else {
				merged[key] = merge(merged[key], value)
			}
		}
		return merged
	case []any:
		if len(patch) > 0 && !slices.ContainsFunc(patch, func(entry any) bool { return fields.EntryName(entry) == "" }) {
			list, _ := base.([]any)
			return mergeNamed(list, patch)
		}
	}
	return patch
}

func mergeNamed(base, patch []any) []any {
	merged, place := slices.Clone(base), map[string]int{}
	for i, entry := range base {
		place[fields.EntryName(entry)] = i
	}
	for _, entry := range patch {
		i, found := place[fields.EntryName(entry)]
		if !found {
			i, merged = len(merged), append(merged, nil)
			place[fields.EntryName(entry)] = i
		}
		if merged[i] = merge(merged[i], entry); deletes(entry.(jsonObject)) {
			merged[i] = nil
		}
	}
	return slices.DeleteFunc(merged, func(entry any) bool { return entry == nil })
}
