package ops

import (
	"fmt"
	"slices"
	"strings"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
	"github.com/opslog/opslog/executor/plan/layout"
)

// noteValid marks an op whose parameters the executor has found valid.
var noteValid = flagNote("parametersValid")

// noteEdition holds that of a component's parameters before the op.
var noteEdition = textNote("edition")

// reconfigureFiles is the Reconfiguring of standalone mode. It has every component's parameters checked, marks the
// Cluster, and then adds them to the overrides. The workload planner renders the files again, and rolls the pods if they differ.
var reconfigureFiles = opType{
	condition: reconfigure.condition, reason: reconfigure.reason,
	phases: reconfigure.phases, needsPods: true, awaitsPhase: true,
	componentNames: reconfigure.componentNames,
	overrides:      sameTypeAndComponent,

	check: func(o *op) error {
		if err := noRepeats("the component", o.componentNames()); err != nil {
			return err
		}
		return reconfigure.check(o)
	},

	validate: func(o *op) error {
		if err := o.checkWatched([]record.Kind{record.KindConfigRenderer, record.KindParametersDefinition}); err != nil {
			return err
		}
		for c, r := range each(o, o.spec.Reconfigures, reconfigured) {
			if _, err := parameterChange(o, c, r); err != nil {
				return err
			}
		}
		return nil
	},

	save: func(o *op) {
		for _, c := range o.components() {
			noteEdition.of(c.Name).set(o, o.mode.workload().ParametersEdition(c))
		}
	},

	prepare: checkParameters,
	edit:    func(*op) []draft.Change { return nil },
	changes: "the Secret of parameters",
	proceed: setParameters,

	expect: func(o *op) []target {
		pods := o.mode.workload()
		return o.everyPod(func(its *layout.InstanceSet, name string) target {
			written := pods.HasParameters(its.Component, o.state.UID) && pods.Rendered(its)
			return o.rolled(its, name, func(pod *record.Object) bool { return written && pods.Current(its, pod) })
		})
	},

	caveats: reloadCaveats,
	leaves:  parametersNotSet,
	undo:    reconfigure.undo,
}

func reconfigured(r opsv1.Reconfigure) string { return r.ComponentName }

// parameterChange returns what an entry asks of the executor, or as much as the view shows of why it can never work.
func parameterChange(o *op, c *layout.Component, r opsv1.Reconfigure) (*record.ParameterChange, error) {
	if c.Problem != nil || len(c.Staying()) == 0 {
		return nil, fmt.Errorf("component %s has no pods to configure", c.Name)
	}
	for _, its := range c.Staying() {
		if its.Component.Def.Name != c.Def.Name {
			return nil, fmt.Errorf("the shards of %s have different definitions, whose parameters opslog cannot tell apart", c.Name)
		}
	}
	renderer, configMaps := o.d.View.ConfigRenderer(c.Def), o.mode.workload().ManagedConfigMaps(c.Staying()[0])
	if renderer == nil || len(configMaps) == 0 {
		const format = "component %s has no parameters: ComponentDefinition %s needs an externalManaged config, and a ParamConfigRenderer"
		return nil, fmt.Errorf(format, c.Name, c.Def.Name)
	}
	spec := renderer.ConfigRenderer
	for _, name := range spec.ParametersDefs {
		definition := o.d.View.Get(record.KindParametersDefinition, name)
		if definition == nil {
			return nil, layout.AbsentError{Ref: record.Ref{Kind: record.KindParametersDefinition, Name: name}}
		}
		for _, p := range r.Parameters {
			if slices.Contains(definition.ParametersDefinition.Immutable, p.Key) {
				return nil, fmt.Errorf("component %s: parameter %q: ParametersDefinition %s calls it immutable", c.Name, p.Key, name)
			}
		}
	}
	return &record.ParameterChange{
		Parameters: r.Parameters, Files: spec.Configs, Definitions: spec.ParametersDefs, ConfigMaps: configMaps,
	}, nil
}

