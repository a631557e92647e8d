package ops

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// custom runs the actions of an OpsDefinition. Nothing says what they do, so it counts as disruptive.
// It names no component to the other planners, whose work it neither serves nor holds up.
var custom = opType{
	condition: "CustomOperation", reason: "CustomStarted",
	unqueued: true, wholeCluster: true, leaderFirst: true,
	componentNames: func(*op) []string { return nil },
	check:          checkCustomRequest,
	validate:       validateCustom,

	tasks: &tasks{needs: []record.Kind{record.KindOpsDefinition, record.KindJob}, run: runCustom, stop: stopCustom},

	undo: undo{impossible: "only its OpsDefinition knows what its actions did"},
}

// tasks describes an op that starts work itself, and follows it.
type tasks struct {
	// needs lists the kinds that must be watched.
	needs []record.Kind
	// run takes the place of an edit and of its targets.
	run func(*op)
	// stop is called as the op ends, in whatever phase. It returns words about what is left.
	stop func(*op) string
}

func (t *opType) runsTasks() bool { return t != nil && t.tasks != nil }

func checkCustomRequest(o *op) error {
	request, err := o.spec.CustomOps()
	if err != nil {
		return err
	}
	var fields map[string]any
	_ = json.Unmarshal(o.spec.Custom.Raw, &fields) // It has just been read.
	// The converter takes no float for this.
	delete(fields, "maxConcurrentComponents")
	if unknown, _ := apis.UnknownFields[opsv1.CustomOps](fields); len(unknown) > 0 {
		return fmt.Errorf("spec.custom sets %.300s, which this release of opslog does not know and would ignore",
			strings.Join(unknown, ", "))
	}
	_, limitErr := concurrency(request)
	_, labelErr := o.labelsBack()
	switch account := request.ServiceAccountName; {
	case len(validation.IsDNS1123Subdomain(request.OpsDefinitionName)) > 0:
		return fmt.Errorf("%.80q cannot name an OpsDefinition", request.OpsDefinitionName)
	case account != nil && len(validation.IsDNS1123Subdomain(*account)) > 0:
		return fmt.Errorf("%.80q cannot name a ServiceAccount", *account)
	case len(request.Components) == 0:
		return errors.New("the Custom op lists no component")
	}
	listed := names(request.Components, func(c opsv1.CustomComponent) string { return c.ComponentName })
	return cmp.Or(limitErr, labelErr, noRepeats("component", listed), firstError(listed, o.checkHasComponent),
		firstError(request.Components, checkParameterForms))
}

// concurrency returns on how many components the op may work at once.
func concurrency(request *opsv1.CustomOps) (int, error) {
	limit, err := intstr.GetScaledValueFromIntOrPercent(&request.MaxConcurrentComponents, len(request.Components), true)
	if err != nil || limit < 0 {
		return 0, fmt.Errorf("maxConcurrentComponents is %.40q, and must be a count or a percentage",
			request.MaxConcurrentComponents.String())
	}
	return cmp.Or(limit, len(request.Components)), nil
}

func checkParameterForms(entry opsv1.CustomComponent) error {
	for _, p := range entry.Parameters {
		source := p.Source()
		switch {
		case len(validation.IsEnvVarName(p.Name)) > 0:
			return fmt.Errorf("%.80q cannot name a parameter, which becomes a variable", p.Name)
		case source != nil && (source.ConfigMapKeyRef == nil) == (source.SecretKeyRef == nil):
			return fmt.Errorf("the valueFrom of parameter %s must have one of configMapKeyRef and secretKeyRef", p.Name)
		case source != nil && len(validation.IsDNS1123Subdomain(sourceName(source))) > 0:
			return fmt.Errorf("the valueFrom of parameter %s does not name an object", p.Name)
		}
	}
	return noRepeats("parameter", names(entry.Parameters, func(p opsv1.CustomParameter) string { return p.Name }))
}

func sourceName(source *opsv1.ParameterSource) string {
	if source.ConfigMapKeyRef != nil {
		return source.ConfigMapKeyRef.Name
	}
	return source.SecretKeyRef.Name
}

// customOp is a Custom op with its request and its definition.
type customOp struct {
	*op
	request    *opsv1.CustomOps
	definition *record.Object
	def        *opsv1.OpsDefinitionSpec
	// checked says that the parameters have passed, and misfit why they have not. Until then nothing starts, and what runs is followed.
	checked bool
	misfit  string
}

func newCustomOp(o *op) (*customOp, error) {
	request, err := o.spec.CustomOps()
	if err != nil {
		return nil, err
	}
	ref := record.Ref{Kind: record.KindOpsDefinition, Name: request.OpsDefinitionName}
	object := o.d.View.Get(ref.Kind, ref.Name)
	switch {
	case object == nil:
		return nil, layout.AbsentError{Ref: ref}
	case object.Unreadable != nil:
		return nil, fmt.Errorf("%s cannot be read: %w", ref, object.Unreadable)
	}
	return &customOp{op: o, request: request, definition: object, def: &record.As[opsv1.OpsDefinition](object).Spec}, nil
}

// validateCustom leaves the parameters' values to the executor: the log has only digests of most.
func validateCustom(o *op) error {
	c, err := newCustomOp(o)
	if err != nil {
		return err
	}
	return c.validate()
}

func (c *customOp) validate() error {
	if len(c.def.Actions) == 0 {
		return fmt.Errorf("%s has no action", c.definition.Ref)
	}
	return cmp.Or(layout.CheckFields[opsv1.OpsDefinition](c.definition),
		firstError(c.def.Actions, c.checkAction), firstError(c.request.Components, c.checkEntry), c.checkNames())
}

