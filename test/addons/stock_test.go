package addons

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

func TestMain(m *testing.M) { harness.Main(m) }

// fewestFacts is less than any example with one pod of one container yields.
const fewestFacts = 30

// A comparison gathers what the examples found.
type comparison struct {
	table []pattern

	mu                    sync.Mutex
	used                  map[string]bool // by row
	unexplained, stuck    []difference
	examples, same, other int
	passwords             []string // that opslog generated
}

// TestStock gives the stock addons and their examples to KubeBlocks and to standalone mode. docs/reference/addons.md describes it.
func TestStock(t *testing.T) {
	addons, kept := os.Getenv("ADDONS"), findings(os.Getenv("ADDONS_FINDINGS"))
	kb, found := sandbox.KubeBlocksFromEnv()
	if addons == "" || !found || testing.Short() {
		t.Skip("set ADDONS to the folder of the addons' charts, KB_MANAGER to KubeBlocks' manager and KB_CRDS to its CRDs; not with -short")
	}
	helm, c := sandbox.Helm(t), &comparison{table: readTable(t), used: map[string]bool{}}
	programs := digest(t, addons, kb.Manager)
	var charts []string
	var theirs, ours *side
	var total, picked, unrecorded int
	for _, addon := range addonNames(t, addons) {
		charts = append(charts, copyChart(t, filepath.Join(addons, addon)))
		examples := stockExamples(t, addons, addon)
		if hasChart := exists(filepath.Join(addons, "..", "addons-cluster", addon)); hasChart && !slices.ContainsFunc(examples, c.kubeBlocksStarts) {
			examples = append(examples, chartExample(t, helm, addons, addon))
		}
		for _, e := range examples {
			total++
			t.Run(e.name, func(t *testing.T) {
				input := fmt.Sprintf("%x", sha256.Sum256([]byte(programs+compact(e.stages))))
				truth := kept.load(e, "kubeblocks", input)
				if picked++; truth == nil {
					unrecorded++
				}
				t.Parallel() // The rest runs once the sides have started.
				if truth == nil {
					truth = theirs.record(t, e, patience)
					truth.Input = input
				}
				kept.save(t, e, "kubeblocks", truth)
				limit := patience
				if truth.Stages[0].Stuck != "" {
					limit /= 6 // There is nothing to compare with.
				}
				mine := ours.record(t, e, limit)
				kept.save(t, e, "opslog", mine)
				c.judge(t, e, truth, mine)
			})
		}
	}
	if picked == 0 {
		t.Fatalf("-run %s picks none of the %d examples", flag.Lookup("test.run").Value, total)
	}
	if unrecorded > 0 {
		theirs = startKubeBlocks(t, kb, helm, charts)
	}
	ours = startStandalone(t, helm, charts)
	t.Cleanup(func() {
		c.conclude(t, kept, len(charts), total)
		ours.checkLog(c.passwords)
	})
}

// kubeBlocksStarts goes by the table, which the comparison then checks.
func (c *comparison) kubeBlocksStarts(e stockExample) bool {
	stuck := difference{sign: theirsStuck, example: e.name, key: stageCreate}
	return !slices.ContainsFunc(c.table, func(p pattern) bool { return p.line.MatchString(stuck.line()) })
}

// digest covers the files under some paths.
func digest(t *testing.T, paths ...string) string {
	sum := sha256.New()
	for _, root := range paths {
		root, err := filepath.EvalSymlinks(root)
		must(t, err)
		must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			content, err := os.ReadFile(path)
			sum.Write(content)
			return err
		}))
	}
	return string(sum.Sum(nil))
}

func (c *comparison) judge(t *testing.T, e stockExample, theirs, ours *recording) {
	all, same := compare(e.name, theirs, ours)
	started := theirs.Stages[0].Stuck == "" && ours.Stages[0].Stuck == ""
	if started && (same < fewestFacts || len(ours.Stages[0].Pods) == 0) {
		t.Errorf("only %d facts are the same, about %d pods", same, len(ours.Stages[0].Pods))
	}
	restores := strings.Contains(compact(e.own()), apis.AnnotationRestoreFrom)
	if first := ours.Stages[0]; restores && (len(first.Pods) > 0 || !strings.Contains(first.Stuck, apis.AnnotationRestoreFrom)) {
		t.Errorf("a restore is not refused: %d pods; %s", len(first.Pods), first.Stuck)
	}
	names := aliases{}
	names.learn(&ours.Stages[0])
	var unexplained []difference
	used := map[string]bool{}
	for _, d := range all {
		if i := slices.IndexFunc(c.table, func(p pattern) bool { return p.matches(d) }); i >= 0 {
			used[c.table[i].row] = true
		} else {
			unexplained = append(unexplained, d)
		}
	}
	if len(unexplained) > 0 {
		t.Errorf("%d differences are not in the table:\n%.4000s", len(unexplained), byCause(unexplained))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for row := range used {
		c.used[row] = true
	}
	for value, name := range names {
		if strings.HasPrefix(name, "<password") {
			c.passwords = append(c.passwords, value)
		}
	}
	c.unexplained = append(c.unexplained, unexplained...)
	c.examples, c.same, c.other = c.examples+1, c.same+same, c.other+len(all)
	c.stuck = append(c.stuck, slices.DeleteFunc(all, func(d difference) bool { return d.sign != theirsStuck && d.sign != oursStuck })...)
}

func (c *comparison) conclude(t *testing.T, kept findings, charts, total int) {
	slices.SortFunc(c.stuck, func(a, b difference) int { return strings.Compare(a.line(), b.line()) })
	for _, d := range c.stuck {
		who := map[string]string{theirsStuck: "KubeBlocks", oursStuck: "opslog"}[d.sign]
		t.Logf("%s cannot %s %s: %.600s", who, d.key, d.example, d.value())
	}
	t.Logf("%d charts, %d of %d examples: %d facts are the same; of %d differences, %d are not in the table",
		charts, c.examples, total, c.same, c.other, len(c.unexplained))
	if kept != "" {
		must(t, os.WriteFile(filepath.Join(string(kept), "differences.txt"), []byte(byCause(c.unexplained)), 0o644))
	}
	for _, p := range c.table {
		if c.examples == total && !c.used[p.row] {
			c.used[p.row] = true
			t.Errorf("the row %q matches nothing", p.row)
		}
	}
}
