package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/opslog/opslog/apis"
	opsv1alpha1 "github.com/opslog/opslog/apis/operations/v1alpha1"
	opslogv1 "github.com/opslog/opslog/apis/opslog/v1"
	"github.com/opslog/opslog/events/link"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

// A herd is many Clusters in one namespace. All but the first have one pod.
type herd struct {
	*harness.Env
	clusters []string
	pods     int
}

func newHerd(e *harness.Env, size, podsOfFirst int) herd {
	h := herd{Env: e}
	var manifests strings.Builder
	for i := range size {
		h.clusters = append(h.clusters, fmt.Sprintf("db%02d", i))
		replicas := 1
		if i == 0 {
			replicas = podsOfFirst
		}
		h.pods += replicas
		fmt.Fprintf(&manifests, `---
{apiVersion: apps.kubeblocks.io/v1, kind: Cluster, metadata: {name: %s, labels: {fleet: main}}, spec: {terminationPolicy: Delete,
  componentSpecs: [{name: etcd, componentDef: etcd-3, serviceVersion: 3.5.21, replicas: %d,
    resources: {requests: {cpu: 10m, memory: 256Mi}, limits: {cpu: 10m, memory: 256Mi}},
    volumeClaimTemplates: [{name: data, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}]}}
`, h.clusters[i], replicas)
	}
	e.KubectlWith(manifests.String(), "create", "-f", "-")
	return h
}

func (h herd) db(i int) harness.Database {
	return harness.Database{Cluster: h.clusters[i], Component: "etcd"}
}

func (h herd) awaitAllRunning() {
	for i := range h.clusters {
		h.AwaitRunning(h.db(i))
	}
}

// ops returns those that a rollout has made, or with no name all.
func (h herd) ops(rollout string) []opsv1alpha1.OpsRequest {
	var list opsv1alpha1.OpsRequestList
	h.Must(h.Client.List(h.T.Context(), &list, client.InNamespace(h.Namespace)))
	return slices.DeleteFunc(list.Items, func(op opsv1alpha1.OpsRequest) bool {
		return rollout != "" && op.Labels[opslogv1.LabelRollout] != rollout
	})
}

// outcomes gives the Cluster and the phase of each op of a rollout.
func (h herd) outcomes(rollout string) string {
	var all []string
	for _, op := range h.ops(rollout) {
		all = append(all, op.Spec.ClusterName+":"+string(op.Status.Phase))
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func (h herd) awaitOutcomes(rollout, want string) {
	h.T.Helper()
	h.Eventually("the ops of "+rollout+" to be "+want, func() error {
		if got := h.outcomes(rollout); got != want {
			return errors.New(got)
		}
		return nil
	})
}

func (h herd) allSucceeded() string { return strings.Join(h.clusters, ":Succeed ") + ":Succeed" }

func (h herd) rolloutPhase(name string) string {
	return h.Kubectl("get", "opsrollouts", name, "-o", "jsonpath={.status.phase}")
}

func (h herd) checkAllRunWith(cpu, memory string) {
	h.T.Helper()
	var pods corev1.PodList
	h.Must(h.Client.List(h.T.Context(), &pods, client.InNamespace(h.Namespace), client.HasLabels{apis.LabelInstance}))
	equal(h.T, "pods", len(pods.Items), h.pods)
	h.Must(sandbox.CheckResources(pods.Items, cpu, memory))
	h.awaitAllRunning()
}

// touched returns the replacements and resizes of pods since a mark.
func (h herd) touched(mark int) node.Journal {
	return h.Journal(mark).Kind(node.PodDeleted, node.PodResized)
}

// A rolloutSite is a herd with a control plane of its own, whose engine takes commands from a hub.
type rolloutSite struct {
	herd
	name string
	args []string
}

type rolloutFleet struct {
	t     *testing.T
	hub   *sandbox.Hub
	sites []*rolloutSite
	dir   string
}

// startRolloutFleet names its sites so that their order is not that of the alphabet. They list alice, and bob for the one namespace.
func startRolloutFleet(t *testing.T, sizes ...int) *rolloutFleet {
	f := &rolloutFleet{t: t, dir: t.TempDir()}
	const namespace = "shop"
	senders := filepath.Join(f.dir, "senders")
	for i, size := range sizes {
		e := harness.Private(t, sandbox.Options{Definitions: true})
		e.Kubectl("create", "namespace", namespace)
		e.Namespace = namespace
		var err error
		if i == 0 {
			f.hub, err = e.StartHub(t.Context(), sandbox.HubOptions{Binary: harness.Binary(t), Args: []string{"--silent-after", "5s"}})
			e.Must(err)
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("the hub's log:\n%s", f.hub.Log())
				}
			})
			key := func(name string) string {
				return strings.TrimSpace(e.TryOpslog("hub", "sender", name, "--to", f.key(name)).Stdout)
			}
			e.Must(os.WriteFile(senders, []byte(key("alice")+"\n"+key("bob")+" "+namespace+"\n"), 0o600))
		}
		site := &rolloutSite{name: []string{"staging", "eu", "ap"}[i]}
		site.args, err = f.hub.Enrol(t.Context(), site.name)
		e.Must(err)
		site.args = append(site.args, "--hub-senders", senders)
		e.StartEngine(site.args...)
		site.herd = newHerd(e, size, 3)
		f.sites = append(f.sites, site)
	}
	for _, site := range f.sites {
		site.awaitAllRunning()
	}
	f.awaitHub()
	return f
}