func (c *customOp) checkAction(action opsv1.OpsAction) error {
	var problem string
	switch name := action.ExtractorName(); {
	case c.def.Extractor(action) == nil && (name != "" || isExec(action)):
		problem = fmt.Sprintf("names the podInfoExtractor %q, which it lacks", name)
	case action.Workload != nil && len(action.Workload.PodSpec.Containers) == 0:
		problem = "has no container"
	case !isModifier(action):
	case action.ResourceModifier == nil:
		problem = "has no workload, exec or resourceModifier"
	default:
		problem = resourceProblem(action.ResourceModifier.Resource)
	}
	if problem != "" {
		return fmt.Errorf("action %s of %s %s", action.Name, c.definition.Ref, problem)
	}
	return nil
}

func resourceProblem(r opsv1.ResourceRef) string {
	switch badGroup := r.APIGroup != "" && len(validation.IsDNS1123Subdomain(r.APIGroup)) > 0; {
	case badGroup || r.Kind == "" || strings.ContainsAny(r.Kind, "./") || r.Name == "" || strings.ContainsAny(r.Name, "/%"):
		return "does not name an object"
	// With the engine's own name on the write, it could get round approvals.
	case modifiedKind(r) == record.KindOpsRequest || strings.HasSuffix(r.APIGroup, "opslog.io"):
		return "would patch an op or a rollout, which opslog does not allow"
	}
	return ""
}

func isExec(action opsv1.OpsAction) bool { return action.Workload == nil && action.Exec != nil }

func isJob(action opsv1.OpsAction) bool {
	return action.Workload != nil && action.Workload.Type == opsv1.WorkloadJob
}

func isModifier(action opsv1.OpsAction) bool { return action.Workload == nil && action.Exec == nil }

func (c *customOp) checkEntry(entry opsv1.CustomComponent) error {
	component := c.l.Component(entry.ComponentName)
	switch {
	case component.Sharding != nil && len(c.def.PodInfoExtractors) == 0 && !slices.ContainsFunc(c.def.Actions, isModifier):
		return fmt.Errorf("%s is a sharding, and %s has no podInfoExtractor to choose a shard's pod", component.Name, c.definition.Ref)
	case len(c.def.ComponentInfos) > 0 && c.componentInfo(component) == nil:
		fits := names(c.def.ComponentInfos, func(info opsv1.ComponentInfo) string { return info.ComponentDefinitionName })
		return fmt.Errorf("%s is for components of %s, and component %s is of %q",
			c.definition.Ref, strings.Join(fits, ", "), component.Name, definitionName(component))
	}
	for _, p := range entry.Parameters {
		switch {
		case c.def.Declares(p.Name):
		case steersPrograms(p.Name):
			return fmt.Errorf("the variable %s would change what the actions run, and %s has no such parameter", p.Name, c.definition.Ref)
		case isBuiltIn(p.Name) || slices.ContainsFunc(c.def.Actions, func(a opsv1.OpsAction) bool { return c.maySet(a, p.Name) }):
			return fmt.Errorf("the variable %s could replace one that the actions are given, and %s has no such parameter",
				p.Name, c.definition.Ref)
		}
	}
	return nil
}

// isBuiltIn reports whether a variable is of a family that env sets. A script trusts those, whether or not this task gets them.
func isBuiltIn(name string) bool {
	families := []string{"KB_OPS_", "KB_CLUSTER_", "KB_COMP_", "KB_ACCOUNT_"}
	return slices.ContainsFunc(families, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// maySet reports whether an action's extractor or containers set a variable. Of an envFrom only the prefix is known.
func (c *customOp) maySet(action opsv1.OpsAction, name string) bool {
	extractor := c.def.Extractor(action)
	if extractor != nil && slices.ContainsFunc(extractor.Env, func(v opsv1.OpsEnvVar) bool { return v.Name == name }) {
		return true
	}
	return action.Workload != nil && slices.ContainsFunc(action.Workload.PodSpec.Containers, func(container corev1.Container) bool {
		return slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == name }) ||
			slices.ContainsFunc(container.EnvFrom, func(from corev1.EnvFromSource) bool { return strings.HasPrefix(name, from.Prefix) })
	})
}

// steersPrograms reports whether a variable loads code, or sends kubectl and its token elsewhere.
func steersPrograms(name string) bool {
	upper := strings.ToUpper(name)
	return apis.LoadsCode(name) || strings.HasPrefix(name, "KUBE") || strings.HasPrefix(name, "SSL_CERT_") ||
		strings.HasSuffix(upper, "_PROXY")
}

func definitionName(component *layout.Component) string {
	if component.Def != nil {
		return component.Def.Name
	}
	return component.Spec.ComponentDef
}

func (c *customOp) componentInfo(component *layout.Component) *opsv1.ComponentInfo {
	for i, info := range c.def.ComponentInfos {
		if apis.Matches(info.ComponentDefinitionName, definitionName(component)) {
			return &c.def.ComponentInfos[i]
		}
	}
	return nil
}

// checkNames refuses an op in which one task would be taken for another, since a name is cut to fit.
func (c *customOp) checkNames() error {
	taken := map[string]bool{}
	for _, entry := range c.request.Components {
		for _, action := range c.def.Actions {
			if isModifier(action) {
				continue
			}
			key := c.taskKey(c.l.Component(entry.ComponentName), action, 0, 0)
			_, name, _ := strings.Cut(key, "/")
			switch {
			case taken[key]:
				return fmt.Errorf("two of its tasks would both be %s; give the op a shorter name, or make one op for each component", key)
			case len(validation.IsDNS1123Subdomain(name)) > 0:
				return fmt.Errorf("action %s would make a %s, which is no valid name", action.Name, key)
			}
			taken[key] = true
		}
	}
	return nil
}
