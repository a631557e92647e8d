package kubeblocks

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// TestSameRequestsAsKbcli gives both programs one command line, and compares the specs as the API server would store them.
func TestSameRequestsAsKbcli(t *testing.T) {
	binary := os.Getenv("KBCLI")
	if binary == "" {
		t.Skip("set KBCLI to kbcli")
	}
	k := install(t, sandbox.Options{})
	define(k.Env, "tunable.yaml")
	k.awaitAvailable("ComponentDefinition", "tunable")
	e, home := k.Sub(t), t.TempDir()
	create(e, strings.NewReplacer("demo", "tunable", "replicas: 3", "replicas: 2").Replace(plain))
	backUp(e)
	e.Put(`
apiVersion: dataprotection.kubeblocks.io/v1alpha1
kind: BackupRepo
metadata: {name: repo, annotations: {dataprotection.kubeblocks.io/is-default-repo: "true"}}
spec: {storageProviderRef: none, pvReclaimPolicy: Retain}`)
	e.Put(`
apiVersion: operations.kubeblocks.io/v1alpha1
kind: OpsDefinition
metadata: {name: quota}
spec:
  componentInfos: [{componentDefinitionName: tunable}]
  parametersSchema:
    openAPIV3Schema:
      properties:
        {user: {type: string}, byteRate: {type: integer}, producer: {type: boolean}, ACL_COMMAND: {type: string}, component: {type: string}}
  actions: [{name: run, workload: {type: Job, podSpec: {containers: [{name: run, image: tools}]}}}]`)

	stored := func(program, printed string) facts {
		t.Helper()
		start := strings.Index(printed, "{\n")
		if start < 0 {
			t.Fatalf("%s printed no request: %s", program, printed)
		}
		var op struct{ Spec map[string]any }
		e.Must(json.Unmarshal([]byte(e.KubectlWith(printed[start:], "create", "-f", "-", "--dry-run=server", "-o", "json")), &op))
		// kbcli has a Backup or a Restore op deleted after 30 s, and lists parameters in any order.
		delete(op.Spec, "ttlSecondsAfterSucceed")
		sortParameters(op.Spec)
		found := facts{}
		found.flatten("spec", op.Spec)
		return found
	}
	for _, line := range []string{
		"configure shop --set connections=500 --auto-approve",
		"configure shop --components db --set connections=500 --force --auto-approve",
		"backup shop --name tuesday --method dump --policy policy",
		"backup shop --name tuesday --method dump --policy policy --retention-period 7d --deletion-policy Retain --parent-backup monday",
		"restore copy --backup monday",
		"restore copy --backup monday --backup-namespace " + e.Namespace + " --restore-to-time 2027-03-06T01:00:00Z --restore-key a*,b " +
			"--restore-key-ignore-errors --volume-restore-policy Serial --restore-after-cluster-running",
		"rebuild-instance shop --instances shop-db-1 --auto-approve",
		"rebuild-instance shop --instances shop-db-0,shop-db-1 --in-place --node shop-db-1=node-2 --backup monday " +
			"--source-backup-target db --restore-env A=1,B=2 --force --auto-approve",
		"custom-ops quota shop --auto-approve",
		"custom-ops quota shop --component db --user alice --byte-rate 1024 --producer --acl-command list --component-fork x --auto-approve",
	} {
		args := slices.Concat([]string{"cluster"}, strings.Fields(line), []string{"-n", e.Namespace, "--dry-run=client", "-o", "json"})
		theirs, ours := e.Run([]string{"HOME=" + home}, binary, args...), e.TryOpslog(args...)
		equal(t, line, stored("opslog", ours.Stderr+ours.Stdout), stored("kbcli", theirs.Stderr+theirs.Stdout))
	}

	k.restartManager(false)
	k.StartEngineIn("operate")
	runDataVerbs(k.With(t), e.Namespace)
}

// runDataVerbs has the engine plan each verb's op, and run one.
func runDataVerbs(e *harness.Env, namespace string) {
	for line, step := range map[string]string{
		"configure shop --set connections=500":                       "create Parameter/",
		"backup shop --name tuesday":                                 "create Backup/tuesday",
		"restore copy --backup monday":                               "create Cluster/copy",
		"rebuild-instance shop --instances shop-db-1 --force":        "shop-db-2",
		"custom-ops quota shop --user alice":                         "create Job",
		"configure shop --set connections=600 --auto-approve --wait": "Succeed",
	} {
		args := append([]string{"cluster"}, strings.Fields(line)...)
		if !strings.Contains(line, "--auto-approve") {
			args = append(args, "--plan")
		}
		e.Eventually(line+" to tell of "+step, func() error {
			if r := e.TryOpslog(append(args, "-n", namespace)...); r.Status != 0 || !strings.Contains(r.Output(), step) {
				return fmt.Errorf("it gives %+v", r)
			}
			return nil
		})
	}
}

func sortParameters(value any) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			sortParameters(element)
		}
	case map[string]any:
		for _, field := range value {
			sortParameters(field)
		}
		parameters, _ := value["parameters"].([]any)
		slices.SortFunc(parameters, func(a, b any) int {
			x, _ := json.Marshal(a)
			y, _ := json.Marshal(b)
			return strings.Compare(string(x), string(y))
		})
	}
}
