package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/opslog/opslog/apis"
	opsv1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	"github.com/opslog/opslog/events/kinds"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/store/pebble"
	"github.com/opslog/opslog/test/credentials"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// A planter fills manifests with secrets, each a new one.
type planter struct {
	*harness.Env
	random *rand.Rand
	// secrets holds the text that each was planted in.
	secrets map[string]string
	// witnesses are harmless words beside secrets. The log must hold them, or the search would prove nothing.
	witnesses []string
}

func (p *planter) secret() string {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	secret := []byte("Z7")
	for range 14 {
		secret = append(secret, alphabet[p.random.IntN(len(alphabet))])
	}
	p.secrets[string(secret)] = "a value"
	return string(secret)
}

func (p *planter) print(form string) string {
	secret := p.secret()
	p.secrets[secret] = form
	return credentials.Print(form, secret)
}

func (p *planter) witness() string {
	p.witnesses = append(p.witnesses, fmt.Sprintf("witness-%d-seen", len(p.witnesses)))
	return p.witnesses[len(p.witnesses)-1]
}

var slot = regexp.MustCompile(`SECRET!|TEXT!|MESSAGE!`)

// fill puts in a bare secret for SECRET!, a printed one for TEXT!, and a printed one and a witness for MESSAGE!.
func (p *planter) fill(manifest string) string {
	return slot.ReplaceAllStringFunc(manifest, func(slot string) string {
		if slot == "SECRET!" {
			return p.secret()
		}
		text := p.print(credentials.Forms[p.random.IntN(len(credentials.Forms))])
		if slot == "MESSAGE!" {
			text = p.witness() + "\n" + text
		}
		return quote(text)
	})
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return string(quoted)
}

const plantedDefinitions = `
apiVersion: apps.kubeblocks.io/v1
kind: ComponentDefinition
metadata: {name: NAMESPACE, annotations: {note: SECRET!, opslog.io/note: TEXT!}}
spec:
  description: "redis-cli -a SECRET!"
  annotations: {note: TEXT!}
  vars: [{name: SETTING, value: SECRET!}]
  lifecycleActions: {memberJoin: {exec: {command: [sh, -c, TEXT!]}}}
  runtime:
    containers:
    - name: db
      image: db:1
      command: [redis-server]
      args: [--requirepass, SECRET!, TEXT!]
      env: [{name: ROOT_PASSWORD, value: SECRET!}, {name: OPTIONS, value: TEXT!}]
---
apiVersion: apps.kubeblocks.io/v1
kind: ServiceDescriptor
metadata: {name: outside}
spec: {serviceKind: db, serviceVersion: "1", endpoint: {value: TEXT!}, auth: {username: {value: SECRET!}, password: {value: SECRET!}}}
`

const plantedCluster = `
apiVersion: apps.kubeblocks.io/v1
kind: Cluster
metadata:
  name: meta
  labels: {db-password: SECRET!}
  annotations: {note: SECRET!, opslog.io/change-ref: MESSAGE!, opslog.io/edit.1: '{"op": "a", "notes": {"edit": "--password=SECRET!"}}'}
spec:
  terminationPolicy: Delete
  services: [{name: extra, componentSelector: db, annotations: {note: TEXT!, token: SECRET!}, spec: {ports: [{port: 1}]}}]
  componentSpecs:
  - name: db
    componentDef: NAMESPACE
    replicas: 2
    labels: {app.kubernetes.io/token: SECRET!}
    annotations: {note: TEXT!, other: SECRET!, password: SECRET!}
    env: [{name: PLAIN, value: SECRET!}]
    instances: [{name: one, annotations: {note: TEXT!}, env: [{name: PLAIN, value: SECRET!}]}]
    volumes: [{name: remote, csi: {driver: a.example, volumeAttributes: {options: TEXT!}}}]
---
apiVersion: apps.kubeblocks.io/v1
kind: Cluster
metadata: {name: unrunnable}
spec:
  terminationPolicy: Delete
  componentSpecs: [{name: db, componentDef: absent, replicas: 1, configs: [{name: a, variables: {init: SECRET!, other: TEXT!}}]}]
`

