package e2e

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/deploy/permissions"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// TestAddonAccess has one engine, with only the permissions of its mode, give out rights, passwords and certificates.
func TestAddonAccess(t *testing.T) {
	if testing.Short() {
		t.Skip("it rolls many pods")
	}
	site := harness.Private(t, sandbox.Options{CRDs: true, Audit: true})
	site.StartEngineIn("standalone")
	t.Run("each", func(t *testing.T) {
		for name, test := range map[string]func(tenant){
			"rights": declaredRights, "named account": namedServiceAccount,
			"seeds and shards": seedsAndShards, "own password": ownPassword, "other namespace": otherNamespace,
			"issued": issuedCertificate, "provided": providedCertificate, "shared authority": sharedAuthority,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(newTenant(site.Sub(t)))
			})
		}
	})
	if t.Failed() {
		return
	}
	site.Settle()
	site.Replay("-A")
	searchForSecrets(site)
}

// plantedSecret is in every seed and password that a test chooses, including those that are gone at its end.
var plantedSecret = rand.Text()

func searchForSecrets(site *harness.Env) {
	var secrets corev1.SecretList
	site.Must(site.Client.List(site.T.Context(), &secrets))
	wanted := []string{plantedSecret}
	for _, secret := range secrets.Items {
		for key, value := range secret.Data {
			if lines := strings.Split(string(value), "\n"); len(lines) > 4 {
				wanted = append(wanted, lines[3])
			} else if key != corev1.BasicAuthUsernameKey && len(value) >= 12 {
				wanted = append(wanted, string(value))
			}
		}
	}
	site.StopEngine()
	places := map[string][]byte{"the engine's output": site.Engine.Log()}
	site.Must(filepath.WalkDir(site.Data, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			places[path], err = os.ReadFile(path)
		}
		return err
	}))
	readable := false
	for place, content := range places {
		readable = readable || bytes.Contains(content, []byte(`"passwordCopy"`))
		for _, text := range wanted {
			if slices.ContainsFunc(spellings(text), func(form []byte) bool { return bytes.Contains(content, form) }) {
				site.T.Errorf("%s holds the secret %s", place, text)
			}
		}
	}
	equal(site.T, "whether the search reached the steps in the log", readable, true)
	site.T.Logf("searched %d files for %d secrets", len(places), len(wanted))
}

// A tenant has a namespace, and a definition of that name.
type tenant struct{ *harness.Env }

var kvShop = harness.Database{Cluster: "shop", Component: "kv"}

func newTenant(e *harness.Env) tenant {
	manifest, err := os.ReadFile("testdata/access.yaml")
	e.Must(err)
	_, err = e.Apply(e.T.Context(), "", bytes.ReplaceAll(manifest, []byte("NAME"), []byte(e.Namespace)))
	e.Must(err)
	return tenant{e}
}

func (e tenant) component(name, more string) string {
	claims := "[{name: data, spec: {resources: {requests: {storage: 1Gi}}}}]"
	return fmt.Sprintf("{name: %s, componentDef: %s, replicas: 2, volumeClaimTemplates: %s, %s}", name, e.Namespace, claims, more)
}

func (e tenant) putCluster(spec string) {
	e.T.Helper()
	const head = "{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, metadata: {name: shop}, spec: {terminationPolicy: Delete, %s}}"
	e.KubectlWith("---\n"+fmt.Sprintf(head, spec), "apply", "-f", "-")
}

// put creates or edits a Cluster of one component, which has these fields too.
func (e tenant) put(more string) {
	e.T.Helper()
	e.putCluster("componentSpecs: [" + e.component("kv", more) + "]")
}

func (e tenant) putSharding(spec string) {
	e.T.Helper()
	const head = "apiVersion: apps.kubeblocks.io/v1\nkind: ShardingDefinition\nmetadata: {name: %s}\nspec: {template: {compDef: %[1]s}, %s}"
	_, err := e.Apply(e.T.Context(), "", fmt.Appendf(nil, head, e.Namespace, spec))
	e.Must(err)
}

