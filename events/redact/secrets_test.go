package redact_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"

	"sigs.k8s.io/yaml"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

// In these manifests every HIDE must go, and every KEEP must stay.
var planted = map[record.Kind]string{
	record.KindCluster: `
metadata:
  name: orders
  labels: {secret-tier: KEEP, db-password: HIDE}
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: '{"env":"HIDE"}'
    kapp.k14s.io/original: HIDE
    kubeblocks.io/ops-request: KEEP
    opslog.io/secret-marker: KEEP
spec:
  unknown: {adminPassword: HIDE, pin_token: 987654321, useToken: true, tls: {key: HIDE}, credentials: {user: HIDE, list: [HIDE]}, note: KEEP}
  futureComponents: [{items: [{env: [{name: KEEP, value: HIDE}]}], env: {A: HIDE}, extraEnv: [A=HIDE]}]
  shardings: [{name: s, shards: 1, template: {replicas: 1, env: [{name: A, value: HIDE}]}}]
  componentSpecs:
  - name: token-KEEP
    replicas: 1
    annotations: {db/api-token: HIDE, redis-auth: HIDE, db-pw: HIDE, db/url: "mysql://root:HIDE@db", db/dsn2: "root:HIDE@tcp(db)", db/q: "jdbc:x?password=HIDE", team: KEEP, note: "password: HIDE", message: "x://HIDE@y"}
    resources: {limits: {example.com/token: "1"}}
    env:
    - {name: PLAIN, value: "HIDE \"quoted\" <&>\n"}
    - {name: EMPTY, value: ""}
    - {name: PASSWORD_KEEP, valueFrom: {secretKeyRef: {name: KEEP, key: KEEP}}}
    instances: [{name: a, env: [{name: B, value: HIDE}]}]
    configs: [{name: KEEP, variables: {requirepass: HIDE, passwordFile: HIDE, KEEP_init: HIDE}}]
    systemAccounts: [{name: KEEP, secretRef: {name: KEEP, password: KEEP}, passwordConfig: {length: 16, letterCase: KEEP, seed: HIDE}}]
    serviceRefs: [{name: KEEP, clusterServiceSelector: {cluster: KEEP, credential: {component: KEEP, name: KEEP}}}]
    volumes:
    - {name: a, secret: {secretName: KEEP, defaultMode: 256, items: [{key: KEEP, path: KEEP, mode: 256}]}}
    - {name: b, projected: {sources: [{serviceAccountToken: {audience: KEEP, path: KEEP, expirationSeconds: 600}}, {secret: {name: KEEP}}]}}
    schedulingPolicy:
      nodeSelector: {token: KEEP}
      tolerations: [{key: secret-nodes, value: KEEP}]
      topologySpreadConstraints: [{maxSkew: 1, topologyKey: KEEP, labelSelector: {matchExpressions: [{key: KEEP, operator: Exists}]}}]
status:
  components: {token-store: {phase: KEEP, observedGeneration: 2}}
`,
	record.KindOpsRequest: `
metadata: {name: op}
spec:
  clusterName: KEEP
  reconfigures: [{componentName: c, parameters: [{key: masterauth, value: HIDE}, {key: key_buffer_KEEP}, {key: KEEP_connect, value: HIDE}]}]
  restore: {backupName: KEEP, env: [{name: A, value: HIDE}], parameters: [{name: s3SecretAccessKey, value: HIDE}]}
  horizontalScaling: [{componentName: c, scaleOut: {fromBackup: {name: b, restoreEnv: [{name: A, value: HIDE}]}}}]
  custom: {components: [{componentName: c, parameters: [{name: DB_PWD, value: HIDE}, {name: KEEP, value: HIDE}]}]}
status:
  lastConfiguration: {components: {c: {instances: [{name: a, env: [{name: A, value: HIDE}]}]}}}
  components: {secrets: {preCheck: {pass: true}, progressDetails: [{objectKey: KEEP, startTime: "2026-01-01T00:00:00Z"}]}}
`,
	record.KindServiceDescriptor: `
metadata: {name: zk}
spec:
  endpoint: {value: "zk://user:HIDE@zk:2181"}
  host: {value: KEEP}
  auth: {username: {value: HIDE}, password: {value: HIDE, valueFrom: {secretKeyRef: {name: KEEP, key: KEEP}}}}
`,
	record.KindComponentDefinition: `
metadata: {name: mysql}
spec:
  vars:
  - {name: ROOT_PASSWORD, value: HIDE}
  - {name: OTHER_PASSWORD, value: $(KEEP)}
  - {name: KEEP, value: HIDE}
  - {name: URL, value: "http://$(KEEP)"}
  - {name: P, valueFrom: {credentialVarRef: {name: KEEP, password: KEEP}}}
  systemAccounts: [{name: root, passwordGenerationPolicy: {length: 16, numDigits: 4, letterCase: KEEP}}]
  lifecycleActions: {switchover: {matchingKey: KEEP, exec: {command: [sh, "mongosh mongodb://$USER:$PASSWORD@KEEP --password=${PASSWORD}"]}}}
  runtime:
    imagePullSecrets: [{name: KEEP}]
    containers:
    - name: mysql
      image: KEEP:8.0@sha256:abc
      command: [sh, -c, "redis-server --requirepass HIDE", redis-cli]
      args: [-a, HIDE, KEEP, --password=HIDE, --masterauth, HIDE, --pass, $(KEEP)]
      env: [{name: MODE, value: KEEP}, {name: API_KEY, value: HIDE}]
      readinessProbe: {httpGet: {port: 80, httpHeaders: [{name: Authorization, value: HIDE}]}}
`,
}

