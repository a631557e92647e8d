// Package configfile sets parameters in a database's configuration file, and leaves the rest of it meaning what it meant.
//
// No error quotes a value or a line of a file, since either may be a secret.
// It is not a supported API.
package configfile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	parametersv1 "github.com/opslog/opslog/apis/parameters/v1alpha1"
)

// Type says what a value is, for the formats that tell a number from a string.
type Type string

// The types. A value that has none takes that of the one it replaces, or else the one that it looks like.
const (
	String Type = "string"
	Number Type = "number"
	Bool   Type = "bool"
	// List is written in JSON.
	List Type = "list"
)

// Value is what a parameter is set to.
type Value struct {
	Text string `json:"text"`
	Type Type   `json:"type,omitempty"`
}

// A setter returns its text as it is if the parameter has the value already.
type setter func(text, name string, value Value) (string, error)

func setterFor(format parametersv1.FileFormatConfig) setter {
	switch format.Format {
	case "ini":
		var section string
		if format.IniConfig != nil {
			section = format.IniConfig.SectionName
		}
		return iniFile{section}.set
	case "properties", "props-plus", "props-ultra":
		return setProperty
	case "redis":
		return setDirective
	case "yaml":
		return setYAML
	case "json":
		return setJSON
	case "toml":
		return setTOML
	}
	return nil
}

// Only in Redis' format can a name have several words.
var word = regexp.MustCompile(`^[\w-][\w/-]*(\.[\w/-]+)*$`)

const byteOrderMark = "\uFEFF"

var (
	errNotOneLine = errors.New("the value has a line break or another control character")
	errNotKept    = errors.New("the file's format cannot hold the value as it is")
)

// Set returns the text of a file in which a parameter has a value.
func Set(format parametersv1.FileFormatConfig, text, name string, value Value) (string, error) {
	set := setterFor(format)
	if set == nil {
		return "", fmt.Errorf("opslog cannot edit a file of the format %q, only ini, properties, redis, yaml, json and toml", format.Format)
	}
	words := []string{name}
	if format.Format == "redis" {
		words = strings.Split(name, " ")
	}
	for _, w := range words {
		if !word.MatchString(w) {
			return "", errors.New("a name may have only letters, digits and the characters _-./")
		}
	}
	// Databases disagree on whether that ends a line.
	if strings.Count(text, "\r") > strings.Count(text, "\r\n") {
		return "", errors.New("the file has a carriage return with no line feed after it")
	}
	body, marked := strings.CutPrefix(text, byteOrderMark)
	edited, err := set(body, name, value)
	if err == nil && marked {
		edited = byteOrderMark + edited
	}
	return edited, err
}

// oneLine returns a value for a format in which each line is a setting.
func oneLine(value Value) (string, error) {
	breaksLine := func(r rune) bool { return unicode.IsControl(r) && r != '\t' || unicode.In(r, unicode.Zl, unicode.Zp) }
	switch {
	case value.Type == List:
		return "", errors.New("the file's format has no lists")
	case strings.ContainsFunc(value.Text, breaksLine):
		return "", errNotOneLine
	}
	return strings.TrimSpace(value.Text), nil
}
