package ops

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/opslog/opslog/executor/plan/layout"
)

// A versionField is one place in a component's spec that names a definition and a version.
type versionField struct {
	// path is the JSON pointer of what holds the two, and prefix is how their names begin in words.
	path, prefix string
	// definitionKey is what the first is called there.
	definitionKey       string
	definition, version string
}

// versionFields returns the component's own, and then those of the templates that have pods and name one too.
// KubeBlocks writes one into every shard template, so it need not be anybody's choice.
func versionFields(c *layout.Component) []versionField {
	fields := []versionField{{c.Path, "", "componentDef", c.Spec.ComponentDef, c.Spec.ServiceVersion}}
	ofInstances := func(owner *layout.Component) {
		for i, t := range owner.Spec.Instances {
			if named := t.CompDef != "" || t.ServiceVersion != ""; named && t.ReplicaCount() > 0 {
				path, prefix := fmt.Sprintf("%s/instances/%d", owner.Path, i), fieldPrefix(owner)+"instances["+t.Name+"]."
				fields = append(fields, versionField{path, prefix, "compDef", t.CompDef, t.ServiceVersion})
			}
		}
	}
	ofInstances(c)
	for _, shards := range c.ShardTemplates() {
		t := shards.ShardTemplate
		if t.Shards == 0 {
			continue
		}
		if t.CompDef != nil || t.ServiceVersion != nil {
			fields = append(fields, versionField{shards.Path, fieldPrefix(shards), "compDef", shards.Spec.ComponentDef, shards.Spec.ServiceVersion})
		}
		if t.Instances != nil {
			ofInstances(shards)
		}
	}
	return fields
}

func (f versionField) is(definition, version string) bool {
	return f.version == version && (f.definition == definition || f.definition == "")
}

// checkTemplateVersions refuses to move a template that was set apart, which could be a step back for its data.
func checkTemplateVersions(c *layout.Component, goal layout.Resolution) error {
	return firstError(versionFields(c)[1:], func(f versionField) error {
		if f.is(c.Spec.ComponentDef, c.Spec.ServiceVersion) || f.is(goal.Def.Name, goal.Version) {
			return nil
		}
		return fmt.Errorf("%s of component %s is set to version %s of %s, which the rest neither run nor are to run; edit the Cluster",
			strings.TrimSuffix(f.prefix, "."), c.Name, f.version, cmp.Or(f.definition, c.Spec.ComponentDef))
	})
}
