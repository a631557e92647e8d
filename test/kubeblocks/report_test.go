package kubeblocks

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/test/sandbox"
	"github.com/opslog/opslog/test/sandbox/node"
)

func TestKbcliReportAndDumpGiveTheCause(t *testing.T) {
	binary := os.Getenv("KBCLI")
	if binary == "" {
		t.Skip("set KBCLI to kbcli")
	}
	k, dir := install(t, sandbox.Options{}), t.TempDir()
	create(k.Env, plain)
	// kbcli report takes -n, and ignores it.
	equal(t, "setting the namespace", k.Run(nil, k.Sandbox.Kubectl, "config", "set-context", "--current", "--namespace", k.Namespace).Status, 0)
	kbcli := func(command string) {
		t.Helper()
		if r := k.Run([]string{"HOME=" + dir}, binary, strings.Fields(command)...); r.Status != 0 {
			t.Fatalf("kbcli %s: %+v", command, r)
		}
	}
	cause := func(source ...string) string {
		var answer explain.Answer
		k.Must(json.Unmarshal([]byte(k.Opslog(append([]string{"why", "-o", "json", "--now", "2100-01-01"}, source...)...)), &answer))
		if len(answer.Items) != 1 {
			return fmt.Sprintf("%+v", answer)
		}
		return fmt.Sprint(answer.Items[0].Name, " ", answer.Items[0].Waits[0].Reason, " ", answer.Items[0].Waits[0].Object)
	}
	k.Fault(node.Fault{Kind: node.ImagePull, Name: db.Pod(1)})
	kbcli("cluster restart shop --name bounce --auto-approve")
	want := "bounce ImagePull Pod/" + db.Pod(1)
	k.Eventually("the op to stick", func() error {
		if got := cause("--no-engine"); got != want {
			return fmt.Errorf("the cause is %s", got)
		}
		return nil
	})
	for _, format := range []string{"json", "yaml"} {
		report := filepath.Join(dir, format+".zip")
		kbcli("report cluster shop --with-logs --with-secrets -o " + format + " -f " + report)
		equal(t, "the cause in a report in "+format, cause("--from", report), want)
	}
	saved := filepath.Join(dir, "dump.json")
	k.Opslog("dump", "cluster/shop", "--to", saved)
	equal(t, "the cause in a dump", cause("--from", saved), want)
}
