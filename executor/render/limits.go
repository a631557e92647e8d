package render

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"text/template"
	"text/template/parse"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// The bounds of one evaluation, over all its files.
const (
	maxOutput = corev1.MaxSecretSize
	// maxValue bounds the arguments of one call, and its result. maxMade bounds all results together.
	maxValue, maxMade = 4 << 20, 64 << 20
	// maxDepth bounds the nesting of blocks, of calls of templates, and of values.
	maxDepth = 64
	// maxActions bounds the parser's stack.
	maxActions = 20_000
	maxTime    = 5 * time.Second
)

var (
	errOutput = fmt.Errorf("the rendered files are larger than the %d bytes that a ConfigMap holds", maxOutput)
	errValue  = fmt.Errorf("a value would take more than %d MiB", maxValue>>20)
	errMade   = fmt.Errorf("the template's values take more than %d MiB in all", maxMade>>20)
	errDepth  = fmt.Errorf("something is nested more than %d deep", maxDepth)
	errTime   = fmt.Errorf("the template takes more than %s", maxTime)
)

// The functions that a meter has a template call.
const enter, leave, measure = "_enter", "_leave", "_measure"

// meter ends an evaluation that passes a bound.
type meter struct {
	text                 strings.Builder
	written, made, depth int
	deadline             time.Time
	prepared             map[*parse.Tree]bool
}

func newMeter() *meter {
	return &meter{deadline: time.Now().Add(maxTime), prepared: map[*parse.Tree]bool{}}
}

func (m *meter) run(t *template.Template, text string, data any) (string, error) {
	if strings.Count(text, "{{") > maxActions {
		return "", fmt.Errorf("template: %s: it has more than %d actions", t.Name(), maxActions)
	}
	if _, err := t.Parse(text); err != nil {
		return "", err
	}
	for _, defined := range t.Templates() {
		if defined.Tree == nil || m.prepared[defined.Tree] {
			continue
		}
		m.prepared[defined.Tree] = true
		if err := prepare(defined.Root, 0); err != nil {
			return "", fmt.Errorf("template: %s: %w", t.Name(), err)
		}
		defined.Root.Nodes = append(append([]parse.Node{action(enter)}, defined.Root.Nodes...), action(leave))
	}
	m.text.Reset()
	err := t.Execute(m, data)
	if _, located := errors.AsType[template.ExecError](err); err != nil && !located {
		err = fmt.Errorf("template: %s: %w", t.Name(), err)
	}
	return m.text.String(), err
}

// prepare has each pass through a block write nothing, so that the meter sees it, and has each value measured before it is printed.
func prepare(list *parse.ListNode, depth int) error {
	if list == nil {
		return nil
	}
	if depth > maxDepth {
		return errDepth
	}
	for _, node := range list.Nodes {
		var branch *parse.BranchNode
		switch node := node.(type) {
		case *parse.ActionNode:
			if len(node.Pipe.Decl) == 0 {
				node.Pipe.Cmds = append(node.Pipe.Cmds, command(measure, node.Pos))
			}
			continue
		case *parse.IfNode:
			branch = &node.BranchNode
		case *parse.RangeNode:
			branch = &node.BranchNode
		case *parse.WithNode:
			branch = &node.BranchNode
		default:
			continue
		}
		if err := prepare(branch.List, depth+1); err != nil {
			return err
		}
		if err := prepare(branch.ElseList, depth+1); err != nil {
			return err
		}
	}
	list.Nodes = append([]parse.Node{&parse.TextNode{NodeType: parse.NodeText}}, list.Nodes...)
	return nil
}

func command(function string, at parse.Pos) *parse.CommandNode {
	return &parse.CommandNode{NodeType: parse.NodeCommand, Pos: at, Args: []parse.Node{parse.NewIdentifier(function).SetPos(at)}}
}

func action(function string) parse.Node {
	pipe := &parse.PipeNode{NodeType: parse.NodePipe, Cmds: []*parse.CommandNode{command(function, 0)}}
	return &parse.ActionNode{NodeType: parse.NodeAction, Pipe: pipe}
}

func (m *meter) Write(p []byte) (int, error) {
	if m.written += len(p); m.written > maxOutput {
		return 0, errOutput
	}
	if time.Now().After(m.deadline) {
		return 0, errTime
	}
	return m.text.Write(p)
}

// functions returns the given ones under the meter, and the meter's own.
func (m *meter) functions(plain template.FuncMap) template.FuncMap {
	metered := template.FuncMap{
		enter: func() (string, error) {
			if m.depth++; m.depth > maxDepth {
				return "", errDepth
			}
			return "", nil
		},
		leave: func() string {
			m.depth = max(m.depth-1, 0)
			return ""
		},
		measure: func(value any) (any, error) {
			_, err := size(reflect.ValueOf(value))
			return value, err
		},
	}
	for name, function := range plain {
		metered[name] = m.metered(reflect.ValueOf(function), forecasts[name])
	}
	return metered
}

// metered returns a function of the same type. It panics at a bound, which text/template reports as the call's error.
func (m *meter) metered(function reflect.Value, forecast forecast) any {
	call := function.Call
	if function.Type().IsVariadic() {
		call = function.CallSlice
	}
	return reflect.MakeFunc(function.Type(), func(args []reflect.Value) []reflect.Value {
		if err := m.admit(args, forecast); err != nil {
			panic(err)
		}
		results := call(args)
		made, err := size(results[0])
		if err != nil {
			panic(err)
		}
		if m.made += made; m.made > maxMade {
			panic(errMade)
		}
		return results
	}).Interface()
}

func (m *meter) admit(args []reflect.Value, forecast forecast) error {
	if time.Now().After(m.deadline) {
		return errTime
	}
	if _, err := size(args...); err != nil {
		return err
	}
	if forecast != nil && forecast(args) > maxValue {
		return errors.New("the call would take too much memory or time")
	}
	return nil
}

// size is about how many bytes values take, held or printed. What they hold twice counts twice.
func size(values ...reflect.Value) (int, error) {
	var total tally
	for _, value := range values {
		if err := total.add(value, 0); err != nil {
			return 0, err
		}
	}
	return int(total), nil
}

type tally int

func (t *tally) add(value reflect.Value, depth int) error {
	// Each element is a word or two, and is indented if it is printed as JSON.
	const element, indentation = 16, 2
	if value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	*t += tally(element + indentation*depth)
	switch value.Kind() {
	case reflect.String:
		*t += tally(value.Len())
	case reflect.Pointer:
		// It is a version, from semver.
		*t += tally(len(fmt.Sprint(value)))
	case reflect.Struct:
		// A time, from YAML, has methods that make texts, and methods are not metered.
		if _, isTime := value.Interface().(time.Time); isTime {
			return errors.New("templates have no times")
		}
		*t += tally(len(fmt.Sprint(value)))
	}
	switch {
	case *t > maxValue:
		return errValue
	case depth > maxDepth:
		return errDepth
	case value.Kind() == reflect.Slice:
		for i := range value.Len() {
			if err := t.add(value.Index(i), depth+1); err != nil {
				return err
			}
		}
	case value.Kind() == reflect.Map:
		for key, entry := range value.Seq2() {
			if err := t.add(key, depth+1); err != nil {
				return err
			}
			if err := t.add(entry, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}