func (e tenant) shards(count int, more string) string {
	return fmt.Sprintf("shardings: [{name: kv, shardingDef: %s, shards: %d, template: %s}]", e.Namespace, count, e.component("kv", more))
}

// awaitShards returns their workloads' names.
func (e tenant) awaitShards(count int) (workloads []string) {
	e.T.Helper()
	e.Eventually("the shards' pods", func() error {
		var pods corev1.PodList
		e.Must(e.Client.List(e.T.Context(), &pods))
		workloads = nil
		for _, pod := range pods.Items {
			if name, first := strings.CutSuffix(pod.Name, "-0"); first && pod.Namespace == e.Namespace && pod.Labels[apis.LabelSharding] != "" {
				workloads = append(workloads, name)
			}
		}
		return unless(len(workloads) == count, "there are %v", workloads)
	})
	e.Eventually("the shards to run", func() error {
		cluster := e.Cluster(kvShop)
		return unless(cluster.Status.Phase == "Running" && cluster.Status.ObservedGeneration == cluster.Generation, "%v", cluster.Status)
	})
	return workloads
}

// unless returns an error unless the condition is true.
func unless(condition bool, format string, args ...any) error {
	if condition {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// awaitWhy waits until opslog why says all of this.
func (e tenant) awaitWhy(words ...string) {
	e.T.Helper()
	e.Eventually("why to say "+strings.Join(words, ", "), func() error {
		text := strings.Join(strings.Fields(e.TryOpslog("why", "cluster/shop", "-n", e.Namespace).Output()), " ")
		return unless(!slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }), "it says: %s", text)
	})
}

func (e tenant) awaitNoWait() {
	e.T.Helper()
	e.Eventually("the waits to end", func() error {
		text := e.Opslog("why", "cluster/shop", "-n", e.Namespace, "-o", "json")
		return unless(!strings.Contains(text, `"reason"`), "why says: %s", text)
	})
}

// rolls waits until a change has replaced every pod.
func (e tenant) rolls(change func()) {
	e.T.Helper()
	before := e.PodUIDs(kvShop)
	equal(e.T, "pods", len(before), 2)
	change()
	for name, uid := range before {
		e.AwaitReplaced(name, uid)
	}
	e.AwaitRunning(kvShop)
}

func (e tenant) deleteLeavesNothing(except string) {
	e.T.Helper()
	e.Kubectl("delete", "cluster", "shop")
	equal(e.T, "what is left", strings.TrimSpace(e.Kubectl("get", "secrets,serviceaccounts,roles,rolebindings", "-o", "name")), except)
}

func (e tenant) declare(rules string) {
	e.T.Helper()
	e.Kubectl("patch", "componentdefinition", e.Namespace, "--type", "merge", "-p", "spec: {policyRules: "+rules+"}")
}

func (e tenant) may(account, namespace, verb, resource string) bool {
	e.T.Helper()
	asked := &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: verb}
	asked.Resource, asked.Subresource, _ = strings.Cut(resource, "/")
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: "system:serviceaccount:" + e.Namespace + ":" + account, ResourceAttributes: asked,
	}}
	e.Must(e.Client.Create(e.T.Context(), review))
	return review.Status.Allowed
}

func (e tenant) awaitRight(account, verb, resource string, want bool) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("the right of %s to %s %s to be %t", account, verb, resource, want), func() error {
		return unless(e.may(account, e.Namespace, verb, resource) == want, "it is not")
	})
}

