package configfile

import (
	"encoding/json"
	"errors"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

var (
	errIsSection  = errors.New("the file has a whole section of that name")
	errNotSection = errors.New("the file has a value where the name needs a section")

	// Without a leading zero, since 0600 is a mode and 007 a name.
	looksNumeric = regexp.MustCompile(`^-?(0|[1-9]\d{0,17})(\.\d+)?$`)
)

// typed returns a value as a decoder would. Old is the one that it replaces, or nil.
func (v Value) typed(old any) (any, error) {
	_, wasString := old.(string)
	switch guess := v.Type == "" && !wasString; {
	case v.Type == Bool, guess && (v.Text == "true" || v.Text == "false"):
		if b, err := strconv.ParseBool(v.Text); err == nil {
			return b, nil
		}
	case v.Type == Number, guess && looksNumeric.MatchString(v.Text):
		if n, err := strconv.ParseInt(v.Text, 10, 64); err == nil {
			return n, nil
		}
		// A large integer would be rounded.
		if n, err := strconv.ParseFloat(v.Text, 64); err == nil && strings.ContainsAny(v.Text, ".eE") {
			return n, nil
		}
	case v.Type == List:
		list := []any{}
		if v.Text != "" && kjson.Unmarshal([]byte(v.Text), &list) != nil {
			return nil, errors.New("the value is no JSON list")
		}
		return list, nil
	default:
		return v.Text, nil
	}
	return nil, errNotKept
}

// firstKey splits a dotted name after the key that it has in a section. A key may have dots of its own.
func firstKey(name string, exists func(key string) bool) (key, rest string) {
	for end := len(name); end > 0; end = strings.LastIndex(name[:end], ".") {
		if exists(name[:end]) {
			return name[:end], strings.TrimPrefix(name[end:], ".")
		}
	}
	key, rest, _ = strings.Cut(name, ".")
	return key, rest
}

// sameData is true of 1 and 1.0, whatever types their decoders gave them.
func sameData(a, b any) bool {
	x, err := json.Marshal(a)
	y, _ := json.Marshal(b)
	return err == nil && reflect.DeepEqual(x, y)
}

func setInTree(section map[string]any, name string, value Value) (changed bool, err error) {
	key, rest := firstKey(name, func(key string) bool { return section[key] != nil })
	inner, isSection := section[key].(map[string]any)
	switch {
	case rest == "" && isSection:
		return false, errIsSection
	case rest == "":
		old := section[key]
		section[key], err = value.typed(old)
		return !sameData(old, section[key]), err
	case section[key] == nil:
		inner = map[string]any{}
		section[key] = inner
	case !isSection:
		return false, errNotSection
	}
	return setInTree(inner, rest, value)
}

func setJSON(text, name string, value Value) (string, error) {
	tree := map[string]any{}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if strings.TrimSpace(text) != "" && (!json.Valid([]byte(text)) || decoder.Decode(&tree) != nil || tree == nil) {
		return "", errors.New("the file is no JSON object")
	}
	if changed, err := setInTree(tree, name, value); !changed || err != nil {
		return text, err
	}
	var edited strings.Builder
	encoder := json.NewEncoder(&edited)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(tree)
	return edited.String(), err
}

// setTOML loses the comments, which the library does not keep.
func setTOML(text, name string, value Value) (string, error) {
	tree := map[string]any{}
	if toml.Unmarshal([]byte(text), &tree) != nil {
		return "", errors.New("the file is not valid TOML")
	}
	if changed, err := setInTree(tree, name, value); !changed || err != nil {
		return text, err
	}
	edited, err := toml.Marshal(tree)
	if err != nil {
		return "", errNotKept
	}
	return string(edited), nil
}