func (f *rolloutFleet) key(name string) string { return filepath.Join(f.dir, name+".key") }

func (f *rolloutFleet) awaitHub() {
	f.t.Helper()
	for _, site := range f.sites {
		site.Eventually("the hub to catch up", func() error { return f.hub.CheckCaughtUp(f.t.Context(), site.Engine) })
	}
}

// takeAway stops a site's engine, and waits until the hub misses it.
func (f *rolloutFleet) takeAway(site *rolloutSite) {
	site.StopEngine()
	site.Eventually("the hub to miss the site", func() error {
		if known, err := f.hub.Site(f.t.Context(), site.name); known.State != "SiteSilent" {
			return fmt.Errorf("%+v %w", known, err)
		}
		return nil
	})
}

func (f *rolloutFleet) inOrder() string {
	var names []string
	for _, site := range f.sites {
		names = append(names, site.name)
	}
	return strings.Join(names, ",")
}

// run runs a command through the hub as alice, who has no way to Kubernetes.
func (f *rolloutFleet) run(line string) harness.Result {
	desk := f.sites[0]
	args := append(strings.Fields(line), "-n", desk.Namespace, "--hub", f.hub.URL)
	return desk.Run([]string{"OPSLOG_SENDER_KEY=" + f.key("alice"), "KUBECONFIG=" + os.DevNull}, harness.Binary(f.t), args...)
}

func (f *rolloutFleet) exits(status int, line string, says ...string) {
	f.t.Helper()
	r := f.run(line)
	if r.Status != status {
		f.t.Fatalf("opslog %s: want status %d, got %+v", line, status, r)
	}
	mentions(f.t, r.Output(), says...)
}

func (f *rolloutFleet) awaitPhase(rollout, want string) {
	f.t.Helper()
	f.sites[0].Eventually(rollout+" to be "+want, func() error {
		r := f.run("rollout status -o json " + rollout)
		var status struct{ Phase string }
		if err := json.Unmarshal([]byte(r.Stdout), &status); err != nil || status.Phase != want {
			return fmt.Errorf("%.600s", r.Output())
		}
		return nil
	})
}

func (f *rolloutFleet) marks() (marks []int) {
	for _, site := range f.sites {
		marks = append(marks, site.Node.Mark())
	}
	return marks
}

