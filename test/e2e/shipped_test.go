package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/test/harness"
)

func TestShippedDefinitionsUseNoConfigMap(t *testing.T) {
	e := harness.Parallel(t)
	for _, db := range []harness.Database{harness.MySQL, harness.MongoDB} {
		e.Create(db)
		definition := e.Spec(db).ComponentDef
		equal(t, "the ConfigMaps of "+definition, e.Kubectl("get", "cmpd", definition, "-o", "jsonpath={.spec['scripts', 'configs'][*].template}"), "")
		for _, volume := range e.Pods(db)[0].Spec.Volumes {
			if volume.ConfigMap != nil {
				t.Errorf("%s mounts the ConfigMap %s", db.Pod(0), volume.ConfigMap.Name)
			}
		}
	}

	before := e.PodUIDs(harness.MySQL)
	e.Kubectl("patch", "cluster", harness.MySQL.Cluster, "--type", "json", "-p",
		`[{"op": "add", "path": "/spec/componentSpecs/0/configs", "value": [{"name": "config", "variables": {"BUFFER_POOL": "2G"}}]}]`)
	e.Eventually("the changed file to roll the pod", func() error {
		if now := e.PodUIDs(harness.MySQL); len(now) == 0 || now[harness.MySQL.Pod(0)] == before[harness.MySQL.Pod(0)] {
			return fmt.Errorf("the pods are %v", now)
		}
		return nil
	})
	var config corev1.Secret
	e.Must(e.Get("orders-mysql-config", &config))
	if text := string(config.Data["my.cnf"]); !strings.Contains(text, "innodb_buffer_pool_size = 2G") {
		t.Errorf("my.cnf is %q", text)
	}
}

func TestNewcomerKnowsTheMemberThatItReplaces(t *testing.T) {
	e, db := harness.Parallel(t), harness.MySQL
	e.Create(db)
	e.Eventually("the first pod to be a founder no more", func() error {
		if annotations := e.Kubectl("get", "pods,pvc", "-o", "jsonpath={..metadata.annotations}"); strings.Contains(annotations, "opslog.io/founder") {
			return fmt.Errorf("it and its claim have %s", annotations)
		}
		return nil
	})
	const change = "{componentName: mysql, scaleOut: {replicaChanges: 1}, scaleIn: {onlineInstancesToOffline: [orders-mysql-0]}}"
	e.AwaitSucceed(e.Request("replace", db.Cluster, "type: HorizontalScaling, horizontalScaling: ["+change+"]"), "2/2")

	env := e.Pods(db)[0].Spec.Containers[0].Env
	members := env[slices.IndexFunc(env, func(v corev1.EnvVar) bool { return v.Name == "MEMBERS" })].Value
	domain := ".orders-mysql-headless." + e.Namespace + ".svc.cluster.local"
	equal(t, "the members that the newcomer started with", members, db.Pod(0)+domain+","+db.Pod(1)+domain)
	e.Eventually("the files to drop the member that has left", func() error {
		var scripts corev1.Secret
		e.Must(e.Get("orders-mysql-scripts", &scripts))
		if text := string(scripts.Data["members.sh"]); text != "members='"+db.Pod(1)+domain+"'\nunjoined=''\n" {
			return fmt.Errorf("they have %q", text)
		}
		return nil
	})
}
