package e2e

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/test/sandbox/node"
)

func (e tenant) secret(name string) map[string]string {
	var secret corev1.Secret
	if e.Get(name, &secret) != nil {
		return nil
	}
	data := map[string]string{}
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return data
}

func (e tenant) putSecret(name string, data map[string]string) {
	e.T.Helper()
	args := []string{"create", "secret", "generic", name, "--dry-run=client", "-o", "yaml"}
	for key, value := range data {
		args = append(args, "--from-literal", key+"="+value)
	}
	e.KubectlWith(e.Kubectl(args...), "apply", "-f", "-")
}

func (e tenant) reconcile(mark string) {
	e.Kubectl("annotate", "--overwrite", "cluster", "shop", "kubeblocks.io/reconcile="+mark)
}

// statements returns those that the database has run for an account, each with its password.
func (e tenant) statements(account string) (all []string) {
	for _, entry := range e.Journal(0) {
		if given := entry.Parameters; entry.Kind == node.ActionDone && entry.Error == "" && given["KB_ACCOUNT_NAME"] == account {
			all = append(all, given["KB_ACCOUNT_STATEMENT"]+" "+given["KB_ACCOUNT_PASSWORD"])
		}
	}
	return all
}

func seedsAndShards(e tenant) {
	seeded := func(seed string) string {
		return "systemAccounts: [{name: admin, passwordConfig: {length: 20, seed: " + seed + "}}]"
	}
	proxy := ", componentSpecs: [" + e.component("proxy", seeded(plantedSecret)) + "]"
	e.putSharding("systemAccounts: [{name: app_user, shared: true}, {name: backup}]")
	e.putCluster(e.shards(2, seeded(plantedSecret)) + proxy)
	e.awaitShards(2)
	// A shard that comes later has to talk to those that are there, whatever the seed has become.
	e.putCluster(e.shards(3, seeded(plantedSecret+"x")) + proxy)

	admin, shared, backups := e.secret("shop-proxy-account-admin"), e.secret("shop-kv-app-user"), map[string]bool{}
	equal(e.T, "the seeded password's length", len(admin["password"]), 20)
	equal(e.T, "the shared password's length", len(shared["password"]), 16)
	equal(e.T, "the shared account's name", shared["username"], "app_user")
	for _, shard := range e.awaitShards(3) {
		equal(e.T, "the seeded account of "+shard, e.secret(shard+"-account-admin"), admin)
		equal(e.T, "the shared account of "+shard, e.secret(shard+"-account-app-user"), shared)
		backups[e.secret(shard + "-account-backup")["password"]] = true
	}
	equal(e.T, "different passwords of an account that is not shared", len(backups), 3)

	e.putCluster(e.shards(1, seeded(plantedSecret)) + proxy)
	e.deleteLeavesNothing("")
}

func ownPassword(e tenant) {
	const admin, app = "{name: admin, secretRef: {name: mine}}", "{name: app_user, secretRef: {name: mine, password: app}"
	first, second := plantedSecret+"-1", plantedSecret+"-2"
	e.put("systemAccounts: [" + admin + ", " + app + "}]")
	e.awaitWhy("the Secret named mine does not exist")
	e.putSecret("mine", map[string]string{"password": first})
	e.awaitWhy(`"app" is missing or empty in the Secret named mine`)
	equal(e.T, "pods", len(e.Pods(kvShop)), 0)
	e.putSecret("mine", map[string]string{"password": first, "app": first})
	e.AwaitRunning(kvShop)
	equal(e.T, "the account", e.secret("shop-kv-account-admin"), map[string]string{"username": "admin", "password": first})

	// While the database does not take the new password, the pods must get the old one.
	refuse := func(pod string) func() {
		return e.Fault(node.Fault{Kind: node.ActionFails, Name: pod, Action: "accountProvision"})
	}
	cureFirst, cureSecond := refuse(kvShop.Pod(0)), refuse(kvShop.Pod(1))
	e.putSecret("mine", map[string]string{"password": second, "app": plantedSecret + "-weak"})
	e.reconcile("1")
	e.awaitWhy("accountProvision", "refused by the database")
	equal(e.T, "the password before the update", e.secret("shop-kv-account-app-user")["password"], first)
	e.putSecret("mine", map[string]string{"password": second, "app": second})
	e.reconcile("2")
	e.Eventually("the correction to be staged", func() error {
		return unless(e.secret("shop-kv-account-app-user")["newPassword"] == second, "it is not")
	})
	e.rolls(func() {
		cureFirst()
		cureSecond()
	})
	equal(e.T, "the account", e.secret("shop-kv-account-app-user"), map[string]string{"username": "app_user", "password": second})

	e.awaitWhy("the account admin goes on as it is", "no statement to update")
	equal(e.T, "a password that no statement updates", e.secret("shop-kv-account-admin")["password"], first)
	e.Kubectl("patch", "secret", "shop-kv-account-admin", "-p", "stringData: {password: "+second+"}")
	e.awaitNoWait()

	e.put("systemAccounts: [" + admin + ", " + app + ", disabled: true}, {name: backup, disabled: true}]")
	e.Eventually("the disabled account's Secret to go", func() error {
		return unless(e.secret("shop-kv-account-app-user") == nil, "it is there")
	})
	e.awaitWhy("the account backup is disabled", "kubectl delete secret")
	for _, pod := range e.Pods(kvShop) {
		needs := func(v corev1.EnvVar) bool { return v.Name == "APP_PASSWORD" && v.ValueFrom != nil }
		equal(e.T, "whether "+pod.Name+" needs that Secret", slices.ContainsFunc(pod.Spec.Containers[0].Env, needs), false)
	}

	e.rolls(func() { e.put("") })
	third := e.secret("shop-kv-account-app-user")["password"]
	equal(e.T, "statements", e.statements("app_user"), []string{"CREATE " + first, "ALTER " + second, "DROP ", "CREATE " + third})
}

func otherNamespace(e tenant) {
	vault := tenant{e.Sub(e.T)}
	vault.putSecret("present", map[string]string{"password": plantedSecret})
	// The two must look alike.
	for _, name := range []string{"absent", "present"} {
		e.put("systemAccounts: [{name: admin, secretRef: {namespace: " + vault.Namespace + ", name: " + name + "}}]")
		e.awaitWhy("has no Secret named "+name+" that it shares with", "opslog.io/for-namespaces="+e.Namespace)
	}
	equal(e.T, "the account", e.secret("shop-kv-account-admin"), nil)
	vault.Kubectl("annotate", "secret", "present", "opslog.io/for-namespaces="+strings.Join([]string{"other", e.Namespace}, ","))
	e.AwaitRunning(kvShop)
	equal(e.T, "the password", e.secret("shop-kv-account-admin")["password"], plantedSecret)
}