func (s *rolloutSite) awaitOps(rollout string, least int) {
	s.T.Helper()
	s.Eventually(fmt.Sprintf("%d ops at %s", least, s.name), func() error {
		if made := len(s.ops(rollout)); made < least {
			return fmt.Errorf("there are %d", made)
		}
		return nil
	})
}

func TestARolloutOverManySites(t *testing.T) {
	t.Parallel()
	sizes, batch := []int{34, 33, 33}, 8
	if testing.Short() {
		sizes, batch = []int{3, 2}, 1
	}
	f := startRolloutFleet(t, sizes...)
	vscale := fmt.Sprintf("cluster vscale -l fleet=main --components etcd --auto-approve --batch %d --site %s ", batch, f.inOrder())
	first, second := f.sites[0], f.sites[1]

	// The canary cannot live in so little memory.
	marks := f.marks()
	for _, pod := range first.db(0).Pods(3) {
		first.Fault(node.Fault{Kind: node.OutOfMemory, Name: pod})
	}
	f.exits(1, vscale+"--name bad --memory 64Mi --wait", "is Stopped", "shop/db00")
	f.exits(0, "undo rollout/bad --name back --auto-approve --wait", "64Mi → 256Mi")
	equal(t, "ops at the first site", len(first.ops("")), 2)
	equal(t, "the undo", first.outcomes("back"), "db00:Succeed")
	for i, site := range f.sites {
		equal(t, "the rollout at "+site.name, site.rolloutPhase("bad"), "Aborted")
		site.checkAllRunWith("10m", "256Mi")
		others := site.touched(marks[i]).Where(func(e node.Entry) bool { return i > 0 || e.Cluster != "db00" })
		equal(t, "other pods that were touched", others.String(), "")
		if i > 0 {
			equal(t, "ops at "+site.name, len(site.ops("")), 0)
		}
	}

	// An engine dies amid the first site, the hub is dead when that ends, and both die amid the second.
	f.awaitHub()
	marks = f.marks()
	f.exits(0, vscale+"--name grow --cpu 20m --batch-soak 0", "OpsRollout grow created")
	first.awaitOps("grow", 2)
	first.KillEngine()
	f.hub.Kill()
	first.StartEngine(first.args...)
	first.awaitOutcomes("grow", first.allSucceeded())
	equal(t, "ops at the second site with no hub", len(second.ops("")), 0)
	first.Must(f.hub.Restart(t.Context()))
	second.awaitOps("grow", 1)
	second.KillEngine()
	f.hub.Kill()
	first.Must(f.hub.Restart(t.Context()))
	second.StartEngine(second.args...)
	f.awaitPhase("grow", "Succeed")

	var total int
	var siteBeforeEnded time.Time
	for i, site := range f.sites {
		total += len(site.clusters)
		equal(t, "ops at "+site.name, site.outcomes("grow"), site.allSucceeded())
		site.checkAllRunWith("20m", "256Mi")
		touched := site.touched(marks[i])
		equal(t, "times that a pod was touched", len(touched), site.pods)
		if touched[0].Time.Before(siteBeforeEnded) {
			t.Errorf("%s began at %s, before the site ahead of it ended at %s", site.name, touched[0].Time, siteBeforeEnded)
		}
		journal := site.Journal(marks[i])
		siteBeforeEnded = journal[len(journal)-1].Time
	}
	equal(t, "all ops", len(first.ops(""))+len(second.ops("")), len(first.clusters)+len(second.clusters)+2)
	f.exits(0, "rollout status grow", fmt.Sprintf("Succeed %d/%[1]d", total))
	f.exits(0, "rollout status", "grow", "back", "Aborted")
	f.exits(0, vscale+"--cpu 20m", "has this change already")
	entry := awaitEntry(first.Env, "--server", f.hub.URL, "--site", second.name, "--type", "VerticalScaling", "--cluster", "db00")
	equal(t, "who asked", entry.who(), "hub:alice true")
	if first.Replay("-A", "--server", f.hub.URL) == 0 {
		t.Error("the hub replayed nothing")
	}
}

