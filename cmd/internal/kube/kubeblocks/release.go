package kubeblocks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/openapi"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

// ErrUnknownRelease means that opslog cannot tell what the installed KubeBlocks would make of its writes.
var ErrUnknownRelease = errors.New("this is not KubeBlocks 1.0 or 1.1, the releases that opslog knows")

// dateLike is the least first number of a tag that is a date or a build number, and so no release.
const dateLike = 100

// releaseOf returns the release of a manager if its pod shows one, and whether opslog knows it.
func releaseOf(pod *corev1.Pod, manager corev1.Container) (release string, known bool) {
	image, _, _ := strings.Cut(manager.Image, "@")
	for _, text := range []string{image[strings.LastIndex(image, ":")+1:], pod.Labels["app.kubernetes.io/version"]} {
		if v, err := version.ParseGeneric(text); err == nil && v.Major() < dateLike {
			return text, v.Major() == 1 && v.Minor() <= 1
		}
	}
	return "", false
}

// CheckRelease refuses a manager of another release than 1.0 or 1.1.
func (m Managers) CheckRelease() error {
	if m.Unknown != "" {
		return fmt.Errorf("%w: %s", ErrUnknownRelease, m.Unknown)
	}
	return nil
}

// CheckVersions refuses a KubeBlocks from before 1.0, which serves its API group without v1. No mode
// works beside one, and its CRDs only seem to be missing.
func CheckVersions(client discovery.DiscoveryInterface) error {
	groups, err := client.ServerGroups()
	if err != nil {
		return err
	}
	current := func(v metav1.GroupVersionForDiscovery) bool { return v.Version == appsv1.GroupVersion.Version }
	for _, group := range groups.Groups {
		if group.Name == appsv1.GroupVersion.Group && !slices.ContainsFunc(group.Versions, current) {
			return fmt.Errorf("%w: the API server has %s and not %s, as with KubeBlocks 0.9, beside which no mode works",
				ErrUnknownRelease, group.PreferredVersion.GroupVersion, appsv1.GroupVersion)
		}
	}
	return nil
}

// A SchemaCheck tells the release by its Cluster CRD, wherever its manager runs and however its image is tagged.
// Each release since 1.0 has added fields there, and none of 1.0's patches has.
type SchemaCheck struct {
	Client discovery.DiscoveryInterface
	// Release is "1.0" or "1.1", once Run has passed.
	Release string
	// passed is the URL, with its hash, of the last schema that passed.
	passed string
}

// Run reads the schema that the API server publishes to every user, unless that has not changed.
func (s *SchemaCheck) Run(ctx context.Context) error {
	paths, err := openapi.NewClientWithContext(s.Client.RESTClient()).PathsWithContext(ctx)
	if err != nil {
		return fmt.Errorf("get /openapi/v3: %w", err)
	}
	group := paths["apis/"+appsv1.GroupVersion.String()]
	if group == nil {
		return errors.New("the API server has not published the schema of Clusters")
	}
	if group.ServerRelativeURL() == s.passed {
		return nil
	}
	var document struct {
		Components struct{ Schemas map[string]schema }
	}
	body, err := group.SchemaWithContext(ctx, "application/json")
	if err == nil {
		err = json.Unmarshal(body, &document)
	}
	if err != nil {
		return fmt.Errorf("get the schema of Clusters: %w", err)
	}
	spec := document.Components.Schemas["io.kubeblocks.apps.v1.Cluster"].Properties["spec"]
	unknown, err := apis.UnknownFields[appsv1.Cluster](map[string]any{"spec": spec.example()})
	if err != nil {
		return fmt.Errorf("%w: its Cluster CRD does not fit: %w", ErrUnknownRelease, err)
	}
	if len(unknown) > 0 {
		return fmt.Errorf("%w: its Cluster CRD has %.300s", ErrUnknownRelease, strings.ReplaceAll(strings.Join(unknown, ", "), "[0]", ""))
	}
	s.passed, s.Release = group.ServerRelativeURL(), "1.0"
	if components := spec.Properties["componentSpecs"].Items; components != nil {
		if _, added := components.Properties["flatInstanceOrdinal"]; added {
			s.Release = "1.1"
		}
	}
	return nil
}

// schema is the part of an OpenAPI schema that names fields.
type schema struct {
	Properties map[string]schema
	Items      *schema
}

// example returns a value that has every field.
func (s schema) example() any {
	if s.Items != nil {
		return []any{s.Items.example()}
	}
	if len(s.Properties) == 0 {
		return nil
	}
	fields := map[string]any{}
	for name, property := range s.Properties {
		fields[name] = property.example()
	}
	return fields
}
