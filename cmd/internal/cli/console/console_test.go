package console

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/opslog/opslog/executor/explain/printable"
)

func TestClean(t *testing.T) {
	for in, want := range map[string]string{
		`it's "数据库" C:\db`:  `it's "数据库" C:\db`,
		"\x1b[2Jgone\a":     `\x1b[2Jgone\a`,
		"a\r\nb\tc\x00\x7f": `a\r\nb\tc\x00\x7f`,
		"\u009b31m":         `\u009b31m`,
		"a\u202eb\u2066c":   `a\u202eb\u2066c`,
		"a\u2028b":          `a\u2028b`,
		"a\x9b\xffb":        "a\ufffd\ufffdb",
	} {
		if got := printable.Line(in); got != want {
			t.Errorf("printable.Line(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestTableKeepsACellInItsColumn(t *testing.T) {
	var out strings.Builder
	table := NewTable(&out, "NAME", "STATUS")
	table.Row("a\tb\nc", "ok")
	if err := table.Flush(); err != nil {
		t.Fatal(err)
	}
	if want := "NAME      STATUS\n" + `a\tb\nc   ok` + "\n"; out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}

func TestExitCode(t *testing.T) {
	cause := errors.New("cause")
	for want, err := range []error{Failed(nil), fmt.Errorf("wrapped: %w", Failed(cause)), cause} {
		if got := ExitCode(err); got != want {
			t.Errorf("ExitCode(%v) = %d, want %d", err, got, want)
		}
	}
}