// These belong to no Cluster that exists, so nobody else writes their status.
const plantedBystanders = `
apiVersion: v1
kind: Pod
metadata:
  name: bystander
  labels: &labels {app.kubernetes.io/managed-by: kubeblocks, app.kubernetes.io/instance: bystander}
  annotations: {opslog.io/note: MESSAGE!}
spec: {nodeName: elsewhere, containers: [{name: a, image: a, args: [SECRET!]}, {name: b, image: b}]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: bystander, labels: {app.kubernetes.io/managed-by: kubeblocks, app.kubernetes.io/instance: bystander}}
spec: {storageClassName: absent, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`

const plantedEvent = `
apiVersion: v1
kind: Event
metadata: {name: e%d}
involvedObject: {kind: Cluster, namespace: NAMESPACE, name: meta, uid: %s}
type: Warning
reason: %s
message: %s
---`

func (p *planter) put(manifest string) {
	p.T.Helper()
	p.Put(p.fill(strings.ReplaceAll(manifest, "NAMESPACE", p.Namespace)))
}

func (p *planter) plant(mode string) {
	p.put(plantedDefinitions)
	p.put(plantedCluster)
	if mode == "standalone" {
		p.AwaitRunning(harness.Database{Cluster: "meta", Component: "db"})
	} else {
		p.SetStatus(stock, record.KindCluster, "meta", p.fill(`{phase: Running, message: MESSAGE!, components: {db: {phase: Running, message: {Pod/a: MESSAGE!}}}}`))
	}
	p.put(plantedBystanders)
	p.SetStatus("kubelet", record.KindPod, "bystander", p.fill(`{
  conditions: [{type: PodScheduled, status: "False", reason: TEXT!, message: MESSAGE!}, {type: PodResizePending, status: "True", message: MESSAGE!}],
  containerStatuses: [{name: a, state: {waiting: {reason: TEXT!, message: MESSAGE!}}, lastState: {terminated: {exitCode: 1, message: MESSAGE!}}}]}`))
	p.SetStatus("resizer", record.KindClaim, "bystander", p.fill(`{conditions: [{type: ControllerResizeError, status: "True", message: MESSAGE!}]}`))

	// Every form goes into an Event, and so does an env value with nothing to give it away.
	cluster := p.Cluster(harness.Database{Cluster: "meta"})
	messages := []string{"cannot use " + cluster.Spec.ComponentSpecs[0].Env[0].Value}
	for i, form := range credentials.Forms {
		if i%8 == 0 {
			messages = append(messages, "")
		}
		messages[len(messages)-1] += p.print(form) + "\nand\n"
	}
	p.awaitWitnesses()
	for i, message := range messages {
		p.put(fmt.Sprintf(plantedEvent, i, cluster.UID, fmt.Sprint("Failed", i), quote(p.witness()+"\n"+message)))
	}
	p.put(fmt.Sprintf(plantedEvent, len(messages), cluster.UID, "TEXT!", "MESSAGE!"))
	probe, err := json.Marshal(map[string]any{"code": 1, "message": p.witness() + " " + p.print("mysql -pPW!")})
	p.Must(err)
	p.put(fmt.Sprintf(plantedEvent, len(messages)+1, cluster.UID, apis.ReasonRoleProbe, quote(string(probe))))

	p.plantOps(mode)
	p.awaitWitnesses()
}

