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

func (its *instanceSet) configOverrides() (map[string]appsv1.ComponentConfig, error) {
	overrides := map[string]appsv1.ComponentConfig{}
	for _, o := range its.Component.Spec.Configs {
		if !slices.ContainsFunc(its.Component.Def.Spec.Configs, func(t appsv1.FileTemplate) bool { return t.Name == o.Name }) {
			return nil, fmt.Errorf("configs names %q, which ComponentDefinition %s does not have", o.Name, its.Component.Def.Name)
		}
		overrides[o.Name] = o
	}
	return overrides, nil
}

// fileResources returns a ConfigMap or a Secret for each template. The executor renders
// it, so no file enters the log, and an edit of a template alone goes unnoticed.
func (its *instanceSet) fileResources(vars map[string]string) (all []ownedResource, err error) {
	overrides, err := its.configOverrides()
	if err != nil {
		return nil, err
	}
	def := its.Component.Def
	for _, t := range its.fileTemplates() {
		source := record.Ref{Kind: record.KindConfigMap, Namespace: cmp.Or(t.Namespace, metav1.NamespaceDefault), Name: t.Template}
		content := &record.Content{Template: &source, Variables: merged(vars, overrides[t.Name].Variables)}
		if own := overrides[t.Name].ConfigMap; own != nil {
			source = its.d.Ref(record.KindConfigMap, own.Name)
		} else if t.Template == "" && len(record.InlineFiles(def.Annotations, t.Name)) > 0 {
			source = record.Ref{Kind: record.KindComponentDefinition, Name: def.Name}
			content.Entry, content.Variables[variableUnjoined] = t.Name, strings.Join(its.unjoined(), ",")
		}
		switch {
		case source.Name == "" || t.VolumeName == "":
			return nil, fmt.Errorf("%s of ComponentDefinition %s needs a template and a volumeName", t.Name, def.Name)
		case source == its.d.Ref(filesKind(t), its.filesName(t)):
			return nil, fmt.Errorf("the template %s has the name of the ConfigMap that it is rendered into", source.Name)
		}
		all = append(all, ownedResource{
			kind: filesKind(t), name: its.filesName(t), why: "render the template " + source.Name, fields: draft.Fields{}, content: content,
			applied: hash([]any{content, def.Name, def.Generation, its.Component.Spec.Annotations[apis.AnnotationRestart]}),
		})
	}
	return all, nil
}

func (its *instanceSet) fileVolumes() (volumes []corev1.Volume) {
	for _, t := range its.fileTemplates() {
		volume, mode := corev1.Volume{Name: t.VolumeName}, cmp.Or(t.DefaultMode, new(int32(0o444)))
		if filesKind(t) == record.KindSecret {
			volume.Secret = &corev1.SecretVolumeSource{SecretName: its.filesName(t), DefaultMode: mode}
		} else {
			volume.ConfigMap = &corev1.ConfigMapVolumeSource{DefaultMode: mode}
			volume.ConfigMap.Name = its.filesName(t)
		}
		volumes = append(volumes, volume)
	}
	return volumes
}

// fileRevisions returns the revision of each set of files whose change takes new pods.
func (its *instanceSet) fileRevisions() map[string]string {
	revisions := map[string]string{}
	for _, t := range its.fileTemplates() {
		// The first is left out, so that the ConfigMap's arrival changes no pod's revision.
		o := its.d.View.Get(filesKind(t), its.filesName(t))
		if t.RestartOnFileChange && o != nil && cmp.Or(o.Annotations[record.AnnotationEdition], "1") != "1" {
			revisions[t.Name] = o.Annotations[record.AnnotationEdition]
		}
	}
	return revisions
}
