package convert

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"regexp"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/credentials"
)

// identifiers are the fields that hold no free text, since the API server checks them or a kubelet or a registry would fail on them.
var identifiers = regexp.MustCompile(`^\.(TypeMeta\..*|ObjectMeta\.(Name|GenerateName|Namespace|UID|ResourceVersion|Finalizers|OwnerReferences.*))$` +
	`|Images?$`)

// builtInIdentifiers are more of them, in the kinds that are built into Kubernetes.
var builtInIdentifiers = regexp.MustCompile(`\.(Name|NodeName|StorageClassName|Phase|Type|PodIP|IP|Hostname|Request|Resize|Labels)$`)

// plantEverywhere gives each string of a value a credential in some form, and each list and map an entry.
func plantEverywhere(v reflect.Value, path string, plant func(path string) string) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(plant(path))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		plantEverywhere(v.Elem(), path, plant)
	case reflect.Slice:
		if v.Type().Elem().Kind() != reflect.Uint8 {
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			plantEverywhere(v.Index(0), path, plant)
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for _, key := range []string{"note", "opslog.io/note", "kubeblocks.io/reconcile"} {
			entry := reflect.New(v.Type().Elem()).Elem()
			plantEverywhere(entry, path, plant)
			v.SetMapIndex(reflect.ValueOf(key).Convert(v.Type().Key()), entry)
		}
	case reflect.Struct:
		if raw, ok := v.Addr().Interface().(*runtime.RawExtension); ok {
			raw.Raw = must(json.Marshal(map[string]string{"unknown": plant(path)}))
			return
		}
		if fields, ok := v.Addr().Interface().(*metav1.FieldsV1); ok {
			_ = fields.UnmarshalJSON([]byte(`{"f:spec":{}}`)) // It only copies.
			return
		}
		for field, value := range v.Fields() {
			if field.IsExported() {
				plantEverywhere(value, path+"."+field.Name, plant)
			}
		}
	}
}

func TestNoFieldOfAnyKindKeepsACredential(t *testing.T) {
	const seeds = 4
	full := map[record.Kind]any{
		record.KindCluster: appsv1.Cluster{}, record.KindOpsRequest: opsv1.OpsRequest{}, record.KindServiceDescriptor: appsv1.ServiceDescriptor{},
		record.KindComponentDefinition: appsv1.ComponentDefinition{}, record.KindComponentVersion: appsv1.ComponentVersion{},
		record.KindClusterDefinition: appsv1.ClusterDefinition{}, record.KindShardingDefinition: appsv1.ShardingDefinition{},
		record.KindOpsRollout:    opslogv1.OpsRollout{},
		record.KindOpsDefinition: opsv1.OpsDefinition{},
	}
	for _, row := range kinds.All() {
		kind := row.Kind
		example, isFull := full[kind]
		if isFull != row.Conversion.Full {
			t.Fatalf("the API type of %s must be listed here if, and only if, it is recorded in full", kind)
		}
		if typed := kinds.NewTyped(kind); typed != nil {
			example = reflect.ValueOf(typed).Elem().Interface()
		} else if !isFull {
			example = struct {
				metav1.ObjectMeta `json:"metadata"`
				Status            struct {
					Message       string `json:"message"`
					FailureReason string `json:"failureReason"`
				} `json:"status"`
			}{}
		}
		for seed := range uint64(seeds) {
			random, paths := rand.New(rand.NewPCG(seed, 0)), map[string]string{}
			value := reflect.New(reflect.TypeOf(example))
			plantEverywhere(value.Elem(), "", func(path string) string {
				if identifiers.MatchString(path) || !isFull && builtInIdentifiers.MatchString(path) {
					return "a"
				}
				secret, form := fmt.Sprintf("z7x%dq%08d", len(paths), random.IntN(1e8)), credentials.Forms[random.IntN(len(credentials.Forms))]
				paths[secret] = fmt.Sprintf("%s, as %q", path, form)
				return credentials.Print(form, secret)
			})
			for _, object := range variants(kind, value.Interface()) {
				recorded := must(json.Marshal(must(New(nil).Object(object))))
				for _, secret := range regexp.MustCompile(`z7x\d+q\d{8}`).FindAllString(string(recorded), -1) {
					t.Errorf("seed %d: a %s keeps %s", seed, kind, paths[secret])
				}
			}
		}
	}
}

// variants returns the object in each state in which other fields of it are recorded.
func variants(kind record.Kind, value any) []runtime.Object {
	switch object := value.(type) {
	case *corev1.Event:
		object.Type = corev1.EventTypeWarning
		probe := func(report map[string]any) runtime.Object {
			event := object.DeepCopy()
			event.Reason, event.Message = apis.ReasonRoleProbe, string(must(json.Marshal(report)))
			return event
		}
		return []runtime.Object{object, probe(map[string]any{"output": []byte(object.Message)}), probe(map[string]any{"code": 1, "message": object.Message})}
	case *corev1.Pod:
		condition := object.Status.Conditions[0]
		object.Status.Conditions = []corev1.PodCondition{condition, condition}
		object.Status.Conditions[0].Type, object.Status.Conditions[0].Status = corev1.PodScheduled, corev1.ConditionFalse
		object.Status.Conditions[1].Type, object.Status.Conditions[1].Status = corev1.PodResizePending, corev1.ConditionTrue
		object.Status.ContainerStatuses[0].State.Terminated.ExitCode = 1
	case *corev1.PersistentVolumeClaim:
		object.Status.Conditions[0].Type, object.Status.Conditions[0].Status = corev1.PersistentVolumeClaimResizing, corev1.ConditionTrue
	}
	if kinds.NewTyped(kind) != nil {
		return []runtime.Object{value.(runtime.Object)}
	}
	u := &unstructured.Unstructured{}
	if err := kjson.Unmarshal(must(json.Marshal(value)), &u.Object); err != nil {
		panic(err)
	}
	u.SetAPIVersion("")
	u.SetKind(kind.Name())
	return []runtime.Object{u}
}