// send signs a command about a rollout, and returns what the site records of it.
func (f *rolloutFleet) send(site *rolloutSite, sender string, command link.Command) func() record.Delivery {
	known, err := f.hub.Site(f.t.Context(), site.name)
	site.Must(err)
	signer, err := link.ReadSender(f.key(sender))
	site.Must(err)
	command.Site, command.Log, command.Kind = site.name, known.Log, record.KindOpsRollout
	if command.Cluster.Namespace = site.Namespace; command.Expires.IsZero() {
		command.Expires = time.Now().Add(time.Hour)
	}
	signed, err := command.Sign(signer)
	site.Must(err)
	return postCommand(site.Env, f.hub, site.name, signed)
}

func TestSteeringARolloutThroughAHub(t *testing.T) {
	if testing.Short() {
		t.Skip("long: make test-all runs it")
	}
	t.Parallel()
	f := startRolloutFleet(t, 2, 2)
	first, second := f.sites[0], f.sites[1]
	// With the webhook, the engine is stamped as the writer of all that it does for a sender.
	second.args = append(second.args, second.StartWebhook(second.args...)...)
	f.awaitHub()
	restart := "cluster restart -l fleet=main --auto-approve --site " + f.inOrder()

	// With no order given, the sites go by name.
	f.exits(0, "cluster restart -l fleet=main --plan", "== eu, canary: shop/db00", "== staging, batch 1: shop/db01")
	f.exits(2, "cluster restart -l fleet=other", "no Cluster at any site matches")
	f.exits(2, "cluster restart -l fleet=main --site eu,nowhere", `site "nowhere"`)
	f.exits(1, restart+" -A --name wide --sender-key "+f.key("bob"), "Forbidden", "all namespaces")
	equal(t, "rollouts", first.Kubectl("get", "opsrollouts", "-o", "name")+second.Kubectl("get", "opsrollouts", "-o", "name"), "")

	f.exits(0, restart+" -A --name one --paused --batch-soak 0")
	f.exits(2, restart+" --name one", "exists")
	f.exits(0, "rollout status one --watch=false", "Paused 0/4", "The hub holds its release")
	f.exits(1, "rollout resume one --sender-key "+f.key("bob"), "Forbidden")
	// A release that is held blocks no other command.
	f.exits(0, "cluster restart db01 --site eu --name aside --auto-approve --wait")

	// The hub loses the release, and is given one that expires.
	first.Must(f.hub.Stop())
	first.Must(os.Remove(filepath.Join(f.hub.Data, "sites", second.name, "releases.json")))
	first.Must(f.hub.Restart(t.Context()))
	f.awaitHub()
	id := second.Kubectl("get", "opsrollouts", "one", "-o", "jsonpath={.spec.id}")
	f.send(second, "alice", link.Command{Verb: record.CommandRelease, Op: "one", ID: id, After: first.name, Expires: time.Now().Add(5 * time.Second)})
	first.Eventually("the release to expire", func() error {
		return says(string(f.hub.Log()), []string{"a release has expired"})
	})
	for _, site := range f.sites {
		site.Kubectl("annotate", "opsrollouts", "one", apis.AnnotationPaused+"-")
	}
	first.awaitOutcomes("one", first.allSucceeded())
	f.awaitPhase("one", "Stopped")
	f.exits(1, "rollout status one", "at site eu", "opslog rollout resume one")
	first.Eventually("why to tell of the release", func() error {
		return says(first.TryOpslog("why", "-A", "--server", f.hub.URL).Output(), []string{"NEEDS A PERSON", "opslog rollout resume"})
	})
	equal(t, "ops with no release", second.outcomes("one"), "")
	f.exits(0, "rollout resume one", "a new release for site eu")
	f.exits(0, "rollout status one", "Succeed 4/4")
	equal(t, "ops at the second site", second.outcomes("one"), second.allSucceeded())

	// A command is bound to one rollout. The site before has succeeded under this id, so the hub delivers it.
	second.Kubectl("delete", "opsrollouts", "one")
	second.KubectlWith(`{apiVersion: opslog.io/v1, kind: OpsRollout, metadata: {name: one}, spec: {id: another, after: staging,
		selector: {}, template: {spec: {type: Stop}}}}`, "create", "-f", "-")
	f.awaitHub()
	for _, verb := range []record.CommandVerb{record.CommandRelease, record.CommandPause} {
		d := f.send(second, "alice", link.Command{Verb: verb, Op: "one", ID: id, After: first.name})()
		equal(t, string(verb)+" of another rollout", d.Detail, "another rollout has taken the name")
	}
	second.Kubectl("delete", "opsrollouts", "one")

	// An exact copy lacks the sender's rights, with the webhook or without.
	f.awaitHub()
	f.exits(0, restart+" --name copied --paused")
	for _, site := range f.sites {
		original := site.Kubectl("get", "opsrollouts", "copied", "-o", "json")
		site.Kubectl("delete", "opsrollouts", "copied")
		site.KubectlWith(original, "create", "-f", "-")
		site.Eventually("the copy to be refused", func() error {
			return says(site.Kubectl("get", "opsrollouts", "copied", "-o", "jsonpath={.status.conditions}"), []string{"may be a copy"})
		})
		site.Kubectl("delete", "opsrollouts", "copied")
	}

	// A site that is away gets the abort when it is back, and the others do not wait for it.
	f.awaitHub()
	f.exits(0, restart+" --name two --batch-soak 1h")
	first.awaitOutcomes("two", "db00:Succeed")
	f.exits(0, "rollout pause two", "Paused 1/4")
	equal(t, "the pause at the second site", second.Kubectl("get", "opsrollouts", "two", "-o", `jsonpath={.metadata.annotations.opslog\.io/paused}`), "true")
	f.takeAway(second)
	f.exits(1, "rollout abort two --reason enough", "site eu is away")
	f.awaitPhase("two", "Aborted")
	f.exits(1, "rollout status two", "Aborted by hub:alice: enough", "the rollout has ended at site staging")
	f.exits(2, "rollout resume two", "already Aborted")
	second.StartEngine(second.args...)
	second.Eventually("the abort to arrive", func() error { return says(second.rolloutPhase("two"), []string{"Aborted"}) })
	equal(t, "ops after the abort", first.outcomes("two")+second.outcomes("two"), "db00:Succeed")
	f.exits(1, "undo two --auto-approve", "a restart has no inverse")

	// A later site that is away does not keep the canary from being put back.
	f.awaitHub()
	f.exits(0, "cluster vscale -l fleet=main --components etcd --cpu 20m --batch-soak 1h --auto-approve --name three --site "+f.inOrder())
	first.awaitOutcomes("three", "db00:Succeed")
	f.takeAway(second)
	f.exits(0, "undo three --auto-approve --wait", "not every site has its abort")
	first.checkAllRunWith("10m", "256Mi")
	second.StartEngine(second.args...)

	// An undo goes back through the sites, and ends an op that is stuck.
	f.awaitHub()
	second.Fault(node.Fault{Kind: node.Unschedulable, Name: second.db(0).Pod(3)})
	f.exits(0, "cluster scale-out -l fleet=main --components etcd --replicas 1 --batch-soak 0 --auto-approve --name more --site "+f.inOrder())
	second.awaitOps("more", 1)
	second.AwaitWait(second.ops("more")[0].Name, "Unschedulable", "")
	f.awaitHub()
	f.exits(0, "undo more --name fewer --auto-approve --wait")
	equal(t, "the order of the undo", first.Kubectl("get", "opsrollouts", "fewer", "-o", "jsonpath={.spec.after}"), second.name)
	equal(t, "the stuck op", second.outcomes("more"), "db00:Aborted")
	for _, site := range f.sites {
		site.checkAllRunWith("10m", "256Mi")
	}
}
