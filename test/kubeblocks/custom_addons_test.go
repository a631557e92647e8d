package kubeblocks

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/test/harness"
)

// customClusters holds the specs of Clusters of the addons that have an OpsDefinition. One replica leaves no choice of pod.
var customClusters = map[string]string{
	"kafka": "clusterDef: kafka, topology: combined, componentSpecs: [{name: kafka-combine, replicas: 1, DATA}]",
	"redis": "clusterDef: redis, topology: replication, " +
		"componentSpecs: [{name: redis, replicas: 1, DATA}, {name: redis-sentinel, replicas: 1, DATA}]",
	"shards": "shardings: [{name: shard, shards: 3, template: {name: redis, componentDef: redis-cluster-7, replicas: 1, DATA}}]",
	"mongo": "clusterDef: mongodb, topology: sharding, " +
		"componentSpecs: [{name: mongos, replicas: 1}, {name: config-server, replicas: 1, DATA}], " +
		"shardings: [{name: shard, shards: 1, template: {name: shard, replicas: 1, DATA}}]",
	"clickhouse": "clusterDef: clickhouse, topology: standalone, " +
		"shardings: [{name: clickhouse, shards: 1, template: {name: clickhouse, replicas: 1, DATA}}]",
	"nebula": "clusterDef: nebula, " +
		"componentSpecs: [{name: graphd, replicas: 1}, {name: metad, replicas: 1, DATA}, {name: storaged, replicas: 1, DATA}]",
	"mogdb": "componentSpecs: [{name: mogdb, componentDef: mogdb, replicas: 1, DATA}]",
	"postgres": "clusterDef: postgresql, topology: replication, " +
		"componentSpecs: [{name: postgresql, replicas: 2, env: [{name: PG_MODE, value: standby}], DATA}]",
}

// stock returns a case that is named as its OpsDefinition. The parameters are pairs of name and value.
func stock(definition, cluster, component string, phase opsv1.OpsPhase, tasks int, parameters ...string) customCase {
	var list []string
	for pair := range slices.Chunk(parameters, 2) {
		list = append(list, fmt.Sprintf("{name: %s, value: %q}", pair[0], pair[1]))
	}
	const custom = "opsDefinitionName: %s, components: [{componentName: %s, parameters: [%s]}]"
	return customCase{definition, cluster, fmt.Sprintf(custom, definition, component, strings.Join(list, ", ")), nil, phase, tasks}
}

const acl = "ACL SETUSER ann on ~* +@all >swordfish"

var stockCases = []customCase{
	stock("kafka-topic", "kafka", "kafka-combine", opsv1.OpsSucceed, 1, "type", "create", "topic", "orders", "partitions", "3"),
	stock("kafka-quota", "kafka", "kafka-combine", opsv1.OpsSucceed, 1, "user", "ann", "consumerByteRate", "1024"),
	stock("kafka-user-acl", "kafka", "kafka-combine", opsv1.OpsSucceed, 1,
		"type", "add", "operations", "Read,Write", "allowHosts", "192.0.2.1,192.0.2.2", "producer", "true"),
	stock("redis-master-account-ops", "redis", "redis", opsv1.OpsSucceed, 1, "ACL_COMMAND", acl, "REPLICAS", "1"),
	stock("redis-sentinel-account-ops", "redis", "redis-sentinel", opsv1.OpsSucceed, 1, "ACL_COMMAND", acl, "REPLICAS", "1"),
	stock("redis-reset-master", "redis", "redis", opsv1.OpsSucceed, 1),
	stock("redis-shard-account-ops", "shards", "shard", opsv1.OpsSucceed, 1, "ACL_COMMAND", acl, "SHARD_MODE", "TRUE", "REPLICAS", "3"),
	stock("redis-cluster-rebalance", "shards", "shard", opsv1.OpsSucceed, 1),
	stock("mongodb-shard-toggle-balancer", "mongo", "mongos", opsv1.OpsSucceed, 1, "enableBalancer", "false"),
	stock("post-rebuild-for-clickhouse", "clickhouse", "clickhouse", opsv1.OpsSucceed, 1, "instanceName", "clickhouse-0"),
	stock("post-scale-out-shard-for-clickhouse", "clickhouse", "clickhouse", opsv1.OpsSucceed, 1),
	stock("nebula-balance-data", "nebula", "storaged", opsv1.OpsSucceed, 1),
	stock("mogdb-switchover", "mogdb", "mogdb", opsv1.OpsSucceed, 1, "candidate", "mogdb-mogdb-0"),
	stock("pg-update-standby-config", "postgres", "postgresql", opsv1.OpsSucceed, 2, "primaryEndpoint", "primary.invalid:5432"),
}

// TestSameStockOpsDefinitions runs each on a Cluster of its own addon, under KubeBlocks' ops controller and under opslog.
func TestSameStockOpsDefinitions(t *testing.T) {
	folder := os.Getenv("ADDONS")
	if folder == "" {
		t.Skip("set ADDONS to the folder of KubeBlocks' stock addons")
	}
	k := installForCustomOps(t)
	k.installCharts(folder, chartsWithOpsDefinitions(k.Env, folder)...)
	installed := strings.Fields(k.Kubectl("get", "opsdefinitions", "-o", "jsonpath={.items[*].metadata.name}"))
	var covered []string
	for _, c := range stockCases {
		covered = append(covered, c.name)
	}
	equal(t, "the OpsDefinitions that have a case", slices.Sorted(slices.Values(covered)), installed)

	const data = "volumeClaimTemplates: [{name: data, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]"
	for name, spec := range customClusters {
		k.Put(strings.Replace(clusterManifest(strings.ReplaceAll(spec, "DATA", data)), "name: shop", "name: "+name, 1))
	}
	for name := range customClusters {
		k.Eventually("Cluster "+name+" to run", func() error {
			if status := k.Cluster(harness.Database{Cluster: name}).Status; status.Phase != appsv1.ClusterRunning {
				return fmt.Errorf("its status is %+v", status)
			}
			return nil
		})
	}
	compareCustom(k, stockCases)
	keptOutOfLog(k.Env, "swordfish")
}

func chartsWithOpsDefinitions(e *harness.Env, folder string) (charts []string) {
	e.Must(fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.Contains(path, "/templates/") {
			return err
		}
		text, err := os.ReadFile(filepath.Join(folder, path))
		if chart, _, _ := strings.Cut(path, "/"); bytes.Contains(text, []byte("kind: OpsDefinition")) {
			charts = append(charts, chart)
		}
		return err
	}))
	return slices.Compact(charts)
}
