package render

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	"go.yaml.in/yaml/v2"
)

// withheld lists, by reason, the functions that fail when they are called. A branch that is not taken may still name them.
var withheld = map[string]string{
	"it reads the engine's environment": "env expandenv",
	"it uses the network":               "getHostByName",
	"it reads other objects":            "import",
	"it depends on the clock or the time zone": "now ago date dateInZone date_in_zone dateModify date_modify mustDateModify " +
		"must_date_modify htmlDate htmlDateInZone toDate mustToDate unixEpoch",
	"it makes keys or salts, which would differ each time": "bcrypt htpasswd encryptAES genPrivateKey genCA genCAWithKey " +
		"genSelfSignedCert genSelfSignedCertWithKey genSignedCert genSignedCertWithKey buildCustomCert",
	"it takes too much memory": "derivePassword",
}

// commonFunctions returns those of every template: Sprig's, and those of Go's own that have to be metered.
func commonFunctions() template.FuncMap {
	functions := sprig.TxtFuncMap()
	maps.Copy(functions, template.FuncMap{
		"print": fmt.Sprint, "println": fmt.Sprintln, "printf": fmt.Sprintf,
		"html": template.HTMLEscaper, "js": template.JSEscaper, "urlquery": template.URLQueryEscaper,
		"eq": equal, "ne": unequal,
		// Sprig's have the order of a map, so that the same input would give other files.
		"keys": sortedKeys, "values": valuesByKey,
	})
	for reason, names := range withheld {
		for name := range strings.FieldsSeq(names) {
			functions[name] = func(...any) (string, error) {
				return "", errors.New("templates do not have this function, as " + reason)
			}
		}
	}
	return functions
}

// comparison lends us Go's own eq, which is not exported. That prints its arguments if it fails, so they must be measured first.
var comparison = template.Must(template.New("").Parse(`{{if eq .A .B}}same{{end}}`))

func equal(a any, others ...any) (bool, error) {
	if len(others) == 0 {
		return false, errors.New("missing argument for comparison")
	}
	for _, b := range others {
		var verdict strings.Builder
		if err := comparison.Execute(&verdict, struct{ A, B any }{a, b}); err != nil {
			return false, fmt.Errorf("a %T cannot be compared with a %T", a, b)
		}
		if verdict.Len() > 0 {
			return true, nil
		}
	}
	return false, nil
}

func unequal(a, b any) (bool, error) {
	same, err := equal(a, b)
	return !same, err
}

func sortedKeys(dicts ...map[string]any) []string {
	keys := []string{}
	for _, dict := range dicts {
		keys = append(keys, slices.Sorted(maps.Keys(dict))...)
	}
	return keys
}

func valuesByKey(dict map[string]any) []any {
	values := []any{}
	for _, key := range sortedKeys(dict) {
		values = append(values, dict[key])
	}
	return values
}

// componentFunctions returns those that only an externally managed config has.
func componentFunctions() template.FuncMap {
	return template.FuncMap{
		"failed":              func(format string, args ...any) (string, error) { return "", fmt.Errorf(format, args...) },
		"fromYaml":            fromYAML,
		"fromYamlArray":       fromYAMLArray,
		"regexStringSubmatch": submatches,

		"getContainerByName":        containerByName,
		"getContainerCPU":           of(cpuLimit),
		"getContainerMemory":        of(memoryLimit),
		"getContainerRequestMemory": of(memoryRequest),
		"callBufferSizeByResource":  bufferPoolSize,
		"getEnvByName":              envByName,
		"getPortByName":             portByName,
		"getVolumePathByName":       mountPathByName,
		"getPVCByName":              volumeSourceByName,
		"getPVCSize":                of(claimSize),
		"getComponentPVCSizeByName": claimSizeByName,
		// KubeBlocks finds no argument either.
		"getArgByName": func(any, string) string { return "" },
	}
}

func fromYAML(text string) (map[string]any, error) {
	dict := map[string]any{}
	err := yaml.Unmarshal([]byte(text), &dict)
	return dict, err
}

func fromYAMLArray(text string) (list []any, err error) {
	err = yaml.Unmarshal([]byte(text), &list)
	return list, err
}

func submatches(pattern, text string) ([]string, error) {
	expression, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	return expression.FindStringSubmatch(text), nil
}
