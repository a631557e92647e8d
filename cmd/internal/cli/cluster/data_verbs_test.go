package cluster

import (
	"fmt"
	"strings"
	"testing"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/opslog/opslog/test/sandbox"
)

// withData adds the objects that the verbs about data read.
func withData(t *testing.T, w world) {
	t.Helper()
	const crd = `---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: PLURAL.dataprotection.kubeblocks.io},
  spec: {group: dataprotection.kubeblocks.io, scope: Namespaced, names: {kind: KIND, plural: PLURAL}, versions: [
    {name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
`
	const objects = `---
{apiVersion: dataprotection.kubeblocks.io/v1alpha1, kind: BackupPolicy, status: {phase: Available},
  metadata: {name: p, labels: {app.kubernetes.io/instance: c}, annotations: {dataprotection.kubeblocks.io/is-default-policy: "true"}},
  spec: {backupMethods: [{name: dump}, {name: snapshot, snapshotVolumes: true}]}}
---
{apiVersion: dataprotection.kubeblocks.io/v1alpha1, kind: Backup, metadata: {name: b, labels: {app.kubernetes.io/instance: c}},
  status: {phase: Completed}}
---
apiVersion: operations.kubeblocks.io/v1alpha1
kind: OpsDefinition
metadata: {name: acl}
spec:
  componentInfos: [{componentDefinitionName: kafka}]
  parametersSchema:
    openAPIV3Schema:
      required: [type]
      properties:
        type: {type: string, enum: [add, remove], description: What to do.}
        user: {type: string}
        name: {type: string}
        component: {type: string}
        ADMIN_PASSWORD: {type: string}
        producer: {type: boolean}
        byteRate: {type: integer}
        operations: {type: array, items: {type: string}}
  actions: [{name: run, workload: {type: Job, podSpec: {containers: [{name: run, image: tools}]}}}]
`
	for _, manifest := range []string{
		strings.NewReplacer("PLURAL", "backups", "KIND", "Backup").Replace(crd),
		strings.NewReplacer("PLURAL", "backuppolicies", "KIND", "BackupPolicy").Replace(crd), objects,
	} {
		sandbox.Eventually(t, "the objects to be taken", func() error {
			_, err := w.sandbox.Apply(t.Context(), w.namespace, []byte(manifest))
			return err
		})
	}
}

func testDataVerbs(t *testing.T, w world) {
	withData(t, w)
	const acl = "{opsDefinitionName: acl, components: [{componentName: %s, parameters: %s}]}"
	for i, c := range []struct{ line, field, want string }{
		{`configure c --components db --set a=1,sql_mode=ANSI,STRICT --set switch=x=on\,y=off,empty= --config-file my.cnf`, "reconfigures",
			`[{componentName: db, parameters: [{key: a, value: "1"}, {key: sql_mode, value: "ANSI,STRICT"}, {key: switch, value: "x=on,y=off"}, {key: empty, value: ""}]}]`},
		{"backup c --method dump --policy p --retention-period 7d --parent-backup b --deletion-policy Retain", "backup",
			"{backupName: op-1, backupMethod: dump, backupPolicyName: p, retentionPeriod: 7d, parentBackupName: b, deletionPolicy: Retain}"},
		{"restore d --backup b --restore-to-time 2027-03-06t02:00+01:00 --restore-key a*,b --restore-key-ignore-errors --restore-after-cluster-running", "restore",
			`{backupName: b, restorePointInTime: "2027-03-06T01:00:00Z", volumeRestorePolicy: Parallel, deferPostReadyUntilClusterRunning: true,
			env: [{name: DP_RESTORE_KEY_PATTERNS, value: "a*,b"}, {name: DP_RESTORE_KEY_IGNORE_ERRORS, value: "true"}]}`},
		{"rebuild-instance c --instances c-db-2 --node n2", "rebuildFrom",
			"[{componentName: db, inPlace: false, instances: [{name: c-db-2, targetNodeName: n2}]}]"},
		{"rebuild-instance c --instances c-shard-abc-0 --in-place --backup b --source-backup-target abc --restore-env A=x=1,B=2", "rebuildFrom",
			`[{componentName: shard, inPlace: true, instances: [{name: c-shard-abc-0}], backupName: b, sourceBackupTargetName: abc,
			restoreEnv: [{name: A, value: x=1}, {name: B, value: "2"}]}]`},
		{"custom-ops acl --producer c --type add --user alice --byteRate=-5 --operations Read --operations Write,Alter --component-fork x", "custom",
			fmt.Sprintf(acl, "kept", `[{name: producer, value: "true"}, {name: type, value: add}, {name: user, value: alice},
			{name: byteRate, value: "-5"}, {name: operations, value: "Read,Write,Alter"}, {name: component, value: x}]`)},
		{"custom-ops acl --cluster c --component db --type=add --producer false --param name=x --param-from-secret ADMIN_PASSWORD=s/k", "custom",
			fmt.Sprintf(acl, "db", `[{name: type, value: add}, {name: producer, value: "false"}, {name: name, value: x},
			{name: ADMIN_PASSWORD, value: "", valueFrom: {secretKeyRef: {name: s, key: k}}}]`)},
	} {
		name := fmt.Sprint("op-", i)
		w.must(c.line + " --auto-approve --name " + name)
		var want any
		if err := utilyaml.Unmarshal([]byte("---\n"+strings.ReplaceAll(c.want, "\t", " ")), &want); err != nil {
			t.Fatal(err)
		}
		if got := w.specs()[name][c.field]; fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s:\n got %v\nwant %v", c.line, got, want)
		}
		// The line that describe-ops gives must make the same request.
		_, rebuilt, _ := strings.Cut(w.must("describe-ops "+name).stdout, "  opslog cluster ")
		rebuilt, _, _ = strings.Cut(strings.ReplaceAll(rebuilt, "'", ""), "\n")
		w.kubectl("delete", "ops", name)
		w.must(rebuilt + " --auto-approve --name " + name)
		if got := w.specs()[name][c.field]; fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s:\n got %v\nwant %v", rebuilt, got, want)
		}
		w.kubectl("delete", "ops", name)
	}

	wantText(t, w.run("rebuild-instance c --instances c-db-big-0 --in-place").stderr, "gives up the data", "data-c-db-big-0", "scratch-c-db-big-0")
	wantText(t, w.must("custom-ops acl --help").stdout, "--byte-rate (integer)", "--param name=", "(string, required, one of [add remove]) What to do.")
	wantText(t, w.must("custom-ops acl c --type add --name x --dry-run").stderr, "takes --param name=VALUE")
	for _, line := range []string{"backup --name nightly", "configure --components db --set a=1", "custom-ops acl --type add"} {
		if out := w.must(line + " -l team=a --dry-run").stdout; !strings.Contains(out, "kind: OpsRollout") || strings.Contains(out, "backupName") {
			t.Errorf("%s -l gives\n%s", line, out)
		}
	}
}

