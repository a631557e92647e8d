package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/deploy"
)

// InstallCRDs installs opslog's CRDs and waits until they are served.
func (s *Sandbox) InstallCRDs(ctx context.Context) error { return s.ApplyFS(ctx, deploy.CRDs) }

var minReadySeconds = regexp.MustCompile(`(?m)^  minReadySeconds: .*\n`)

// InstallDefinitions installs the definitions that opslog ships, less their minReadySeconds unless Options.MinReady is set.
func (s *Sandbox) InstallDefinitions(ctx context.Context) error {
	all, err := readManifests(deploy.Definitions)
	if err != nil {
		return err
	}
	if !s.minReady {
		all = minReadySeconds.ReplaceAll(all, nil)
	}
	_, err = s.Apply(ctx, "", all)
	return err
}

// ApplyFS applies every .yaml file in files.
func (s *Sandbox) ApplyFS(ctx context.Context, files fs.FS) error {
	all, err := readManifests(files)
	if err != nil {
		return err
	}
	_, err = s.Apply(ctx, "", all)
	return err
}

func readManifests(files fs.FS) (all []byte, err error) {
	err = fs.WalkDir(files, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".yaml" {
			return err
		}
		text, err := fs.ReadFile(files, name)
		all = append(append(all, text...), "\n---\n"...)
		return err
	})
	return all, err
}

// Apply creates or updates the objects in a YAML stream, and returns them as
// stored. A namespace, if given, replaces the objects' own. CRDs are being
// served by the time it returns.
func (s *Sandbox) Apply(ctx context.Context, namespace string, manifest []byte) ([]*unstructured.Unstructured, error) {
	var applied []*unstructured.Unstructured
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(manifest), 4096)
	for {
		obj := &unstructured.Unstructured{}
		if err := decoder.Decode(&obj.Object); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if len(obj.Object) == 0 {
			continue
		}
		if err := s.applyObject(ctx, namespace, obj); err != nil {
			return nil, fmt.Errorf("apply %s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
		applied = append(applied, obj)
	}
	for _, obj := range applied {
		if obj.GetKind() == "CustomResourceDefinition" {
			if err := s.awaitServed(ctx, obj); err != nil {
				return nil, fmt.Errorf("wait for CRD %s: %w", obj.GetName(), err)
			}
		}
	}
	return applied, nil
}

func (s *Sandbox) applyObject(ctx context.Context, namespace string, obj *unstructured.Unstructured) error {
	namespaced, err := s.Client.IsObjectNamespaced(obj)
	if err != nil {
		return err
	}
	if namespaced {
		obj.SetNamespace(cmp.Or(namespace, obj.GetNamespace(), metav1.NamespaceDefault))
	}
	// Unlike server-side apply, a create takes generateName and null fields.
	if err := s.Client.Create(ctx, obj); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return s.Client.Patch(ctx, obj, client.Merge)
}

func (s *Sandbox) awaitServed(ctx context.Context, crd *unstructured.Unstructured) error {
	group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, startTimeout, true, func(ctx context.Context) (bool, error) {
		versions, _, _ := unstructured.NestedStringSlice(crd.Object, "status", "storedVersions")
		if len(versions) == 0 {
			return false, errors.New("it has no stored version")
		}
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(schema.GroupVersionKind{Group: group, Version: versions[0], Kind: kind + "List"})
		err := s.Client.List(ctx, list, client.Limit(1))
		if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
			return false, nil
		}
		return err == nil, err
	})
}
