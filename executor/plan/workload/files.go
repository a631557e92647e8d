package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/draft"
)

// variableUnjoined lists, for a template in a definition, the pods that have yet to join.
const variableUnjoined = "OPSLOG_UNJOINED"

func (its *instanceSet) fileTemplates() []appsv1.FileTemplate {
	return slices.Concat(its.Component.Def.Spec.Scripts, its.Component.Def.Spec.Configs)
}

func (its *instanceSet) filesName(t appsv1.FileTemplate) string { return its.Workload + "-" + t.Name }

// filesKind is a Secret for a template that the definition holds itself. Scripts and
// settings run code, and whoever may edit Secrets has the database's passwords already.
func filesKind(t appsv1.FileTemplate) record.Kind {
	if t.Template == "" {
		return record.KindSecret
	}
	return record.KindConfigMap
}

// override returns the Cluster's entry for one of the definition's templates, which is empty if there is none.
func (its *instanceSet) override(t appsv1.FileTemplate) (last appsv1.ComponentConfig) {
	for _, o := range its.Component.Spec.Configs {
		if o.Name == t.Name {
			last = o
		}
	}
	return last
}

// fileResources returns a ConfigMap or a Secret for each template. The executor renders
// it, so no file enters the log, and an edit of a template alone goes unnoticed.
func (its *instanceSet) fileResources(vars map[string]string) (all []ownedResource, err error) {
	def := its.Component.Def
	for _, o := range its.Component.Spec.Configs {
		if !slices.ContainsFunc(def.Spec.Configs, func(t appsv1.FileTemplate) bool { return t.Name == o.Name }) {
			return nil, fmt.Errorf("configs names %q, which ComponentDefinition %s does not have", o.Name, def.Name)
		}
	}
	for _, t := range its.fileTemplates() {
		if t.VolumeName == "" {
			return nil, fmt.Errorf("%s of ComponentDefinition %s needs a template and a volumeName", t.Name, def.Name)
		}
		if its.suppliedFiles(t) != "" {
			continue
		}
		r, err := its.fileResource(t, vars)
		if err != nil {
			return nil, err
		}
		all = append(all, r)
	}
	// Tools are no part of the revision, so a first pod that lacked them would never get them.
	if !hasPods(its.Component) && len(its.Claims) == 0 {
		return all, its.checkTools()
	}
	return all, nil
}

func (its *instanceSet) fileResource(t appsv1.FileTemplate, vars map[string]string) (r ownedResource, err error) {
	def, override := its.Component.Def, its.override(t)
	source := record.Ref{Kind: record.KindConfigMap, Namespace: cmp.Or(t.Namespace, metav1.NamespaceDefault), Name: t.Template}
	content := &record.Content{Template: &source, Variables: merged(vars, override.Variables)}
	if override.ConfigMap != nil {
		source = its.d.Ref(record.KindConfigMap, override.ConfigMap.Name)
	} else if t.Template == "" && len(record.InlineFiles(def.Annotations, t.Name)) > 0 {
		source = record.Ref{Kind: record.KindComponentDefinition, Name: def.Name}
		content.Entry, content.Variables[variableUnjoined] = t.Name, strings.Join(its.unjoined(), ",")
	}
	r = ownedResource{kind: filesKind(t), name: its.filesName(t), why: "render the template " + source.Name}
	r.fields, r.content = draft.Fields{}, content
	switch {
	case source == its.d.Ref(r.kind, r.name):
		return r, fmt.Errorf("the template %s has the name of the ConfigMap that it is rendered into", source.Name)
	case its.managed(t):
		return its.managedResource(t, r)
	case source.Name == "":
		return r, fmt.Errorf("%s of ComponentDefinition %s needs a template and a volumeName", t.Name, def.Name)
	}
	r.applied = hash([]any{content, def.Name, def.Generation, its.Component.Spec.Annotations[apis.AnnotationRestart]})
	return r, nil
}

func (its *instanceSet) fileVolumes() (volumes []corev1.Volume) {
	for _, t := range its.fileTemplates() {
		volume, mode := corev1.Volume{Name: t.VolumeName}, cmp.Or(t.DefaultMode, new(int32(0o444)))
		if supplied := its.suppliedFiles(t); supplied == "" && filesKind(t) == record.KindSecret {
			volume.Secret = &corev1.SecretVolumeSource{SecretName: its.filesName(t), DefaultMode: mode}
		} else {
			volume.ConfigMap = &corev1.ConfigMapVolumeSource{DefaultMode: mode}
			volume.ConfigMap.Name = cmp.Or(supplied, its.filesName(t))
		}
		volumes = append(volumes, volume)
	}
	return volumes
}

// fileRevisions returns the revision of each set of files whose change takes new pods.
func (its *instanceSet) fileRevisions() map[string]string {
	revisions := map[string]string{}
	for _, t := range its.fileTemplates() {
		rolls := (t.RestartOnFileChange || its.managed(t)) && its.suppliedFiles(t) == ""
		// The first is left out, so that the ConfigMap's arrival changes no pod's revision.
		o := its.d.View.Get(filesKind(t), its.filesName(t))
		if rolls && o != nil && cmp.Or(o.Annotations[record.AnnotationEdition], "1") != "1" {
			revisions[t.Name] = o.Annotations[record.AnnotationEdition]
		}
	}
	return revisions
}