func declaredRights(e tenant) {
	const configMaps = `{apiGroups: [""], resources: [configmaps], verbs: [get, update]}`
	e.declare(`[` + configMaps + `, {apiGroups: [""], resources: [endpoints, pods], verbs: [update, watch]}, ` +
		`{apiGroups: [""], resources: [pods/exec], verbs: [create]}]`)
	e.put("")
	e.AwaitRunning(kvShop)
	account, pods := e.Pods(kvShop)[0].Spec.ServiceAccountName, e.PodUIDs(kvShop)
	for _, right := range [][2]string{{"update", "configmaps"}, {"watch", "endpoints"}, {"update", "pods"}, {"create", "pods/exec"}} {
		e.awaitRight(account, right[0], right[1], true)
		equal(e.T, "that right in another namespace", e.may(account, "default", right[0], right[1]), false)
		equal(e.T, "that right of the default account", e.may("default", e.Namespace, right[0], right[1]), false)
	}
	for _, right := range [][2]string{{"delete", "configmaps"}, {"get", "secrets"}, {"create", "events"}} {
		equal(e.T, "a right that was not declared", e.may(account, e.Namespace, right[0], right[1]), false)
	}

	e.declare(`[` + configMaps + `]`)
	e.awaitRight(account, "create", "pods/exec", false)
	equal(e.T, "the right that stays", e.may(account, e.Namespace, "update", "configmaps"), true)
	equal(e.T, "the pods", e.PodUIDs(kvShop), pods)

	e.declare(`[{apiGroups: [""], resources: [podtemplates], verbs: [get]}]`)
	e.awaitWhy("podtemplates", "only rights that it holds", "addonRules")
	e.Kubectl("create", "role", "more", "--verb", "get", "--resource", "podtemplates")
	e.Kubectl("create", "rolebinding", "more", "--role", "more", "--user", "standalone")
	e.awaitRight(account, "get", "podtemplates", true)
	e.Kubectl("delete", "role,rolebinding", "more")

	e.declare("null")
	e.awaitRight(account, "get", "podtemplates", false)
	e.deleteLeavesNothing("")
}

func namedServiceAccount(e tenant) {
	e.declare(`[{apiGroups: [""], resources: [configmaps], verbs: [get]}]`)
	e.Kubectl("create", "serviceaccount", "app")
	e.put("serviceAccountName: app")
	e.awaitWhy("kubectl annotate serviceaccount -n " + e.Namespace + " app opslog.io/for-clusters=shop")
	equal(e.T, "pods", len(e.Pods(kvShop)), 0)
	equal(e.T, "the account's right", e.may("app", e.Namespace, "get", "configmaps"), false)

	e.Kubectl("annotate", "serviceaccount", "app", "opslog.io/for-clusters=other,shop")
	e.AwaitRunning(kvShop)
	equal(e.T, "the pods' account", e.Pods(kvShop)[0].Spec.ServiceAccountName, "app")
	e.awaitRight("app", "get", "configmaps", true)

	e.rolls(func() { e.put("") })
	e.awaitRight("app", "get", "configmaps", false)
	e.awaitRight("shop-kv-agent", "get", "configmaps", true)
}

func TestAnEngineStartsWithoutTheRightsForAddons(t *testing.T) {
	site := harness.Private(t, sandbox.Options{CRDs: true})
	user, err := site.AddUser("earlier")
	site.Must(err)
	name := metav1.ObjectMeta{Name: "earlier"}
	forAddons := func(g permissions.Grant) bool { return strings.Contains(g.Without, "policyRules") }
	earlier := slices.DeleteFunc(permissions.For("standalone"), forAddons)
	site.Must(site.Client.Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: name, Rules: permissions.AsRules(earlier)}))
	site.Kubectl("create", "clusterrolebinding", name.Name, "--clusterrole", name.Name, "--user", name.Name)
	site.Eventually("the role to take effect", func() error {
		r := site.Run(nil, site.Sandbox.Kubectl, "auth", "can-i", "list", "pods", "-A", "--as", name.Name)
		return unless(r.Status == 0, "%s", r.Output())
	})
	site.StartEngine("--mode", "standalone", "--kubeconfig", user.Kubeconfig)

	e := newTenant(site)
	e.declare(`[{apiGroups: [""], resources: [endpoints], verbs: [get]}]`)
	e.put("")
	e.awaitWhy("endpoints", "grant them to earlier")
	equal(t, "pods", len(e.Pods(kvShop)), 0)
}