func testBadDataVerbs(t *testing.T, w world) {
	withData(t, w)
	const secret = "hunter2"
	for line, want := range map[string]string{
		"configure c --set a=1":                                          "--components is required",
		"configure c --components db":                                    "needs --set",
		"configure c --components db --set hunter2":                      "takes KEY=VALUE",
		"configure c --components db --set password=hunter2,password=x":  `names "password" twice`,
		"configure c --components db --local-file my.cnf":                "has no field for --local-file",
		"configure c --components db --set a=1 --force-restart":          "has no field for --force-restart",
		"backup c --method tape":                                         "dump, snapshot",
		"backup c --retention-period week":                               "must be like 7d",
		"backup c --name b":                                              "exists already",
		"backup c --deletion-policy Keep":                                "not Delete or Retain",
		"backup c --at 2020-01-01T00:00Z":                                "has passed",
		"backup c --at=":                                                 "is not a date and a time",
		"restore c --backup b":                                           "exists already",
		"restore D_ --backup b":                                          "cannot name a cluster",
		"restore d":                                                      "needs --backup",
		"restore d --backup nope":                                        `"nope" not found`,
		"restore d --backup b --backup-namespace default":                `not found in namespace "default"`,
		"restore d --backup b --restore-to-time=":                        "is not a date and a time",
		"restore -l team=a --backup b":                                   "takes no -l",
		"rebuild-instance c":                                             "needs --instances",
		"rebuild-instance c --instances c-db-1":                          "not found among the instances",
		"rebuild-instance c --instances c-db-0,c-kept-0":                 "one at a time",
		"rebuild-instance c --instances c-shard-abc-0":                   "only with --in-place",
		"rebuild-instance c --instances c-db-0 --node c-db-2=n":          "for one of --instances",
		"rebuild-instance c --instances c-db-0 --backup b":               "needs --in-place",
		"rebuild-instance c --instances c-db-0 --in-place --backup=":     "--backup is empty",
		"rebuild-instance c --instances c-db-0 --in-place --backup nope": `"nope" not found`,
		"rebuild-instance c --instances c-db-0 --restore-env hunter2":    "takes KEY=VALUE",
		"custom-ops":                                                       "needs the name of an OpsDefinition",
		"custom-ops nope c":                                                `"nope" not found`,
		"custom-ops acl --type add":                                        "needs the name of one cluster",
		"custom-ops acl c":                                                 "type is required",
		"custom-ops acl c --type hunter2":                                  "should be one of",
		"custom-ops acl c --type add --byte-rate hunter2":                  "must be a whole number",
		"custom-ops acl c --type add --pasword=hunter2":                    "unknown flag --pasword; OpsDefinition acl has --admin-password",
		"custom-ops acl c --type add -phunter2":                            "unknown flag -p",
		"custom-ops acl c --type add --admin-password correct hunter2":     "1 words more",
		"custom-ops acl c --type add --param hunter2":                      "takes NAME=VALUE",
		"custom-ops acl c --type add --type remove":                        "given twice",
		"custom-ops acl c --type add --param-from-secret user=only-a-name": "takes NAME=SECRET/KEY",
		"custom-ops acl c --type add --component nope":                     `no component "nope"`,
	} {
		r := w.run(line + " --auto-approve")
		if wantError(t, r, 2, want); strings.Contains(fmt.Sprint(r), secret) || strings.Contains(fmt.Sprint(r.err), secret) {
			t.Errorf("%s echoes the value: %v", line, r.err)
		}
	}
	if specs := w.specs(); len(specs) > 0 {
		t.Errorf("bad input created %v", specs)
	}
	for i, line := range []string{
		"configure c --components db --set requirepass=hunter2", "configure c --components db --set dsn=mysql://root:hunter2@db/shop",
		"rebuild-instance c --instances c-db-0 --in-place --backup b --restore-env S3_SECRET_KEY=hunter2",
		"custom-ops acl c --type add --admin-password hunter2",
	} {
		name := fmt.Sprint("op-", i)
		if said := fmt.Sprint(w.must(line+" --auto-approve --name "+name), w.must("describe-ops "+name)); strings.Contains(said, secret) {
			t.Errorf("%s echoes the value: %s", line, said)
		}
		wantText(t, fmt.Sprint(w.specs()[name]), secret)
	}
}