func TestPlantedSecrets(t *testing.T) {
	for kind, manifest := range planted {
		t.Run(string(kind), func(t *testing.T) {
			cv := convert.New([]byte("key"))
			o := fromYAML(cv, kind, manifest)
			stored := must(json.Marshal(o))
			if o.Unreadable != nil || o.Typed == nil {
				t.Fatalf("it no longer decodes: %v", o.Unreadable)
			}
			if leak := regexp.MustCompile(`.{0,60}(HIDE|987654321)`).Find(stored); leak != nil {
				t.Errorf("leaked: %s", leak)
			}
			if got, want := bytes.Count(o.Manifest, []byte("KEEP")), strings.Count(manifest, "KEEP"); got != want {
				t.Errorf("%d of %d references are left: %s", got, want, o.Manifest)
			}
			if filled := must(cv.Fill(record.Step{Target: o.Ref}, o.Manifest)); !sameJSON(filled, must(yaml.YAMLToJSON([]byte("kind: "+kind.Name()+manifest)))) {
				t.Errorf("filled, it is not the original: %s", filled)
			}
		})
	}
}

func TestTheAuditKeepsSettingsThatCannotBeSecret(t *testing.T) {
	for setting, shown := range map[[2]string]bool{
		{"max_connections", "500"}: true, {"innodb_buffer_pool_size", "134217728"}: true, {"maxmemory", "2gb"}: true, {"fsync", "'off'"}: true,
		{"statement_timeout", "30s"}: true, {"binlog_format", "ROW"}: true, {"key_buffer_size", "268435456"}: true, {"password_history", "5"}: true,
		{"requirepass", "123456"}: false, {"masterauth", "on"}: false, {"password_two", "123456"}: false, {"init_connect", "swordfish"}: false,
	} {
		o := fromYAML(convert.New(nil), record.KindOpsRequest,
			fmt.Sprintf(`{metadata: {name: op}, spec: {reconfigures: [{parameters: [{key: %q, value: %q}]}]}}`, setting[0], setting[1]))
		if bytes.Contains(o.Manifest, []byte(record.DigestPrefix)) == shown {
			t.Errorf("%v became %s", setting, o.Manifest)
		}
	}
}

