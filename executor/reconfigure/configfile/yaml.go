package configfile

import (
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

var errShared = errors.New("the file shares that place with another, through an anchor")

// setYAML edits the nodes, which keeps the comments, the order and the spelling of every other value.
func setYAML(text, name string, value Value) (string, error) {
	var document yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	switch err := decoder.Decode(&document); {
	case errors.Is(err, io.EOF):
		document = yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	case err != nil:
		return "", errors.New("the file is not valid YAML")
	case !errors.Is(decoder.Decode(&yaml.Node{}), io.EOF):
		return "", errors.New("the file has several YAML documents")
	}
	if changed, err := setInNode(document.Content[0], name, value); !changed || err != nil {
		return text, err
	}
	var edited strings.Builder
	encoder := yaml.NewEncoder(&edited)
	encoder.SetIndent(2)
	if encoder.Encode(&document) != nil || encoder.Close() != nil {
		return "", errNotKept
	}
	return edited.String(), nil
}

// child returns the value of a mapping's key, or nil. Of a key that is repeated it returns the last.
func child(mapping *yaml.Node, key string) (value *yaml.Node) {
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			value = mapping.Content[i+1]
		}
	}
	return value
}

func setInNode(node *yaml.Node, name string, value Value) (changed bool, err error) {
	switch {
	case node.Anchor != "", node.Kind == yaml.AliasNode && name != "":
		return false, errShared
	case name == "":
		return setLeaf(node, value)
	case node.Tag == "!!null":
		node.Kind, node.Tag, node.Value = yaml.MappingNode, "", ""
	case node.Kind != yaml.MappingNode:
		return false, errNotSection
	}
	key, rest := firstKey(name, func(key string) bool { return child(node, key) != nil })
	if child(node, key) == nil {
		// A new section would hide the whole of one that is merged in.
		if rest != "" && child(node, "<<") != nil {
			return false, errShared
		}
		node.Content = append(node.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"})
	}
	return setInNode(child(node, key), rest, value)
}

func setLeaf(node *yaml.Node, value Value) (changed bool, err error) {
	var old any
	if node.Kind == yaml.MappingNode || node.Decode(&old) != nil {
		return false, errIsSection
	}
	wanted, err := value.typed(old)
	if err != nil || sameData(old, wanted) {
		return false, err
	}
	var leaf yaml.Node
	if leaf.Encode(wanted) != nil {
		return false, errNotKept
	}
	leaf.HeadComment, leaf.LineComment, leaf.FootComment = node.HeadComment, node.LineComment, node.FootComment
	*node = leaf
	return true, nil
}
