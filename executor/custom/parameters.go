package custom

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
)

// CheckParameters judges the values that a request itself holds, by a definition that may come from the log.
func CheckParameters(definition *opsv1.OpsDefinition, request *opsv1.CustomOps) (err error) {
	s := &liveStep{Runner: Runner{Partial: true}, definition: *definition, request: request}
	if s.schema, err = schemaOf(definition, true); err != nil {
		return err
	}
	return s.checkParameters(context.Background())
}

func (s *liveStep) checkParameters(ctx context.Context) error {
	for _, entry := range s.request.Components {
		if err := s.checkEntry(ctx, entry); err != nil {
			return fmt.Errorf("component %s: %w", entry.ComponentName, err)
		}
	}
	return nil
}

func (s *liveStep) checkEntry(ctx context.Context, entry opsv1.CustomComponent) error {
	values, unknown, err := s.values(ctx, entry, s.schema.constrains)
	if err != nil {
		return err
	}
	if err := s.schema.check(values, unknown); err != nil {
		return err
	}
	for _, action := range s.definition.Spec.Actions {
		for _, p := range entry.Parameters {
			if err := checkUse(action, p, values[p.Name]); err != nil {
				return err
			}
		}
		if action.ResourceModifier == nil || len(unknown) > 0 && s.Partial {
			continue
		}
		if _, err := s.patches(action.ResourceModifier, values); err != nil {
			return err
		}
	}
	return nil
}

// values returns a component's parameters, and names those that it cannot know. It needs the right to read only the sources that matter.
func (s *liveStep) values(
	ctx context.Context, entry opsv1.CustomComponent, matters func(name string) bool,
) (values map[string]string, unknown []string, err error) {
	values = map[string]string{}
	for _, p := range s.schema.withDefaults(entry.Parameters) {
		source := p.Source()
		switch {
		case s.Partial && (source != nil || strings.HasPrefix(p.Value, record.DigestPrefix)):
			unknown = append(unknown, p.Name)
		case source == nil:
			values[p.Name] = p.Value
		default:
			value, err := s.resolve(ctx, p.Name, source)
			switch forbidden := apierrors.IsForbidden(err); {
			case forbidden && !matters(p.Name):
				unknown = append(unknown, p.Name)
			case forbidden:
				return nil, nil, Invalid("parameter %s has to be checked, and opslog may not read its source: %s", p.Name, err)
			case err != nil:
				return nil, nil, err
			case value != nil:
				values[p.Name] = *value
			}
		}
	}
	return values, unknown, nil
}

// resolve returns nil for an optional key that is absent.
func (s *liveStep) resolve(ctx context.Context, name string, source *opsv1.ParameterSource) (*string, error) {
	var ref record.Ref
	var key string
	var optional *bool
	if from := source.ConfigMapKeyRef; from != nil {
		ref, key, optional = s.local(record.KindConfigMap, from.Name), from.Key, from.Optional
	} else if from := source.SecretKeyRef; from != nil {
		ref, key, optional = s.local(record.KindSecret, from.Name), from.Key, from.Optional
	}
	data, err := s.data(ctx, ref)
	switch value, found := data[key]; {
	case err != nil:
		return nil, err
	case found:
		return &value, nil
	case ptr.Deref(optional, false):
		return nil, nil
	}
	return nil, Invalid("parameter %s is to come from the key %s of %s, which does not exist", name, key, ref)
}

// data returns what a ConfigMap or a Secret offers to a variable.
func (s *liveStep) data(ctx context.Context, ref record.Ref) (map[string]string, error) {
	if ref.Kind == record.KindConfigMap {
		var configMap corev1.ConfigMap
		err := s.read(ctx, ref, &configMap)
		return configMap.Data, err
	}
	var secret corev1.Secret
	data, err := map[string]string{}, s.read(ctx, ref, &secret)
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return data, err
}

var (
	// inert matches a value that no shell or query language takes for more than a word.
	inert = regexp.MustCompile(`^[\pL\pN_.,:/@=+%-]*$`)
	// takesScript matches the flags after which interpreters and database clients take a program.
	takesScript = regexp.MustCompile(`^(-[a-zA-Z]*[ce]|--(eval|command|execute|query))(=|$)`)
)

// checkUse refuses a parameter that an action would use as more than text.
func checkUse(action opsv1.OpsAction, p opsv1.CustomParameter, value string) error {
	if modifier := action.ResourceModifier; modifier != nil {
		if p.Source() != nil && slices.Contains(references(modifier), p.Name) {
			return Invalid("parameter %s goes into the patch of action %s, so it must be given as a value", p.Name, action.Name)
		}
		return nil
	}
	inScript := slices.ContainsFunc(commandLines(action), func(line []string) bool { return pastedIntoScript(line, p.Name) })
	switch {
	case !inScript:
	// The source could change after this check.
	case p.Source() != nil:
		return Invalid("parameter %s is pasted into the script of action %s, so it must be given as a value", p.Name, action.Name)
	case !inert.MatchString(value):
		return Invalid("parameter %s is pasted into the script of action %s, so it may have only letters, digits and _.,:/@=+%%-",
			p.Name, action.Name)
	}
	return nil
}

// commandLines returns those in which the kubelet expands the action's variables.
func commandLines(action opsv1.OpsAction) (lines [][]string) {
	if action.Workload == nil {
		return [][]string{ptr.Deref(action.Exec, opsv1.ExecAction{}).Command}
	}
	for _, c := range action.Workload.PodSpec.Containers {
		lines = append(lines, slices.Concat(c.Command, c.Args))
		for _, probe := range []*corev1.Probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
			if probe != nil && probe.Exec != nil {
				lines = append(lines, probe.Exec.Command)
			}
		}
	}
	return lines
}

// pastedIntoScript reports whether $(name) stands in a program, and not as an argument of its own or the value of a flag.
func pastedIntoScript(line []string, name string) bool {
	for i, word := range line {
		if !strings.Contains(strings.ReplaceAll(word, "$$", ""), "$("+name+")") {
			continue
		}
		afterFlag := i > 0 && takesScript.MatchString(line[i-1]) && !strings.Contains(line[i-1], "=")
		if afterFlag || takesScript.MatchString(word) || strings.ContainsAny(word, " \t\n;|&") {
			return true
		}
	}
	return false
}
