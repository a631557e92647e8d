// Package reconfigure is the part of a Reconfiguring that needs real values: it judges
// parameters by an addon's schemas, and lays them over the files that a template has yielded.
//
// It does no I/O, and no error quotes a value.
// It is not a supported API.
package reconfigure

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cuelang.org/go/cue"

	parametersv1 "github.com/opslog/opslog/apis/parameters/v1alpha1"
	"github.com/opslog/opslog/executor/reconfigure/configfile"
)

// listMark, before a name, says that its value is a JSON list.
const listMark = "@"

// Overrides holds what Reconfiguring ops have set, by file and by name.
type Overrides map[string]map[string]configfile.Value

// Decode reads the data of a Secret, which has a key for each file.
func Decode(data map[string]string) (Overrides, error) {
	overrides := Overrides{}
	for file, text := range data {
		var values map[string]configfile.Value
		if json.Unmarshal([]byte(text), &values) != nil {
			return nil, fmt.Errorf("its key %s is not the JSON that opslog wrote", file)
		}
		overrides[file] = values
	}
	return overrides, nil
}

// Encode is the inverse of Decode.
func (o Overrides) Encode() map[string]string {
	data := map[string]string{}
	for file, values := range o {
		if len(values) > 0 {
			raw, _ := json.Marshal(values) // It is made of strings.
			data[file] = string(raw)
		}
	}
	return data
}

// Apply sets the overrides in those of their files that are given.
func (o Overrides) Apply(described []parametersv1.ConfigFile, files map[string]string) error {
	for _, file := range slices.Sorted(maps.Keys(files)) {
		for _, name := range slices.Sorted(maps.Keys(o[file])) {
			edited, err := set(described, file, files[file], name, o[file][name])
			if err != nil {
				return fmt.Errorf("parameter %q cannot be set in %s: %w", name, file, err)
			}
			files[file] = edited
		}
	}
	return nil
}

func set(described []parametersv1.ConfigFile, file, text, name string, value configfile.Value) (string, error) {
	for _, d := range described {
		if d.Name == file && d.FileFormatConfig != nil {
			return configfile.Set(*d.FileFormatConfig, text, name, value)
		}
	}
	return "", errors.New("no ParamConfigRenderer gives the file a format")
}

// Addon is what an addon says of one component's parameters.
type Addon struct {
	Files       []parametersv1.ConfigFile
	Definitions []parametersv1.ParametersDefinition
}

// Change makes a request's changes in overrides, of which a nil value removes one. It tries
// them on the component's files, so that what it accepts can be rendered. After an error, overrides is of no use.
func (a Addon) Change(overrides Overrides, changes map[string]*string, files map[string]string) error {
	schemas, err := a.schemas()
	if err != nil {
		return err
	}
	var refusals []string
	keys := slices.Sorted(maps.Keys(changes))
	for i, key := range keys {
		err := a.change(schemas, overrides, key, changes[key], files)
		if err == nil {
			err = a.checkOnce(schemas, key, keys[:i])
		}
		if err != nil {
			refusals = append(refusals, fmt.Sprintf("parameter %.100q: %v", key, err))
		}
	}
	if len(refusals) > 0 {
		return errors.New(strings.Join(refusals, "; "))
	}
	return nil
}

// checkOnce refuses a second spelling of a name, since only one of the two values could hold.
func (a Addon) checkOnce(schemas []schema, key string, others []string) error {
	name := strings.TrimPrefix(key, listMark)
	file, _, _ := a.place(schemas, name) // A name that is only removed need have none.
	for _, other := range others {
		if a.sameName(file, name, strings.TrimPrefix(other, listMark)) {
			return fmt.Errorf("the request has it twice, also as %.100q", other)
		}
	}
	return nil
}

// schema is that of one file.
type schema struct {
	file       string
	parameters cue.Value
}

func (a Addon) schemas() (all []schema, err error) {
	for _, definition := range a.Definitions {
		if definition.Spec.ParametersSchema == nil {
			continue
		}
		parameters, err := compile(definition.Spec.ParametersSchema)
		if err != nil {
			return nil, fmt.Errorf("the schema of ParametersDefinition %s cannot be used: %w", definition.Name, err)
		}
		all = append(all, schema{definition.Spec.FileName, parameters})
	}
	return all, nil
}

func (a Addon) change(schemas []schema, overrides Overrides, key string, text *string, files map[string]string) error {
	name, isList := strings.CutPrefix(key, listMark)
	// An override can be removed even if a later release of the addon no longer knows its name.
	if text == nil && a.remove(overrides, name) {
		return nil
	}
	file, allowed, err := a.place(schemas, name)
	if err != nil || text == nil {
		return err
	}
	if definition := a.fixedBy(file, name); definition != "" {
		return fmt.Errorf("ParametersDefinition %s calls it immutable", definition)
	}
	value := configfile.Value{Text: *text}
	if isList {
		value.Type = configfile.List
	}
	if allowed.Exists() {
		if value, err = judge(allowed, value); err != nil {
			return err
		}
	}
	if _, exists := files[file]; !exists {
		return fmt.Errorf("none of the component's externalManaged configs has its file, %s", file)
	}
	if files[file], err = set(a.Files, file, files[file], name, value); err != nil {
		return fmt.Errorf("it cannot be set in %s: %w", file, err)
	}
	if overrides[file] == nil {
		overrides[file] = map[string]configfile.Value{}
	}
	// Of two spellings, the later request's must win.
	maps.DeleteFunc(overrides[file], func(other string, _ configfile.Value) bool { return a.sameName(file, name, other) })
	overrides[file][name] = value
	return nil
}

func (a Addon) remove(overrides Overrides, name string) (found bool) {
	for file, values := range overrides {
		before := len(values)
		maps.DeleteFunc(values, func(other string, _ configfile.Value) bool { return a.sameName(file, name, other) })
		found = found || len(values) < before
	}
	return found
}

// place returns the file of a parameter, and its constraint if it has one. As under KubeBlocks,
// that is the last schema that knows the name or, if the addon has no schema, the first file that has a format.
func (a Addon) place(schemas []schema, name string) (string, cue.Value, error) {
	for _, s := range slices.Backward(schemas) {
		if allowed, known := constraint(s.parameters, name); known {
			return s.file, allowed, nil
		}
	}
	if len(schemas) > 0 {
		return "", cue.Value{}, errors.New("the addon's schema does not know it")
	}
	for _, file := range a.Files {
		if file.FileFormatConfig != nil {
			return file.Name, cue.Value{}, nil
		}
	}
	return "", cue.Value{}, errors.New("the addon gives no file a format")
}

// fixedBy returns the name of the definition that calls a parameter immutable, or "".
func (a Addon) fixedBy(file, name string) string {
	for _, d := range a.Definitions {
		listed := slices.ContainsFunc(d.Spec.ImmutableParameters, func(other string) bool { return a.sameName(file, name, other) })
		if listed && d.Spec.FileName == file {
			return d.Name
		}
	}
	return ""
}

// sameName reports whether the database of a file may take two names for one.
func (a Addon) sameName(file, name, other string) bool {
	for _, f := range a.Files {
		if f.Name != file || f.FileFormatConfig == nil {
			continue
		}
		switch f.FileFormatConfig.Format {
		case "ini":
			return configfile.SameName(name, other)
		case "redis", "properties", "props-plus", "props-ultra":
			return strings.EqualFold(name, other)
		}
	}
	return name == other
}
