// Package databases runs the shipped definitions on real databases, as local
// processes. OPSLOG_DATABASES names those to run; see docs/contributing/database-tests.md.
package databases

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/test/dbtest"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
	"github.com/opslog/opslog/test/sandbox/process"
)

func TestMain(m *testing.M) { harness.Main(m) }

// A setting is a field of the component's spec, in JSON. The database answers the bad value with the complaint.
type setting struct{ field, good, bad, complaint string }

var settings = map[string]setting{
	"etcd":    {`"env": [{"name": "ETCD_ELECTION_TIMEOUT", "value": %q}]`, "1500", "100", "should be at least as 5 times"},
	"mongodb": {`"configs": [{"name": "config", "variables": {"CACHE_GB": %q}}]`, "0.5", "lots", "cacheSizeGB"},
	"mysql":   {`"configs": [{"name": "config", "variables": {"BUFFER_POOL": %q}}]`, "256M", "lots", "innodb-buffer-pool-size"},
}

func chosen() []string { return strings.FieldsFunc(os.Getenv("OPSLOG_DATABASES"), isSeparator) }

func isSeparator(r rune) bool { return r == ',' || r == ' ' }

func TestChosenDatabasesExist(t *testing.T) {
	for _, name := range chosen() {
		if _, known := dbtest.Kinds[name]; !known {
			t.Errorf("OPSLOG_DATABASES names %q, which is not etcd, mongodb or mysql", name)
		}
	}
}

// each runs a test on those of the named databases that were chosen, or with no names on all.
func each(t *testing.T, test func(*site), names ...string) {
	if names == nil {
		names = []string{"etcd", "mongodb", "mysql"}
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			if !slices.Contains(chosen(), name) {
				t.Skip("run by make test-databases")
			}
			test(newSite(t, name))
		})
	}
}

// A site is an engine with no more than its own permissions, and a node that runs one kind of database.
type site struct {
	*dbtest.Site
	setting
	programs process.Programs
	node     *process.Node
}

func newSite(t *testing.T, name string) *site {
	programs, err := process.Install(t.Context(), t.Logf, filepath.Join(filepath.Dir(harness.Binary(t)), "opslog-agent"), name)
	if err != nil {
		t.Fatal(err)
	}
	all := func(*corev1.Pod) bool { return true }
	e := harness.Private(t, sandbox.Options{Definitions: true, Node: node.Options{Elsewhere: all}})
	s := &site{Site: &dbtest.Site{Env: e, Kind: dbtest.Kinds[name], WritePause: 20 * time.Millisecond}, setting: settings[name], programs: programs}
	s.Timeout = 3 * sandbox.Timeout
	s.node, err = process.Start(s.Sandbox, programs, s.Namespace)
	s.Must(err)
	s.Resolve = s.node.Resolve
	t.Cleanup(func() {
		if s.node.Stop(); t.Failed() {
			t.Log("the containers' logs:\n" + s.node.Logs(1000))
		} else {
			s.Replay("-A")
		}
	})
	s.adaptDefinitions()
	s.StartEngineIn("standalone")
	return s
}

// adaptDefinitions gives the pods ids that no image knows, as OpenShift does, and shortens the pause after each pod of a roll.
func (s *site) adaptDefinitions() {
	const patch = `{"spec": {"minReadySeconds": 1,
		"runtime": {"securityContext": {"runAsUser": 1000680000, "runAsGroup": 0, "fsGroup": 1000680000}}}}`
	var definitions appsv1.ComponentDefinitionList
	s.Must(s.Client.List(s.T.Context(), &definitions))
	for _, definition := range definitions.Items {
		s.Must(s.Client.Patch(s.T.Context(), &definition, client.RawPatch(types.MergePatchType, []byte(patch))))
	}
}
