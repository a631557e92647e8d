package deploy_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/deploy"
	"github.com/opslog/opslog/events/record"
)

// A broker is a folder in which the shipped script runs, with stand-ins for Kafka's tools. Each prints a file, or fails without it.
type broker struct {
	t   *testing.T
	dir string
}

func newBroker(t *testing.T) broker {
	manifest, err := fs.ReadFile(deploy.Definitions, "kafka.yaml")
	if err != nil {
		t.Fatal(err)
	}
	definition := unstructured.Unstructured{Object: decodeAll(t, strings.NewReader(string(manifest)))[0]}
	script := record.InlineFiles(definition.GetAnnotations(), "scripts")["broker.sh"]
	b := broker{t, t.TempDir()}
	b.write("broker.sh", strings.NewReplacer("/opt/kafka/bin", b.dir, "/var/lib/kafka/data/log", b.dir,
		"/tls/", b.dir+"/", "/tmp/", b.dir+"/", "/scripts/", b.dir+"/").Replace(script))
	b.write("tls.key", "key\n")
	b.write("tls.crt", "certificate\n")
	b.write("replicas.sh", "replicas=3\n")
	b.write("kafka-server-start.sh", "#!/bin/sh\ncat \"$1\"\n")
	b.write("kafka-topics.sh", "#!/bin/sh\ncat topics\n")
	b.write("kafka-broker-api-versions.sh", "#!/bin/sh\ncat brokers\n")
	b.write("zookeeper-shell.sh", `#!/bin/sh
echo "Connecting to $1"
[ ! -e unreachable ] || { echo "KeeperErrorCode = ConnectionLoss for $3"; exit 1; }
cat "znode-${3##*/}" 2>/dev/null || { echo "Node does not exist: $3" >&2; exit 1; }
`)
	return b
}

func (b broker) write(name, text string) {
	if err := os.WriteFile(filepath.Join(b.dir, name), []byte(text), 0o700); err != nil { //nolint:gosec // Some are programs.
		b.t.Fatal(err)
	}
}

