package kube

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/render"
)

// What a rendered ConfigMap or Secret remembers. These say something of its files, so unlike opslog.io/ annotations they are not recorded.
const (
	// annotationSeed is that of its random functions, if it uses any.
	annotationSeed = "files.opslog.io/seed"
	// annotationRenderedFor is a hash of what an externally managed config was last rendered for.
	annotationRenderedFor = "files.opslog.io/rendered-for"
	// annotationEditions holds the latest editions of such a config.
	annotationEditions = "files.opslog.io/editions"
	// annotationWritten is the checksum of such a config as it was last written.
	annotationWritten = "files.opslog.io/written"
)

// rendering is the making of one ConfigMap's or Secret's files.
type rendering struct {
	step record.Step
	// files and annotations are what the object has now.
	files, annotations map[string]string
	// notes are the annotations to write.
	notes map[string]string
}

// addFiles gives a manifest, or a patch, the files of its template.
func (a *Actor) addFiles(ctx context.Context, step record.Step, manifest *unstructured.Unstructured) (err error) {
	r, managed := &rendering{step: step, notes: map[string]string{}}, step.Content.Managed
	if step.Verb != record.VerbCreate {
		if r.files, r.annotations, err = a.files(ctx, step.Target, ""); err != nil {
			return err
		}
	}
	if managed != nil && r.annotations[annotationRenderedFor] == renderedFor(managed, r.files) {
		return nil
	}
	files, err := a.render(ctx, r)
	if err != nil {
		return err
	}
	edition, _ := strconv.Atoi(r.annotations[record.AnnotationEdition]) // A new one has none.
	if managed != nil {
		r.notes[annotationRenderedFor] = renderedFor(managed, files)
		before, after := checksum(r.files, managed.Reloaded), checksum(files, managed.Reloaded)
		// If someone has edited the files, there is no telling what the pods have read.
		if written := r.annotations[annotationWritten]; written != "" && written != checksum(r.files, nil) {
			before = ""
		}
		r.notes[annotationWritten] = checksum(files, nil)
		edition, r.notes[annotationEditions] = nextEdition(r.annotations[annotationEditions], edition, before, after)
	} else if !maps.Equal(files, r.files) {
		edition++
	}
	if managed == nil && r.annotations[annotationRenderedFor] != "" {
		// It was a managed config, and must be rendered afresh if it becomes one again.
		r.notes[annotationRenderedFor], r.notes[annotationWritten] = "", ""
	}
	r.notes[record.AnnotationEdition] = strconv.Itoa(edition)
	return r.write(files, manifest)
}

func (r *rendering) write(files map[string]string, manifest *unstructured.Unstructured) error {
	data := map[string]any{}
	for name := range r.files {
		data[name] = nil
	}
	for name, text := range files {
		if r.step.Target.Kind == record.KindSecret {
			text = base64.StdEncoding.EncodeToString([]byte(text))
		}
		data[name] = text
	}
	manifest.Object["data"] = data
	for key, value := range r.notes {
		if err := unstructured.SetNestedField(manifest.Object, value, "metadata", "annotations", key); err != nil {
			return err
		}
	}
	return nil
}

// seed stays with the object, so that a random value changes no file when the template is rendered again.
func (r *rendering) seed() string {
	r.notes[annotationSeed] = cmp.Or(r.notes[annotationSeed], r.annotations[annotationSeed], rand.Text())
	return r.notes[annotationSeed]
}

// renderedFor returns a hash of all that these files follow.
func renderedFor(managed *record.Managed, files map[string]string) string {
	text := managed.Basis
	for _, name := range slices.Sorted(maps.Keys(files)) {
		text += managed.Triggers[name]
	}
	return record.ShortHash([]byte(text))
}

// files reads those of a ConfigMap, of a Secret, or of one entry of a ComponentDefinition.
func (a *Actor) files(ctx context.Context, ref record.Ref, entry string) (files, annotations map[string]string, err error) {
	switch ref.Kind {
	case record.KindComponentDefinition:
		var definition unstructured.Unstructured
		err = a.get(ctx, ref, &definition)
		return record.InlineFiles(definition.GetAnnotations(), entry), definition.GetAnnotations(), err
	case record.KindSecret:
		var secret corev1.Secret
		files, err = map[string]string{}, a.get(ctx, ref, &secret)
		for name, data := range secret.Data {
			files[name] = string(data)
		}
		return files, secret.Annotations, err
	}
	var configMap corev1.ConfigMap
	err = a.get(ctx, ref, &configMap)
	return configMap.Data, configMap.Annotations, err
}

func (a *Actor) render(ctx context.Context, r *rendering) (map[string]string, error) {
	content, source := r.step.Content, *r.step.Content.Template
	templates, _, err := a.files(ctx, source, content.Entry)
	if apierrors.IsNotFound(err) && source.Kind == record.KindConfigMap {
		return nil, fmt.Errorf("its template, ConfigMap %s in namespace %s, does not exist", source.Name, source.Namespace)
	} else if err != nil {
		return nil, err
	}
	in := render.Input{EmptyIfMissing: source.Kind == record.KindComponentDefinition, Seed: r.seed}
	if in.Variables, err = a.filled(r.step, content.Variables); err != nil {
		return nil, err
	}
	if content.Managed != nil {
		return a.renderManaged(ctx, r.step, templates, in)
	}
	return render.Files(templates, in)
}

func (a *Actor) renderManaged(
	ctx context.Context, step record.Step, templates map[string]string, in render.Input,
) (map[string]string, error) {
	var err error
	if in.Component, err = a.component(ctx, step); err != nil {
		return nil, err
	}
	files, err := render.Files(templates, in)
	if err != nil {
		return nil, a.withoutValuesOf(in.Component.Cluster, err)
	}
	return files, a.applyOverrides(ctx, step, files)
}

// component returns the objects that an externally managed config sees.
func (a *Actor) component(ctx context.Context, step record.Step) (*render.Component, error) {
	var managed record.Managed
	raw, err := json.Marshal(step.Content.Managed)
	if err == nil {
		raw, err = a.converter.Fill(step, raw)
	}
	if err == nil {
		err = json.Unmarshal(raw, &managed)
	}
	if err != nil {
		return nil, err
	}
	c := &render.Component{Definition: &managed.Definition, Spec: &managed.Component, ClusterDomain: managed.ClusterDomain}
	c.Cluster = &unstructured.Unstructured{}
	return c, a.get(ctx, record.Ref{Kind: record.KindCluster, Namespace: step.Target.Namespace, Name: managed.Cluster}, c.Cluster)
}

// withoutValuesOf cuts out of a template's error the values that a Cluster's record has as digests.
func (a *Actor) withoutValuesOf(cluster *unstructured.Unstructured, failure error) error {
	recorded, err := a.converter.Object(cluster)
	if err != nil {
		return err
	}
	return errors.New(a.converter.ScrubFilled(failure.Error(), recorded.Manifest))
}