// Whoever may annotate a Cluster can write a marker, and with it have any digest copied to these places.
func TestAValueIsFilledOnlyWhereItIsHiddenAgain(t *testing.T) {
	cv := convert.New(nil)
	cluster(cv, "a", 1, "hunter2")
	last := `{"status":{"lastConfiguration":{"components":{"c":%s}}}}`
	for body, filled := range map[string]bool{
		fmt.Sprintf(last, `{"serviceVersion":"DIGEST"}`):                                                  false,
		fmt.Sprintf(last, `{"offlineInstances":["a DIGEST"]}`):                                            false,
		fmt.Sprintf(last, `{"services":[{"annotations":{"note":"DIGEST"}}]}`):                             false,
		fmt.Sprintf(last, `{"services":[{"annotations":{"token":"DIGEST"}}]}`):                            true,
		fmt.Sprintf(last, `{"instances":[{"env":[{"name":"A","value":"DIGEST"}]}]}`):                      true,
		`{"status":{"conditions":[{"message":"DIGEST"}]}}`:                                                false,
		`[{"op":"add","path":"/spec/componentSpecs/0/serviceVersion","value":"DIGEST"}]`:                  false,
		`[{"op":"add","path":"/spec/componentSpecs/0/offlineInstances/-","value":"DIGEST"}]`:              false,
		`[{"op":"add","path":"/spec/componentSpecs/0/instances/-","value":{"name":"DIGEST"}}]`:            false,
		`[{"op":"add","path":"/spec/componentSpecs/0/instances/-","value":{"env":[{"value":"DIGEST"}]}}]`: true,
		`[{"op":"add","path":"/spec/services/0/annotations/a~1token","value":"DIGEST"}]`:                  true,
	} {
		step := record.Step{Target: record.Ref{Kind: record.KindOpsRequest}}
		text := []byte(strings.Replace(body, "DIGEST", cv.Digest("hunter2"), 1))
		if _, err := cv.Fill(step, text); bytes.Contains(cv.FillKnown(step, text), []byte("hunter2")) != filled || (err == nil) != filled {
			t.Errorf("%s became %s: %v", body, cv.FillKnown(step, text), err)
		}
	}
}

func TestAMarkerKeepsItsDigestsAndNoSecret(t *testing.T) {
	cv := convert.New(nil)
	recorded := func(marker string) string {
		manifest := fmt.Sprintf(`{metadata: {name: a, annotations: {opslog.io/edit.1: %q}}}`, marker)
		return fromYAML(cv, record.KindCluster, manifest).Annotations["opslog.io/edit.1"]
	}
	const marker = `{"op":"rotate-password","replaced":{"components":{"token":{"services":[{"annotations":{"password":"%s"}}]}}},"notes":{"edit":"password: %[1]s"}}`
	if ours := fmt.Sprintf(marker, cv.Digest("HIDE")); recorded(ours) != ours {
		t.Errorf("ours became %s", recorded(ours))
	}
	if got := recorded(fmt.Sprintf(marker, "HIDE")); strings.Contains(got, "HIDE") || !json.Valid([]byte(got)) {
		t.Errorf("a forged one became %s", got)
	}
}

func TestDigest(t *testing.T) {
	// The HMAC is test case 2 of RFC 4231.
	if got := convert.New([]byte("Jefe")).Digest("what do ya want for nothing?"); got != "opslog-digest:5bdcc146bf60754e6a042426089575c7" {
		t.Fatal(got)
	}
}

func TestOnlyLiveValuesAreRemembered(t *testing.T) {
	cv := convert.New(nil)
	holds := func(want string) {
		t.Helper()
		var got []string
		for _, value := range []string{"first", "second", "third", "reborn"} {
			if _, err := cv.Fill(record.Step{}, must(json.Marshal(cv.Digest(value)))); err == nil {
				got = append(got, value)
			} else if !errors.Is(err, redact.ErrUnknownDigest) || strings.Contains(err.Error(), value) {
				t.Fatal(err)
			}
		}
		if strings.Join(got, " ") != want {
			t.Fatalf("holds %v, want %s", got, want)
		}
	}
	ref := cluster(cv, "a", 1, "first").Ref
	cluster(cv, "a", 2, "second")
	cluster(cv, "a", 2, "second")
	holds("first second")
	cluster(cv, "a", 3, "third")
	cluster(cv, "a", 1, "first")
	holds("second third")
	cluster(cv, "b", 1, "reborn")
	cv.Deleted(ref, "a")
	cluster(cv, "a", 3, "third")
	holds("reborn")
	cv.Deleted(ref, "b")
	if n := cv.Remembered(); n != 0 {
		t.Fatalf("%d entries are left behind", n)
	}
}

