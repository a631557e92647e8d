// Package render evaluates the Go templates of definitions: scripts, configs and the expressions of vars.
//
// A Cluster may bring its own templates, so they are not trusted. A result depends on the template, its data
// and its seed, and on nothing else. The time and memory that it takes are bounded.
// It is not a supported API.
package render

import (
	"maps"
	"slices"
	"strings"
	"text/template"
)

// Input is what templates see.
type Input struct {
	// Variables are the top-level names.
	Variables map[string]string
	// Component, if it is set, adds the objects and functions of an externally managed config.
	Component *Component
	// EmptyIfMissing makes `index . "NAME"` an empty text, and not nil, for a name that is missing.
	EmptyIfMissing bool
	// Seed is called when a random function is first used. Without it there are none.
	Seed func() string
}

// slots bounds how many evaluations hold memory at once.
var slots = make(chan struct{}, 2)

// Text evaluates one template over variables. An error may quote their values.
func Text(text string, variables map[string]string) (string, error) {
	const name = "expression"
	templates := map[string]string{name: text}
	files, err := Files(templates, Input{Variables: variables})
	if err == nil {
		return files[name], nil
	}
	// Before KubeBlocks 1.0.2, index gave an empty text for a missing name. The addons of that time compare it with one.
	if files, earlier := Files(templates, Input{Variables: variables, EmptyIfMissing: true}); earlier == nil {
		return files[name], nil
	}
	return "", err
}

// Files evaluates templates in the order of their names. Each may use what an earlier one defines.
// An error may quote values of the input.
func Files(templates map[string]string, in Input) (map[string]string, error) {
	slots <- struct{}{}
	defer func() { <-slots }()
	data, err := in.data()
	if err != nil {
		return nil, err
	}
	random, meter := &random{seed: in.Seed}, newMeter()
	functions := commonFunctions()
	maps.Copy(functions, random.functions())
	if in.Component != nil {
		maps.Copy(functions, componentFunctions())
	}
	set := template.New("").Option("missingkey=error").Funcs(meter.functions(functions))
	files := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(templates)) {
		random.begin(name)
		text, err := meter.run(set.New(name), templates[name], data)
		if err != nil {
			return nil, err
		}
		// Go prints this for nil, and no database wants it in a setting. Helm drops it too.
		files[name] = strings.ReplaceAll(text, "<no value>", "")
	}
	return files, nil
}

func (in Input) data() (any, error) {
	if in.EmptyIfMissing {
		return in.Variables, nil
	}
	data := map[string]any{}
	if in.Component != nil {
		var err error
		if data, err = in.Component.objects(); err != nil {
			return nil, err
		}
	}
	for name, value := range in.Variables {
		data[name] = value
	}
	return data, nil
}
