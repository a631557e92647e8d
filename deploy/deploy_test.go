package deploy_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/deploy"
	"github.com/opslog/opslog/test/sandbox"
)

func TestManifests(t *testing.T) {
	s := sandbox.StartT(t, sandbox.Options{CRDs: true, NoNode: true})
	if _, err := s.Apply(t.Context(), "", []byte("{apiVersion: v1, kind: Namespace, metadata: {name: demo}}\n")); err != nil {
		t.Fatal(err)
	}
	t.Run("definitions", func(t *testing.T) { checkKept(t, s, readAll(t, deploy.Definitions), true) })
	t.Run("examples", func(t *testing.T) { checkKept(t, s, readAll(t, deploy.Examples), true) })
	t.Run("corpus", func(t *testing.T) {
		for _, folder := range []string{"incidents", "addon-examples"} {
			path := filepath.Join("..", "..", "shared", "corpus", folder)
			if _, err := os.Stat(path); err != nil {
				t.Skip("no corpus beside the repository")
			}
			checkKept(t, s, readAll(t, os.DirFS(path)), false)
		}
	})
	t.Run("unknown fields", func(t *testing.T) { checkKept(t, s, readAll(t, os.DirFS("testdata")), false) })
	t.Run("refusals", func(t *testing.T) { checkRefusals(t, s) })
	t.Run("short names", func(t *testing.T) {
		out, err := kubectl(t, s, "", "get", "cmpd,cmpv,cd,sdd,sd,ops")
		if err != nil {
			t.Fatal(err, out)
		}
	})
}

func kubectl(t *testing.T, s *sandbox.Sandbox, stdin string, args ...string) (string, error) {
	cmd := s.Command(t.Context(), s.Kubectl, args...)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, &stderr)
	}
	return string(out), nil
}

func decodeAll(t *testing.T, r io.Reader) []map[string]any {
	var objects []map[string]any
	for decoder := utilyaml.NewYAMLOrJSONDecoder(r, 4096); ; {
		var object map[string]any
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return objects
		} else if err != nil {
			t.Fatal(err)
		}
		if object != nil {
			objects = append(objects, object)
		}
	}
}

func readAll(t *testing.T, files fs.FS) []map[string]any {
	var objects []map[string]any
	err := fs.WalkDir(files, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		data, err := fs.ReadFile(files, path)
		objects = append(objects, decodeAll(t, bytes.NewReader(data))...)
		return err
	})
	if err != nil || len(objects) == 0 {
		t.Fatalf("read %d objects: %v", len(objects), err)
	}
	return objects
}

// checkKept creates objects with strict validation. Each must come back whole
// and decode into our types; if modelled, with no field left over.
func checkKept(t *testing.T, s *sandbox.Sandbox, objects []map[string]any, modelled bool) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), opsv1.AddToScheme(scheme)); err != nil {
		t.Fatal(err)
	}
	var stream bytes.Buffer
	for i, object := range objects {
		// Examples reuse names.
		if u := (unstructured.Unstructured{Object: object}); u.GetName() != "" {
			u.SetName(fmt.Sprint(u.GetName(), "-", i))
		}
		if err := json.NewEncoder(&stream).Encode(object); err != nil {
			t.Fatal(err)
		}
	}
	created, err := kubectl(t, s, stream.String(), "create", "--validate=strict", "-f", "-", "-o", "json")
	if err != nil {
		t.Fatal(err)
	}
	stored := decodeAll(t, strings.NewReader(created))
	if len(stored) != len(objects) {
		t.Fatalf("sent %d objects, got %d", len(objects), len(stored))
	}
	for i, object := range objects {
		u := &unstructured.Unstructured{Object: stored[i]}
		if err := s.Client.Get(t.Context(), types.NamespacedName{Namespace: u.GetNamespace(), Name: u.GetName()}, u); err != nil {
			t.Fatal(err)
		}
		checkContains(t, u.GetName(), object, u.Object)
		typed, err := scheme.New(u.GroupVersionKind())
		if err == nil {
			err = runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(u.Object, typed, modelled)
		}
		if err != nil {
			t.Errorf("%s: %v", u.GetName(), err)
		}
	}
	t.Logf("%d objects", len(objects))
}

func checkContains(t *testing.T, path string, want, got any) {
	switch want := want.(type) {
	case nil: // Null means unset.
	case map[string]any:
		fields, ok := got.(map[string]any)
		if !ok {
			t.Errorf("%s was lost", path)
			return
		}
		for key, value := range want {
			checkContains(t, path+"."+key, value, fields[key])
		}
	case []any:
		items, _ := got.([]any)
		if len(items) != len(want) {
			t.Errorf("%s has %d items, want %d", path, len(items), len(want))
			return
		}
		for i := range want {
			checkContains(t, fmt.Sprintf("%s[%d]", path, i), want[i], items[i])
		}
	default:
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s is %v, want %v", path, got, want)
		}
	}
}

func checkRefusals(t *testing.T, s *sandbox.Sandbox) {
	cluster := func(name, spec string) string {
		return "apiVersion: apps.kubeblocks.io/v1\nkind: Cluster\nmetadata: {name: " + name + "}\nspec: {" + spec + "}"
	}
	op := func(name, spec string) string {
		return "apiVersion: operations.kubeblocks.io/v1alpha1\nkind: OpsRequest\nmetadata: {name: " + name + "}\nspec: {" + spec + "}"
	}
	vscale := func(cpu string) string {
		return op("new", "type: VerticalScaling, verticalScaling: [{componentName: db, limits: {cpu: '"+cpu+"'}}]")
	}
	const keep = "terminationPolicy: Delete, "
	const restart = "type: Restart, restart: [{componentName: db}], clusterName: "
	if _, err := kubectl(t, s, cluster("old", keep+"clusterDef: a")+"\n---\n"+op("old", restart+"a"), "apply", "-f", "-"); err != nil {
		t.Fatal(err)
	}
	for manifest, want := range map[string]string{
		vscale("lots"):                        "limits.cpu",
		vscale("1e1.5"):                       "limits.cpu",
		vscale("1e999999999"):                 "limits.cpu",
		op("new", "type: Reboot"):             "Unsupported value",
		op("new", "type: Stop, cancel: true"): "can be cancelled",
		op("new", "type: Stop, stop: [{componentName: a}, {componentName: a}]"): "Duplicate value",
		op("new", "type: Switchover, switchover: [{instanceName: a}]"):          "exactly one of",
		op("old", restart+"b"): "cannot be changed",
		op("old", "type: Restart, restart: [{componentName: other}], clusterName: a"): "cannot be changed",
		cluster("new", ""): "terminationPolicy",
		cluster("new", keep+"componentSpecs: [{name: a}, {name: a}]"):                          "must be unique",
		cluster("new", keep+"componentSpecs: [{name: a, replicas: -1}]"):                       "replicas",
		cluster("new", keep+"componentSpecs: [{name: a, resources: {limits: {memory: 1GB}}}]"): "limits.memory",
		cluster("new", keep+"componentSpecs: [{name: a, volumes: 3}]"):                         "volumes",
		cluster("old", keep+"clusterDef: b"):                                                   "clusterDef cannot be changed",
		cluster("old", keep):                                                                   "clusterDef cannot be changed",
	} {
		if _, err := kubectl(t, s, manifest, "apply", "--dry-run=server", "-f", "-"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot %v, want a refusal with %q", manifest, err, want)
		}
	}
	// An engine writes the topology back once, after creation.
	if _, err := kubectl(t, s, cluster("old", keep+"clusterDef: a, topology: t"), "apply", "-f", "-"); err != nil {
		t.Error(err)
	}
}
