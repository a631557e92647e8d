package kubeblocks

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// awaitEntries waits until the filters select that many, the latest first.
func awaitEntries(e *harness.Env, count int, filters ...string) []audit.Item {
	e.T.Helper()
	var page audit.PageJSON
	e.Eventually(fmt.Sprint(count, " audit entries for ", filters), func() error {
		page = audit.PageJSON{}
		e.Must(json.Unmarshal([]byte(e.Opslog(append([]string{"audit", "-o", "json"}, filters...)...)), &page))
		if len(page.Entries) != count {
			return fmt.Errorf("%+v", page.Entries)
		}
		return nil
	})
	return page.Entries
}

func TestAuditTellsKubeBlocksFromItsUsers(t *testing.T) {
	k := install(t, sandbox.Options{})
	define(k.Env, "tunable.yaml")
	k.awaitAvailable("ComponentDefinition", "tunable")
	k.StartEngine("--mode", "observe")
	t.Run("defaulting without the webhook", func(t *testing.T) { defaulting(k.Sub(t), "(unverified) KubeBlocks") })
	t.Run("consequences without the webhook", func(t *testing.T) { consequences(k.Sub(t), "PodDeleted", "after") })
	k.StartWebhook("--mode", "observe")
	t.Run("defaulting with the webhook", func(t *testing.T) { defaulting(k.Sub(t), managerUser) })
	t.Run("consequences with the webhook", func(t *testing.T) { consequences(k.Sub(t), "PodReplaced", "for") })
}

func defaulting(e *harness.Env, who string) {
	const clusters = 15
	for i := range clusters {
		manifest := strings.Replace(clusterManifest("componentSpecs: [{name: db, componentDef: demo, replicas: 0}]"), "shop", fmt.Sprint("new", i), 1)
		e.KubectlWith(manifest, "create", "-f", "-")
	}
	for _, item := range awaitEntries(e, clusters, "--type", "ClusterDefaulted") {
		equal(e.T, "who defaulted "+item.Cluster, item.Who(), who)
	}
	awaitEntries(e, 0, "--type", "ClusterEdited")
	e.Kubectl("delete", "clusters", "--all")
}

func consequences(e *harness.Env, podKind, link string) {
	create(e, strings.NewReplacer("demo", "tunable", "replicas: 3", "replicas: 1").Replace(plain))
	e.Put(`{apiVersion: parameters.kubeblocks.io/v1alpha1, kind: Parameter, metadata: {name: direct},
  spec: {clusterName: shop, componentParameters: [{componentName: db, parameters: {connections: "200"}}]}}`)
	direct := awaitEntries(e, 1, "--type", "ParameterCreated", "--phase", "Succeed")[0]
	equal(e.T, "the direct change", direct.What(), []string{"parameters[db].connections: 200"})
	equal(e.T, "why the pod went", awaitEntries(e, 1, "--type", podKind)[0].Notes(), []string{fmt.Sprint(link, " ParameterCreated #", direct.Seq)})
	awaitRest(e)

	const tune = `type: Reconfiguring, reconfigures: [{componentName: db, parameters: [{key: connections, value: "500"}]}]`
	e.AwaitOp(e.Request("tune", db.Cluster, tune), opsv1.OpsSucceed)
	op := awaitEntries(e, 1, "--type", "Reconfiguring", "--phase", "Succeed")[0]
	equal(e.T, "the op's change", op.What(), []string{"parameters[db].connections: 200 → 500"})
	equal(e.T, "why the pod went again", awaitEntries(e, 2, "--type", podKind)[0].Notes(), []string{link + " op tune"})
	awaitRest(e)
	table := e.Opslog("audit")
	if e.T.Log("\n" + table); strings.Contains(table, "preConditionDeadlineSeconds") || strings.Contains(table, "(linux") {
		e.T.Error("the table shows a default or a user agent")
	}

	e.Kubectl("delete", "cluster", db.Cluster)
	cluster, claim := awaitEntries(e, 1, "--type", "ClusterDeleted")[0], awaitEntries(e, 1, "--type", "ClaimDeleted")[0]
	if !slices.Contains(claim.Notes(), fmt.Sprint(link, " ClusterDeleted #", cluster.Seq)) {
		e.T.Errorf("the claim is not linked to the Cluster's deletion: %+v", claim)
	}
}