// checkParameters has the executor judge the request, since only it has the values and the schemas.
func checkParameters(o *op) bool {
	if noteValid.get(o) {
		return true
	}
	var checks []record.Step
	for c, r := range each(o, o.spec.Reconfigures, reconfigured) {
		change, err := parameterChange(o, c, r)
		if err != nil {
			o.rejectOnceConfirmed("ValidateFailed", err)
			return false
		}
		check := o.mode.workload().CheckParameters(c, o.state.UID, change)
		if refusal := o.d.Refused(check); refusal != nil {
			o.end(opsv1.OpsFailed, "Validated", "ValidateFailed", fmt.Sprintf("component %s: %s.%s", c.Name, refusal.Message, NothingChanged))
			return false
		}
		checks = append(checks, check)
	}
	passed, waits := o.d.Confirm(checks)
	if o.wait(waits...); passed {
		noteValid.set(o, true)
	}
	return passed
}

// setParameters adds the op's parameters to the overrides of each component that lacks them.
func setParameters(o *op) {
	pods := o.mode.workload()
	noteParametersSet(o)
	for c, r := range each(o, o.spec.Reconfigures, reconfigured) {
		if pods.HasParameters(c, o.state.UID) {
			continue
		}
		if !o.mayEditAgain() {
			return
		}
		change, err := parameterChange(o, c, r)
		if err != nil && o.confirmed(err) {
			o.abort(fmt.Sprintf("Its parameters can no longer be set: %v.", err))
		}
		if err != nil {
			return
		}
		step := pods.SetParameters(c, o.state.UID, change, "set "+parametersOf(r))
		if o.object.Terminating() && o.d.Refused(step) != nil {
			o.abort("The OpsRequest was deleted before its parameters were accepted.")
			return
		}
		o.try(step)
	}
}

func parametersOf(r opsv1.Reconfigure) string {
	return strings.Join(names(r.Parameters, func(p opsv1.ParameterPair) string { return p.Key }), ", ") + " of " + r.ComponentName
}

// noteParametersSet puts in words what the op has changed so far.
func noteParametersSet(o *op) {
	pods := o.mode.workload()
	var made []string
	for c, r := range each(o, o.spec.Reconfigures, reconfigured) {
		if pods.HasParameters(c, o.state.UID) && pods.ParametersEdition(c) != noteEdition.of(c.Name).get(o) {
			made = append(made, parametersOf(r))
		}
	}
	if len(made) > 0 {
		noteEdit.set(o, "the change of "+strings.Join(made, " and "))
	}
}

// parametersNotSet names those that end with the op. Unlike an edit of the spec, they are set only after its marker.
func parametersNotSet(o *op) (sentences []string) {
	pods := o.mode.workload()
	for c, r := range each(o, o.spec.Reconfigures, reconfigured) {
		if pods != nil && !pods.HasParameters(c, o.state.UID) {
			sentences = append(sentences, fmt.Sprintf("The change of %s was not seen to be made, and is not sent again.", parametersOf(r)))
		}
	}
	return sentences
}

// reloadCaveats names the addons for which a restart is not enough, such as those that keep some settings outside the file.
func reloadCaveats(o *op) (sentences []string) {
	for _, c := range o.components() {
		if c.Def == nil || o.d.View.ConfigRenderer(c.Def) == nil {
			continue
		}
		for _, name := range o.d.View.ConfigRenderer(c.Def).ConfigRenderer.ParametersDefs {
			if d := o.d.View.Get(record.KindParametersDefinition, name); d != nil && d.ParametersDefinition.NeedsReload {
				const format = "ParametersDefinition %s wants its reloadAction run as well as a restart, and opslog runs none: " +
					"check that the database has taken the values in."
				sentences = append(sentences, fmt.Sprintf(format, name))
			}
		}
	}
	return sentences
}
