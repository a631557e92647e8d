package auditor

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/executor/audit"
)

func answerOf[T any](t *testing.T, args ...string) (answer T) {
	t.Helper()
	var out bytes.Buffer
	root := &cobra.Command{SilenceUsage: true}
	root.AddCommand(Commands(nil)...)
	root.SetArgs(append(args, "-o", "json"))
	root.SetOut(&out)
	if err := root.ExecuteContext(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(out.Bytes(), &answer); err != nil {
		t.Fatal(err)
	}
	return answer
}

func TestBundleOfFormat1Opens(t *testing.T) {
	const path = "testdata/format-1.bundle"
	file, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	records := uint64(bytes.Count(file, []byte("\n")) - 1)
	if v := answerOf[verdict](t, "verify", "--from", path, "--key", "testdata/format-1.pub"); !v.OK || v.OwnKeys || v.Records != records {
		t.Errorf("of %d records: %+v", records, v)
	}
	ops := answerOf[audit.Page](t, "audit", "--from", path, "-A").Items
	if len(ops) != 1 || ops[0].Type != "VerticalScaling" || ops[0].Phase != "Succeed" || len(ops[0].Changes) == 0 {
		t.Errorf("the trail: %+v", ops)
	}
}