func (b broker) run(task, pod string, env ...string) (string, error) {
	cmd := exec.CommandContext(b.t.Context(), "sh", "broker.sh", task)
	cmd.Dir = b.dir
	cmd.Env = append([]string{"PATH=/usr/bin:/bin", "POD_NAME=" + pod, "WORKLOAD=q", "MEMBERS=q-0.q-headless.ns", "FOUNDER=",
		"CLUSTER_NAME=queue", "ZOOKEEPER_ENDPOINT=zookeeper:2181"}, env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// settings returns what Kafka would be started with.
func (b broker) settings(pod string, env ...string) map[string]string {
	b.t.Helper()
	out, err := b.run("start", pod, env...)
	if err != nil {
		b.t.Fatal(err, out)
	}
	settings := map[string]string{}
	for line := range strings.Lines(out) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		settings[key] = value
	}
	return settings
}

const founder = "FOUNDER=true"

func TestKafkaBrokerIDs(t *testing.T) {
	b, pods := newBroker(t), map[string]string{}
	for _, pod := range []string{"q-0", "q-1", "q-a-0", "q-a-1", "q-b-0"} {
		id := b.settings(pod, founder)["broker.id"]
		if pods[id] != "" {
			t.Errorf("%s and %s have the id %s", pods[id], pod, id)
		}
		pods[id] = pod
	}
	if pods["0"] != "q-0" || pods["1"] != "q-1" {
		t.Errorf("the ids are %v", pods)
	}

	b.write("znode-id", `{"version":"1","id":"abc"}`)
	b.write("znode-1", `{"endpoints":["SSL://q-a-1.q-headless.ns:9092"]}`)
	if id := b.settings("q-1")["broker.id"]; pods[id] != "" {
		t.Errorf("a newcomer takes the id %s, which is in use", id)
	}
	b.write("znode-1", `{"endpoints":["SSL://q-1.q-headless.ns:9092"]}`)
	if id := b.settings("q-1")["broker.id"]; id != "1" {
		t.Errorf("a broker that has lost its volume has the id %s", id)
	}
	b.write("meta.properties", "version=0\nbroker.id=1\ncluster.id=abc\n")
	if id := b.settings("q-a-1")["broker.id"]; id != "1" {
		t.Errorf("a broker with data changes its id to %s", id)
	}
}

func TestKafkaIsFoundedByFoundersOnly(t *testing.T) {
	b := newBroker(t)
	if out, err := b.run("start", "q-3"); err == nil || !strings.Contains(out, "may not found") {
		t.Errorf("with no cluster in ZooKeeper: %v: %s", err, out)
	}
	b.write("znode-id", `{"version":"1","id":"abc"}`)
	b.settings("q-3")
	b.write("unreachable", "")
	if out, err := b.run("start", "q-3"); err == nil || !strings.Contains(out, "cannot read ZooKeeper") {
		t.Errorf("with no ZooKeeper: %v: %s", err, out)
	}
}

func TestKafkaReplicatesAndIsClosed(t *testing.T) {
	b := newBroker(t)
	for replicas, copies := range map[string]string{"1": "1", "2": "2", "3": "3", "7": "3"} {
		b.write("replicas.sh", "replicas="+replicas)
		settings := b.settings("q-0", founder)
		for key, want := range map[string]string{
			"default.replication.factor": copies, "offsets.topic.replication.factor": copies,
			"transaction.state.log.replication.factor": copies,
			"listeners": "SSL://:9092", "ssl.client.auth": "required",
		} {
			if settings[key] != want {
				t.Errorf("with %s brokers, %s is %q", replicas, key, settings[key])
			}
		}
	}
}

func TestKafkaWritesNothingInItsImage(t *testing.T) {
	b := newBroker(t)
	b.write("kafka-server-start.sh", "#!/bin/sh\nenv\n")
	env := b.settings("q-0", founder)
	// With no EXTRA_ARGS, Kafka's script asks for a log of garbage collections.
	for name, want := range map[string]string{
		"LOG_DIR": b.dir + "/logs", "EXTRA_ARGS": "-name kafkaServer",
		"KAFKA_LOG4J_OPTS": "-Dlog4j.configuration=file:" + b.dir + "/log4j.properties",
	} {
		if env[name] != want {
			t.Errorf("%s is %q, want %q", name, env[name], want)
		}
	}
}

func TestKafkaLeave(t *testing.T) {
	running := func(pod, id string) string {
		return pod + ".q-headless.ns:9092 (id: " + id + " rack: null) -> (\n\tProduce(0): 0 to 11 [usable: 11],\n)\n"
	}
	topic := func(replicas string) string {
		return "Topic: t2\tTopicId: x\tPartitionCount: 3\tReplicationFactor: 2\tConfigs: min.insync.replicas=2\n" +
			"\tTopic: t2\tPartition: 2\tLeader: 0\tReplicas: " + replicas + "\tIsr: 0\tElr: N/A\tLastKnownElr: N/A\n"
	}
	hashed := newBroker(t).settings("q-a-2", founder)["broker.id"]
	both := running("q-0", "0") + running("q-2", "2")
	for name, c := range map[string]struct{ leaver, brokers, topics, refusal string }{
		"holds nothing":                 {"q-2", both, topic("0,12,20"), ""},
		"no topics":                     {"q-2", both, "\n", ""},
		"first replica":                 {"q-2", both, topic("2,0"), "broker 2 (q-2) holds 1 partitions, such as t2-2"},
		"replica out of sync":           {"q-2", both, topic("0,2"), "such as t2-2"},
		"down":                          {"q-2", running("q-0", "0"), topic("0,2"), "such as t2-2"},
		"down and drained":              {"q-2", running("q-0", "0"), topic("0"), ""},
		"of a template":                 {"q-a-2", both + running("q-a-2", hashed), topic("0," + hashed), "such as t2-2"},
		"of a template, down":           {"q-a-2", both, topic("0," + hashed), "such as t2-2"},
		"of a template, drained":        {"q-a-2", both, topic("0,2"), ""},
		"of a template, with an old id": {"q-a-2", running("q-0", "0"), topic("2"), "such as t2-2"},
		"topics cannot be listed":       {"q-2", both, "", "topics"},
		"brokers cannot be listed":      {"q-2", "Error\n", topic("0"), "cannot list"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBroker(t)
			b.write("brokers", c.brokers)
			if c.topics != "" {
				b.write("topics", c.topics)
			}
			out, err := b.run("leave", "q-0", "KB_LEAVE_MEMBER_POD_NAME="+c.leaver)
			if (err != nil) != (c.refusal != "") || !strings.Contains(out, c.refusal) {
				t.Errorf("got %v: %s", err, out)
			}
		})
	}
}
