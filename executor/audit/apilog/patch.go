package apilog

import (
	"slices"
	"strings"

	"github.com/opslog/opslog/events/json"
	"github.com/opslog/opslog/events/record"
)

// A patch is what the body of an update shows. The zero value shows nothing: the body is absent, or is the whole object.
type patch struct {
	// known says that it writes nothing that matters but what the other fields tell of.
	known bool
	spec  bool
	// commands are those whose annotations it writes.
	commands []record.CommandVerb
	// removes says that it takes a field away, which leaves no stamp in managedFields.
	removes bool
}

// names reports whether the patch writes what a command does, or the spec if the command is empty.
func (p patch) names(command record.CommandVerb) bool {
	if command == "" || command == record.CommandCancel {
		return p.spec
	}
	return slices.Contains(p.commands, command)
}

// readPatch goes by the body's form, since the log lacks its content type.
func readPatch(kind record.Kind, body []byte) patch {
	var operations []operation
	if json.UnmarshalCaseSensitive(body, &operations) == nil && operations != nil {
		return jsonPatch(kind, operations)
	}
	var fields map[string]any
	if json.Unmarshal(body, &fields) == nil && fields != nil {
		return mergePatch(kind, fields)
	}
	return patch{}
}

type operation struct {
	Op   string `json:"op"`
	Path string `json:"path"`
	From string `json:"from"`
}

func jsonPatch(kind record.Kind, operations []operation) patch {
	p := patch{known: true}
	for _, o := range operations {
		switch o.Op {
		case "test":
			continue
		case "move":
			p.addPath(kind, o.From)
		}
		p.addPath(kind, o.Path)
		p.removes = p.removes || o.Op == "remove"
	}
	return p
}

func (p *patch) addPath(kind record.Kind, path string) {
	switch key, isAnnotation := strings.CutPrefix(path, "/metadata/annotations/"); {
	case path == "", path == "/metadata", path == "/metadata/annotations":
		p.known = false
	case path == "/spec", strings.HasPrefix(path, "/spec/"):
		p.spec = true
	case isAnnotation:
		p.addAnnotation(kind, strings.ReplaceAll(key, "~1", "/"))
	}
}

func mergePatch(kind record.Kind, fields map[string]any) patch {
	// A server-side apply also removes what it leaves out.
	if _, applies := fields["kind"]; applies {
		return patch{}
	}
	p := patch{known: true}
	if spec, has := fields["spec"]; has {
		p.spec, p.removes = true, hasNull(spec)
	}
	metadata, _ := fields["metadata"].(map[string]any)
	value, has := metadata["annotations"]
	if has && value == nil {
		p.known = false
	}
	annotations, _ := value.(map[string]any)
	for key, value := range annotations {
		p.addAnnotation(kind, key)
		p.removes = p.removes || value == nil
	}
	return p
}

func (p *patch) addAnnotation(kind record.Kind, key string) {
	for _, control := range record.Controls(kind) {
		if slices.Contains(control.Annotations, key) && !p.names(control.Set) {
			p.commands = append(p.commands, control.Set, control.Clear)
		}
	}
}

func hasNull(value any) bool {
	fields, _ := value.(map[string]any)
	for _, field := range fields {
		if hasNull(field) {
			return true
		}
	}
	return value == nil
}