func TestFill(t *testing.T) {
	cv := convert.New(nil)
	cluster(cv, "a", 1, `p"w`)
	cluster(cv, "b", 1, "echo $(A) $$")
	expand := strings.NewReplacer("SCRIPT", cv.Digest("echo $(A) $$"), "KNOWN", cv.Digest(`p"w`), "OTHER", cv.Digest("other")).Replace
	for body, want := range map[string]string{
		`{"a":"KNOWN","n":9007199254740993}`:               `{"a":"p\"w","n":9007199254740993}`,
		`["root:KNOWN","OTHER"]`:                           `["root:p\"w","OTHER"]`,
		`["[{\"env\":\"KNOWN\"}]"]`:                        `["[{\"env\":\"p\\\"w\"}]"]`,
		`{"name":"OPSLOG_ACTIONS","value":"[\"SCRIPT\"]"}`: `{"name":"OPSLOG_ACTIONS","value":"[\"echo $$(A) $$$$\"]"}`,
		`{"message":"it is KNOWN"}`:                        "",
		`{"opslog.io/op":"KNOWN"}`:                         "",
		`[{"op":"add","path":"/metadata/annotations/opslog.io~1op","value":"[\"KNOWN\"]"}]`: "",
	} {
		if want == "" {
			want = body
		}
		if got := string(cv.FillKnown(record.Step{}, []byte(expand(body)))); got != expand(want) {
			t.Errorf("%s became %s", body, got)
		}
	}
}

func TestTypedDigestIsNotFilled(t *testing.T) {
	cv := convert.New(nil)
	cluster(cv, "a", 1, "hunter2")
	other := fromYAML(cv, record.KindCluster, fmt.Sprintf(`{metadata: {name: other}, spec: {componentSpecs: [{labels: {a: "x %s"}}]}}`, cv.Digest("hunter2")))
	if filled := must(cv.Fill(record.Step{}, other.Manifest)); bytes.Contains(filled, []byte("hunter2")) {
		t.Fatalf("another Cluster got the password: %s", filled)
	}
}

func TestScrub(t *testing.T) {
	cv := convert.New(nil)
	const password = `hun"ter<2>`
	body := cluster(cv, "a", 1, password).Manifest
	for _, spelling := range []string{password, `hun\"ter<2>`, `hun\"ter\u003c2\u003e`, `hun\\\"ter\\u003c2\\u003e`} {
		if got := cv.Scrub("bad " + spelling + " in west, at x://u:p@h"); got != "bad [redacted] in west, at x://[redacted]@h" {
			t.Error(got)
		}
	}
	if got := cv.ScrubFilled(`pod-1: west, "1", `+password, body); got != `pod-1: [redacted], [redacted], [redacted]` {
		t.Error(got)
	}
	o := fromYAML(cv, record.KindCluster, `
metadata: {name: new}
spec: {componentSpecs: [{env: [{name: TOKEN, value: swordfish}]}]}
status: {message: no swordfish, components: {c: {message: {Pod/a: no swordfish}}}}`)
	if status := record.As[appsv1.Cluster](o).Status; status.Message != "no [redacted]" || status.Components["c"].Message["Pod/a"] != status.Message {
		t.Errorf("%+v", status)
	}
}

func TestConcurrentUse(t *testing.T) {
	cv := convert.New(nil)
	var wg sync.WaitGroup
	for worker := range 8 {
		wg.Go(func() {
			for generation := range 50 {
				password := fmt.Sprintf("pw-%d-%d.", worker, generation)
				filled, err := cv.Fill(record.Step{}, cluster(cv, fmt.Sprint(worker), generation+1, password).Manifest)
				if err != nil || !bytes.Contains(filled, []byte(password)) || cv.Scrub(password) != record.Redacted {
					t.Errorf("%s: %s, %v", password, filled, err)
				}
			}
		})
	}
	wg.Wait()
}
