package addons

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	restclient "k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/apis"
	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

// A recording is what one side made of an example, as the API server and the node saw it.
type recording struct {
	Input       string // a digest of what the side was given
	Namespace   string
	ClusterUIDs map[string]types.UID
	Definitions map[string]*podDefinition
	Stages      []stage
}

// A stage is one thing done to the Clusters, and what there was at its end.
type stage struct {
	Name string
	// Stuck says why it did not come to an end.
	Stuck string
	Calls []call

	Pods       []corev1.Pod
	Claims     []corev1.PersistentVolumeClaim
	Services   []corev1.Service
	Secrets    []corev1.Secret
	ConfigMaps []corev1.ConfigMap
	// Rights and RightsElsewhere are by ServiceAccount: in the example's namespace, and in another. That named nobody has none of its own.
	Rights, RightsElsewhere map[string][]authorizationv1.ResourceRule
}

const nobody = "nobody"

type call struct {
	Action, Pod, Role string
	Parameters        map[string]string
}

// A podDefinition is what the test needs of a ComponentDefinition. It does not use the engine's types, so that a mistake there shows.
type podDefinition struct {
	Runtime          struct{ InitContainers, Containers []struct{ Name string } }
	Roles            []role
	ReplicasLimit    *struct{ MaxReplicas int64 }
	LifecycleActions map[string]struct {
		TargetPodSelector string
		Exec              struct{ TargetPodSelector string }
	}
	SystemAccounts []struct {
		Name        string
		InitAccount bool
		Statement   struct{ Create string }
	}
}

type role struct {
	Name           string
	UpdatePriority int
}

func (d *podDefinition) highestRole() string {
	return slices.MaxFunc(d.Roles, func(a, b role) int { return a.UpdatePriority - b.UpdatePriority }).Name
}

func (d *podDefinition) declares(container string) bool {
	return slices.Contains(slices.Concat(d.Runtime.InitContainers, d.Runtime.Containers), struct{ Name string }{container})
}

func (d *podDefinition) has(actions ...string) bool {
	return slices.ContainsFunc(actions, func(name string) bool {
		_, found := d.LifecycleActions[name]
		return found
	})
}

func (s *side) definitionOf(ctx context.Context, pod *corev1.Pod) (*podDefinition, error) {
	name := pod.Labels[apis.LabelDefinition]
	if known, found := s.definitions.Load(name); found {
		return known.(*podDefinition), nil
	}
	o := &unstructured.Unstructured{}
	o.SetGroupVersionKind(appsv1.GroupVersion.WithKind("ComponentDefinition"))
	if err := s.Client.Get(ctx, client.ObjectKey{Name: name}, o); err != nil {
		return nil, err
	}
	def := &podDefinition{}
	if err := recode(o.Object["spec"], def); err != nil {
		return nil, err
	}
	s.definitions.Store(name, def)
	return def, nil
}

func recode(from, to any) error {
	text, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, to)
}

// capture fills in the objects of a namespace.
func (s *side) capture(ctx context.Context, namespace string, st *stage) error {
	core, all := s.Clientset.CoreV1(), metav1.ListOptions{}
	pods, err1 := core.Pods(namespace).List(ctx, all)
	claims, err2 := core.PersistentVolumeClaims(namespace).List(ctx, all)
	services, err3 := core.Services(namespace).List(ctx, all)
	secrets, err4 := core.Secrets(namespace).List(ctx, all)
	configMaps, err5 := core.ConfigMaps(namespace).List(ctx, all)
	if err := errors.Join(err1, err2, err3, err4, err5); err != nil {
		return err
	}
	st.Pods, st.Claims, st.Services, st.Secrets, st.ConfigMaps = pods.Items, claims.Items, services.Items, secrets.Items, configMaps.Items
	st.Rights, st.RightsElsewhere = map[string][]authorizationv1.ResourceRule{}, map[string][]authorizationv1.ResourceRule{}
	accounts := []string{nobody}
	for i := range st.Pods {
		st.Pods[i].ManagedFields = nil
		accounts = append(accounts, serviceAccountOf(&st.Pods[i]))
	}
	slices.Sort(accounts)
	for _, account := range slices.Compact(accounts) {
		user := "system:serviceaccount:" + namespace + ":" + account
		st.Rights[account], err1 = s.rightsOf(ctx, user, namespace)
		st.RightsElsewhere[account], err2 = s.rightsOf(ctx, user, chartNamespace)
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
	}
	return nil
}

func serviceAccountOf(pod *corev1.Pod) string {
	if pod.Spec.ServiceAccountName == "" {
		return "default"
	}
	return pod.Spec.ServiceAccountName
}

// rightsOf asks the API server's authorizer, so that it does not matter how a right was granted.
func (s *side) rightsOf(ctx context.Context, user, namespace string) ([]authorizationv1.ResourceRule, error) {
	config := restclient.CopyConfig(s.Config)
	config.Impersonate.UserName = user
	as, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	review := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}}
	if review, err = as.AuthorizationV1().SelfSubjectRulesReviews().Create(ctx, review, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	return review.Status.ResourceRules, nil
}
