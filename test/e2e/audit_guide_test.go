package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/test/harness"
)

var guideQuestion = regexp.MustCompile("### (.+\\?)\n\n```sh\nopslog (.+)\n```")

func TestTheGuideAnswersAnAuditor(t *testing.T) {
	e, db := harness.Serial(t), harness.MySQL
	flags := e.StartWebhook()
	e.Create(db)
	alice, bob, carol := newPerson(e, "alice"), newPerson(e, "bob"), newPerson(e, "carol")
	alice.apply(`{apiVersion: operations.kubeblocks.io/v1alpha1, kind: OpsRequest,
  metadata: {name: roll, annotations: {opslog.io/require-approval: before-start}},
  spec: {clusterName: orders, type: Restart, restart: [{componentName: mysql}]}}`)
	e.AwaitWait("roll", "AwaitingApproval", "OpsRequest/roll")
	bob.do("annotate", "ops", "roll", "opslog.io/approve="+string(e.Op("roll").UID))
	e.AwaitOp("roll", "Succeed")
	alice.do("patch", "cluster", db.Cluster, "--type", "merge", "-p", `{"spec": {"terminationPolicy": "WipeOut"}}`)
	carol.do("delete", "cluster", db.Cluster)
	awaitEntries(e, 1, "--type", "ClusterDeleted")
	awaitEntries(e, 1, "--type", "ClaimDeleted")
	e.StopEngine()
	e.StartEngine(flags...)

	answers := map[string]struct{ has, lacks string }{
		"Who changed this database last quarter?": {`ClusterEdited +orders +alice .*→ WipeOut`, "(unknown)"},
		"Who approved it?":                        {`Restart +roll +alice +\S+Z by bob +Succeed`, "ClusterEdited"},
		"Who deleted it?":                         {`(?s)ClaimDeleted .*ClusterDeleted +orders +carol .*terminationPolicy was WipeOut`, "alice"},
		"What was not watched?":                   {`(?s)% of the period.*no engine is known to have run`, "100% of the period"},
	}
	guide, err := os.ReadFile("../../docs/guides/audit.md")
	e.Must(err)
	day := func(offset int) string { return time.Now().UTC().AddDate(0, 0, offset).Format(time.DateOnly) }
	here := strings.NewReplacer("shop", e.Namespace, "2026-10-01", day(-1), "2027-01-01", day(2), "'", "")
	questions := guideQuestion.FindAllStringSubmatch(string(guide), -1)
	equal(t, "questions in the guide", len(questions), len(answers))
	for _, q := range questions {
		want, answer := answers[q[1]], e.Opslog(strings.Fields(here.Replace(q[2]))...)
		if !regexp.MustCompile(want.has).MatchString(answer) || strings.Contains(answer, want.lacks) {
			t.Errorf("%s The answer should match %s, and lack %q:\n%s", q[1], want.has, want.lacks, answer)
		}
		t.Log(q[1], "\n", answer)
	}
}
