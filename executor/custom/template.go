package custom

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"text/template"
	"text/template/parse"
)

// The bounds of one evaluation. An expression yields true or false, so they are generous.
const (
	maxText  = 64 << 10
	maxTurns = 10_000
)

var (
	errTooLong  = fmt.Errorf("it makes a text of more than %d bytes", maxText)
	errTooMany  = fmt.Errorf("it takes more than %d turns", maxTurns)
	reference   = regexp.MustCompile(`\$\(([\w.-]+)\)`)
	placeholder = regexp.MustCompile(`opslogParameter\d+_`)
)

// argument is a parameter as text, and as the value of its type.
type argument struct {
	text  string
	typed any
}

// evaluate runs a Go template that has only the built-in functions. The expression is parsed before any
// argument takes the place of its $(NAME), so that no value can become a part of the program.
func evaluate(expression string, data any, arguments map[string]argument) (string, error) {
	functions := template.FuncMap{
		"print": bounded(fmt.Sprint), "println": bounded(fmt.Sprintln), "printf": boundedFormat,
		"html": bounded(template.HTMLEscaper), "js": bounded(template.JSEscaper), "urlquery": bounded(template.URLQueryEscaper),
	}
	texts := map[string]string{}
	expression = reference.ReplaceAllStringFunc(expression, func(found string) string {
		a, known := arguments[reference.FindStringSubmatch(found)[1]]
		if !known {
			return found
		}
		name := "opslogParameter" + strconv.Itoa(len(texts)) + "_"
		texts[name], functions[name] = a.text, func() any { return a.typed }
		return name
	})
	t, err := template.New("expression").Funcs(functions).Parse(expression)
	if err != nil {
		return "", err
	}
	fill := func(text string) string {
		return placeholder.ReplaceAllStringFunc(text, func(name string) string { return texts[name] })
	}
	for _, defined := range t.Templates() {
		prepare(defined.Root, fill)
	}
	var out meter
	err = t.Execute(&out, data)
	return strings.TrimSpace(out.text.String()), err
}

// prepare fills the texts of a parsed template, and has each pass through a block write nothing, so that the meter counts it.
func prepare(node parse.Node, fill func(string) string) {
	branch := func(b *parse.BranchNode) {
		prepare(b.Pipe, fill)
		prepare(b.List, fill)
		prepare(b.ElseList, fill)
	}
	switch node := node.(type) {
	case *parse.ListNode:
		if node == nil {
			return
		}
		for _, child := range node.Nodes {
			prepare(child, fill)
		}
		node.Nodes = append([]parse.Node{&parse.TextNode{NodeType: parse.NodeText}}, node.Nodes...)
	case *parse.PipeNode:
		if node == nil {
			return
		}
		for _, command := range node.Cmds {
			for _, arg := range command.Args {
				prepare(arg, fill)
			}
		}
	case *parse.ActionNode:
		prepare(node.Pipe, fill)
	case *parse.TemplateNode:
		prepare(node.Pipe, fill)
	case *parse.ChainNode:
		prepare(node.Node, fill)
	case *parse.IfNode:
		branch(&node.BranchNode)
	case *parse.RangeNode:
		branch(&node.BranchNode)
	case *parse.WithNode:
		branch(&node.BranchNode)
	case *parse.StringNode:
		node.Text = fill(node.Text)
	case *parse.TextNode:
		node.Text = []byte(fill(string(node.Text)))
	}
}

// meter ends an evaluation that writes too much, or too often.
type meter struct {
	text  strings.Builder
	turns int
}

func (m *meter) Write(p []byte) (int, error) {
	switch m.turns++; {
	case m.turns > maxTurns:
		return 0, errTooMany
	case m.text.Len()+len(p) > maxText:
		return 0, errTooLong
	}
	return m.text.Write(p)
}

func bounded(join func(...any) string) func(...any) (string, error) {
	return func(args ...any) (string, error) {
		if text := join(args...); len(text) <= maxText {
			return text, nil
		}
		return "", errTooLong
	}
}

// wide matches a width or a precision with which one verb could make a long text.
var wide = regexp.MustCompile(`%[^a-zA-Z%]*(\d{4}|\*)`)

func boundedFormat(format string, args ...any) (string, error) {
	if wide.MatchString(format) {
		return "", errors.New("a width or a precision must be a number below 1000")
	}
	return bounded(func(args ...any) string { return fmt.Sprintf(format, args...) })(args...)
}