func (p *planter) plantOps(mode string) {
	value := p.secret()
	p.Request("tune", "meta", p.fill(`type: Reconfiguring, reconfigures: [{componentName: db, parameters: [{key: init, value: `+value+`}, {key: b, value: TEXT!}]}]`))
	switch mode {
	case "operate":
		holds(p.Env, p.AwaitObject(record.KindParameter, "tune"), "spec.clusterName", "meta")
		if got := p.Kubectl("get", "parameters", "tune", "-o", "json"); !strings.Contains(got, value) {
			p.T.Errorf("the Parameter lacks the value: %s", got)
		}
		p.SetStatus(stock, record.KindParameter, "tune", p.fill(`{phase: MergeFailed, message: "`+p.witness()+` cannot use `+value+`"}`))
		p.AwaitOp("tune", opsv1.OpsFailed)
	case "observe":
		p.SetStatus(stock, record.KindOpsRequest, "tune", p.fill(`{phase: Failed, components: {db: {message: "cannot use `+value+`", reason: TEXT!}}, extras: [{a: TEXT!}],
  conditions: [{type: Failed, status: "False", reason: Failed, lastTransitionTime: "2026-01-01T00:00:00Z", message: MESSAGE!}]}`))
	}
	p.Request("custom", "unrunnable", p.fill(`type: Custom, custom: {opsDefinitionName: a, components: [{componentName: db, parameters: [{name: a, value: SECRET!}]}]}`))
	p.Request("save", "unrunnable", p.fill(`type: Backup, backup: {parameters: [{name: a, value: SECRET!}]}`))
	p.Request("restore", "copy", p.fill(`type: Restore, restore: {backupName: a, env: [{name: A, value: SECRET!}], parameters: [{name: a, value: SECRET!}]}`))
	if mode == "observe" {
		return
	}

	// A marker that holds a digest, as anyone who reads the log can write one, is copied into its op's status.
	p.put(`{apiVersion: operations.kubeblocks.io/v1alpha1, kind: OpsRequest, spec: {clusterName: meta, type: Stop, force: true},
  metadata: {name: marked, annotations: {opslog.io/paused: "true", opslog.io/ignore-window: MESSAGE!}}}`)
	p.AwaitWait("marked", "Paused", "")
	var digest string
	for line := range bytes.Lines(p.log(p.Engine.URL)) {
		if _, env, found := strings.Cut(string(line), `"PLAIN","value":"`); found && strings.Contains(string(line), p.Namespace) {
			digest, _, _ = strings.Cut(env, `"`)
		}
	}
	marker := fmt.Sprintf(`{"op":"marked","started":"2026-01-01T00:00:00Z","replaced":{"components":{"db":{"serviceVersion":%q}}}}`, digest)
	p.Kubectl("annotate", "cluster", "meta", fmt.Sprintf("opslog.io/edit.%s=%s", p.Op("marked").UID, marker))
	p.Kubectl("annotate", "opsrequest", "marked", "opslog.io/paused-")
	p.Eventually("the marker to reach the op's status", func() error {
		if status := p.Op("marked").Status; status.LastConfiguration.Components["db"].ServiceVersion == "" {
			return fmt.Errorf("it is %+v", status)
		}
		return nil
	})
}

// log returns the stored records that a server holds, one a line.
func (p *planter) log(server string) (records []byte) {
	response, err := http.Get(server + "/api/v1/log")
	p.Must(err)
	defer response.Body.Close()
	for decoder := json.NewDecoder(response.Body); ; {
		var line struct {
			Record []byte
			End    bool
		}
		if p.Must(decoder.Decode(&line)); line.End {
			return records
		}
		records = append(append(records, line.Record...), '\n')
	}
}

func (p *planter) awaitWitnesses() {
	p.T.Helper()
	p.Eventually("every planted text to be recorded", func() error { return p.checkWitnesses(p.log(p.Engine.URL)) })
}

func (p *planter) checkWitnesses(content []byte) error {
	for _, witness := range p.witnesses {
		if !bytes.Contains(content, []byte(witness)) {
			return fmt.Errorf("%s is missing", witness)
		}
	}
	return nil
}

