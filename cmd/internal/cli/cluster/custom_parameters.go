package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
)

// A parameter is one that an OpsDefinition declares. Its value may be a secret, so no error here quotes one.
type parameter struct {
	name        string
	required    bool
	Type        string `json:"type"`
	Description string `json:"description"`
	Enum        []any  `json:"enum"`
}

func (p parameter) usage() string {
	notes := []string{p.Type}
	if p.required {
		notes = append(notes, "required")
	}
	if len(p.Enum) > 0 {
		notes = append(notes, fmt.Sprintf("one of %v", p.Enum))
	}
	return fmt.Sprintf("(%s) %s", strings.Join(notes, ", "), strings.Join(strings.Fields(p.Description), " "))
}

// declared returns the definition's parameters by name. A schema that cannot be read has none, and the check of the request says why.
func (c *customOps) declared() (all []parameter) {
	if c.definition == nil || c.definition.Spec.ParametersSchema == nil || c.definition.Spec.ParametersSchema.OpenAPIV3Schema == nil {
		return nil
	}
	var schema struct {
		Properties map[string]parameter `json:"properties"`
		Required   []string             `json:"required"`
	}
	_ = json.Unmarshal(c.definition.Spec.ParametersSchema.OpenAPIV3Schema.Raw, &schema)
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		p := schema.Properties[name]
		p.name, p.required = name, slices.Contains(schema.Required, name)
		all = append(all, p)
	}
	return all
}

var wordBreak = regexp.MustCompile(`([a-z0-9])([A-Z])`)

// flag returns the parameter's flag as kbcli spells it.
func (p parameter) flag() string {
	if p.name == "component" {
		return "component-fork"
	}
	return strings.ToLower(strings.ReplaceAll(wordBreak.ReplaceAllString(p.name, "$1-$2"), "_", "-"))
}

// spelling says how the parameter is given.
func (c *customOps) spelling(p parameter) string {
	if ownFlag(c.cmd.Flags(), "--"+p.flag()) != nil {
		return "--param " + p.name + "="
	}
	return "--" + p.flag()
}

// isFlag takes the name in any spelling, such as --consumerByteRate for --consumer-byte-rate.
func (p parameter) isFlag(name string) bool {
	bare := strings.NewReplacer("-", "", "_", "").Replace
	return strings.EqualFold(bare(name), bare(p.flag()))
}

// ownFlag returns the flag of the verb that a word names, or nil. The stock addons have parameters named user and cluster.
func ownFlag(flags *pflag.FlagSet, word string) *pflag.Flag {
	if long, isLong := strings.CutPrefix(word, "--"); isLong {
		if name, _, _ := strings.Cut(long, "="); name != "user" && name != "cluster" {
			return flags.Lookup(name)
		}
	} else if len(word) > 1 && word[0] == '-' {
		return flags.ShorthandLookup(word[1:2])
	}
	return nil
}

// splitOwnFlags parts the flags of the verb, with their values, from the other words.
func splitOwnFlags(flags *pflag.FlagSet, words []string) (own, rest []string) {
	for i := 0; i < len(words); i++ {
		flag := ownFlag(flags, words[i])
		if flag == nil || i > 0 && mayBeValue(flags, words[i-1], words[i]) {
			rest = append(rest, words[i])
			continue
		}
		own = append(own, words[i])
		bare := words[i] == "--"+flag.Name || words[i] == "-"+flag.Shorthand
		if bare && flag.NoOptDefVal == "" && i+1 < len(words) {
			i++
			own = append(own, words[i])
		}
	}
	return own, rest
}

// mayBeValue reports whether a word such as -swordfish follows a parameter's flag. As a flag of the verb, that one would name a server.
func mayBeValue(flags *pflag.FlagSet, before, word string) bool {
	wantsValue := strings.HasPrefix(before, "--") && !strings.Contains(before, "=") && ownFlag(flags, before) == nil
	return wantsValue && len(word) > 2 && !strings.HasPrefix(word, "--")
}

// readParameters takes the parameters from the words that are not the verb's own flags, and returns the names of Clusters among them.
func (c *customOps) readParameters(words []string) (clusters []string, _ error) {
	declared := c.declared()
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		if !strings.HasPrefix(word, "-") {
			clusters = append(clusters, word)
			continue
		}
		name, value, hasValue := strings.Cut(strings.TrimPrefix(word, "--"), "=")
		i := slices.IndexFunc(declared, func(p parameter) bool { return p.isFlag(name) })
		if i < 0 && name != "cluster" {
			return nil, c.unknownFlag(word, name)
		}
		switch isSwitch := i >= 0 && declared[i].Type == "boolean"; {
		case hasValue:
		case isSwitch && (len(words) == 0 || !isBool(words[0])):
			value = "true"
		case len(words) == 0:
			return nil, fmt.Errorf("--%s needs a value", name)
		default:
			value, words = words[0], words[1:]
		}
		if i < 0 {
			clusters = append(clusters, value)
		} else {
			c.add(declared[i], value)
		}
	}
	return clusters, c.readNamedParameters(declared)
}

func isBool(word string) bool {
	_, err := strconv.ParseBool(word)
	return err == nil && len(word) > 1
}

func (c *customOps) unknownFlag(word, name string) error {
	switch {
	case !strings.HasPrefix(word, "--"):
		return fmt.Errorf("unknown flag %.2s", word)
	case c.definition == nil:
		return fmt.Errorf("you may not read OpsDefinition %s, so --%s is not known; give parameters as --param NAME=VALUE", c.name, name)
	}
	return fmt.Errorf("unknown flag --%s; OpsDefinition %s has %s", name, c.name, listOrNone(texts(c.declared(), c.spelling)))
}

// add joins the items of a list that is given with several flags.
func (c *customOps) add(p parameter, value string) {
	i := slices.IndexFunc(c.parameters, func(given opsv1.CustomParameter) bool { return given.Name == p.name })
	if i >= 0 && p.Type == "array" {
		c.parameters[i].Value += "," + value
		return
	}
	c.parameters = append(c.parameters, opsv1.CustomParameter{Name: p.name, Value: value})
}

// readNamedParameters adds those of --param and --param-from-secret.
func (c *customOps) readNamedParameters(declared []parameter) error {
	for _, text := range c.plain {
		name, value, paired := strings.Cut(text, "=")
		if !paired || name == "" {
			return errors.New("--param takes NAME=VALUE")
		}
		c.parameters = append(c.parameters, opsv1.CustomParameter{Name: name, Value: value})
	}
	for _, text := range c.fromSecrets {
		name, source, _ := strings.Cut(text, "=")
		p, err := secretParameter(name, source)
		if err != nil {
			return err
		}
		c.parameters = append(c.parameters, p)
	}
	given := map[string]bool{}
	for _, p := range c.parameters {
		if given[p.Name] {
			return fmt.Errorf("the parameter %s is given twice", p.Name)
		}
		given[p.Name] = true
	}
	for _, p := range declared {
		if own := ownFlag(c.cmd.Flags(), "--"+p.flag()); own != nil && own.Changed && !given[p.name] {
			notef(c.cmd, "Warning: --%s is opslog's own flag. The parameter of that name takes --param %s=VALUE.", own.Name, p.name)
		}
	}
	return nil
}
