package auditor

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/server"
	"github.com/opslog/opslog/executor/audit/apilog"
)

// withAPILog joins a log on standard input to a trail that has none of its writes.
func withAPILog(t *testing.T, log string, args ...string) (string, error) {
	t.Helper()
	var out bytes.Buffer
	root := &cobra.Command{SilenceUsage: true, SilenceErrors: true}
	root.AddCommand(Commands(nil)...)
	if !slices.Contains(args, "--from") {
		args = append(args, serveSummed(t, server.NewHandler(newSummedLog(t, "east", 1).options())))
	}
	root.SetArgs(append([]string{"audit", "-A", "--k8s-audit", "-"}, args...))
	root.SetIn(strings.NewReader(log))
	root.SetOut(&out)
	root.SetErr(io.Discard)
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

func recordedAPILog(t *testing.T) string {
	t.Helper()
	log, err := os.ReadFile("../../../../executor/audit/apilog/testdata/response.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	return string(log)
}

func TestEveryFormatOfAJoinIsSafeAndSaysWhatItLacks(t *testing.T) {
	log := "hunter2\n" + strings.ReplaceAll(recordedAPILog(t), `"alice"`, `"=alice\u001b[2J\u202e"`)
	for format, says := range map[string][]string{
		"":     {"\nINCOMPLETE: 1 line", "-:1: ", `=alice\x1b[2J\u202e`, "carol (impersonated by bob)", "127.0.0.1"},
		"wide": {"\nINCOMPLETE: 1 line", "(linux/amd64)", "AUDIT ID"},
		"json": {`"incomplete": true`, `"user":"=alice\u001b[2J\u202e"`, `"impersonator":"bob"`},
		"csv":  {"\nincomplete,", "\nunreadable,", `,'=alice\x1b[2J\u202e,`, ",carol,,bob,127.0.0.1,"},
	} {
		out, err := withAPILog(t, log, "-o", format)
		if console.ExitCode(err) != 2 || !strings.Contains(err.Error(), "incomplete") {
			t.Errorf("-o %s: %v", format, err)
		}
		lacking := slices.DeleteFunc(says, func(text string) bool { return strings.Contains(out, text) })
		// The specs in the log have the word too.
		if len(lacking) > 0 || strings.Contains(out, "hunter2") || strings.ContainsAny(out, "\x1b\u202e") {
			t.Errorf("-o %s lacks %q, or has what it should not:\n%s", format, lacking, out)
		}
	}
}

func TestJSONAndCSVListTheSameRequests(t *testing.T) {
	for cluster, want := range map[string]int{"unseen": 2, "none": 0} {
		out, err := withAPILog(t, recordedAPILog(t), "--cluster", cluster, "-o", "json")
		var report struct{ OnlyInAPILog []apilog.Lack }
		if err != nil || json.Unmarshal([]byte(out), &report) != nil || report.OnlyInAPILog == nil || len(report.OnlyInAPILog) != want {
			t.Fatalf("%s: %v\n%s", cluster, err, out)
		}
		out, err = withAPILog(t, recordedAPILog(t), "--cluster", cluster, "-o", "csv")
		rows, badCSV := csv.NewReader(strings.NewReader(out)).ReadAll()
		rows = slices.DeleteFunc(rows, func(row []string) bool { return row[0] != "onlyInAPILog" })
		same := slices.EqualFunc(rows, report.OnlyInAPILog, func(row []string, l apilog.Lack) bool {
			return slices.Contains(row, l.AuditID)
		})
		if err != nil || badCSV != nil || !same {
			t.Errorf("%s: %v, %v\n%s", cluster, err, badCSV, out)
		}
	}
}

func TestAJoinRefusesWhatWouldMislead(t *testing.T) {
	for says, args := range map[string][]string{
		"--actor cannot be used":   {"--actor", "alice"},
		"--where cannot be used":   {"--where", "true"},
		"--limit cannot be used":   {"--limit", "5"},
		"must be before --until":   {"--since", "2026-02-01", "--until", "2026-01-01"},
		"has - twice":              {"--k8s-audit", "-"},
		"needs a file":             {"--k8s-audit", ""},
		"absent.log":               {"--k8s-audit", "absent.log"},
		"only one of --from":       {"--from", "-"},
		"the bundle holds only op": {"--from", "testdata/format-1.bundle"},
		"-: found no audit event":  nil,
	} {
		if out, err := withAPILog(t, "", args...); console.ExitCode(err) != 2 || !strings.Contains(err.Error(), says) || out != "" {
			t.Errorf("%q: %v\n%s", args, err, out)
		}
	}
}

func TestAJoinJudgesOnlyTheTimeOfABundle(t *testing.T) {
	l, bundle := newSummedLog(t, "east", 1), filepath.Join(t.TempDir(), "late.bundle")
	_, err := runAuditor(t, "export", serveSummed(t, server.NewHandler(l.options())), "-A", "--since", "2026-01-01T04:00:00Z", "--to", bundle)
	l.check(err)
	for hour, within := range map[string]bool{"01": false, "05": true, "11": false} {
		out, err := withAPILog(t, strings.ReplaceAll(recordedAPILog(t), "2027-01-01T11", "2026-01-01T"+hour), "--from", bundle)
		if err != nil || strings.Contains(out, "alice") != within {
			t.Errorf("writes at hour %s: %v\n%s", hour, err, out)
		}
	}
}