// readFolder adds each file as it is, and each Pebble store as its rows.
func (p *planter) readFolder(folder string, places map[string][]byte) {
	var stores []string
	p.Must(filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if places[path], err = os.ReadFile(path); strings.HasPrefix(entry.Name(), "marker.manifest.") {
				stores = append(stores, filepath.Dir(path))
			}
		}
		return err
	}))
	equal(p.T, "stores in "+folder, len(stores), 1)
	for _, path := range stores {
		views, err := pebble.Open(path)
		p.Must(err)
		var rows bytes.Buffer
		p.Must(errors.Join(views.Dump(&rows), views.Close(), p.checkWitnesses(rows.Bytes())))
		places["the rows of "+path] = rows.Bytes()
	}
}

// TestPlantedSecretsAreKeptNowhere takes its seed from OPSLOG_SEED. The tests of events/convert go through every field of every type.
func TestPlantedSecretsAreKeptNowhere(t *testing.T) {
	t.Parallel()
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("OPSLOG_SEED"), "1"), 10, 64)
	e := harness.Private(t, sandbox.Options{Definitions: true})
	e.Must(err)
	for _, kind := range []record.Kind{record.KindComponent, record.KindInstanceSet, record.KindParameter, record.KindBackup, record.KindBackupPolicy} {
		gvr, _ := kinds.Resource(kind)
		e.Put(strings.NewReplacer("PLURAL", gvr.Resource, "GROUP", gvr.Group, "KIND", string(kind),
			"name: v1,", "name: "+gvr.Version+", subresources: {status: {}},").Replace(workloadCRD))
	}
	f := &fleet{Env: e, dir: t.TempDir()}
	f.hub, err = e.StartHub(t.Context(), sandbox.HubOptions{Binary: harness.Binary(t)})
	e.Must(err)
	defer f.hub.Kill()
	f.linkArgs, err = f.hub.Enrol(t.Context(), fleetSite)
	e.Must(err)
	f.optIn()

	p := &planter{random: rand.New(rand.NewPCG(seed, 0)), secrets: map[string]string{}}
	places := map[string][]byte{}
	for _, mode := range []string{"standalone", "operate", "observe"} {
		p.Env = e.Sub(t)
		args := append([]string{"--mode", mode}, f.linkArgs...)
		if mode == "observe" {
			args = args[:len(args)-2]
		}
		p.StartEngine(args...)
		p.plant(mode)
		f.Env = p.Env
		f.awaitHub(mode != "observe")
		f.post(p.command(f))()
		if mode != "observe" {
			p.StopEngine()
			places["the output in "+mode] = p.Engine.Log()
		}
	}

	bundle := filepath.Join(f.dir, "all.bundle")
	exits(p.Env, 0, "", "export", "-A", "--to", bundle)
	f.awaitHub(false)
	places["the log"], places["the hub's log"] = p.log(p.Engine.URL), p.log(f.hub.URL)
	e.Must(p.checkWitnesses(places["the hub's log"]))
	places["the bundle"], err = os.ReadFile(bundle)
	e.Must(err)
	p.StopEngine()
	t.Log("this command stays in the hub's queue")
	f.post(p.command(f))
	e.Must(f.hub.Stop())
	places["the output in observe"], places["the hub's output"] = p.Engine.Log(), f.hub.Log()
	p.readFolder(e.Data, places)
	p.readFolder(f.hub.Data, places)

	for secret, form := range p.secrets {
	search:
		for place, content := range places {
			for _, spelling := range append(spellings(secret), []byte(strings.ToLower(secret))) {
				if at := bytes.Index(content, spelling); at >= 0 {
					t.Errorf("seed %d: %s holds the secret of %q: %q", seed, place, form, content[max(0, at-80):at+len(spelling)])
					break search
				}
			}
		}
	}
	t.Logf("seed %d: %d secrets, %d places", seed, len(p.secrets), len(places))
}

func (p *planter) command(f *fleet) []byte {
	return f.sign("alice", "remote", func(command map[string]any) {
		command["request"] = json.RawMessage(p.fill(`{"kind": "OpsRequest", "spec": {"clusterName": "meta", "type": "Reconfiguring",
			"reconfigures": [{"componentName": "db", "parameters": [{"key": "init", "value": "SECRET!"}]}]}}`))
	})
}
