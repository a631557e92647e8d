package fields

import (
	"fmt"
	"testing"

	"github.com/opslog/opslog/events/record"
)

func TestNewRulesForSecretsAreNoChange(t *testing.T) {
	const digest = record.DigestPrefix + "0123456789abcdef0123456789abcdef"
	version := func(redaction int, generation int64, replicas int, value string) *record.Object {
		manifest := fmt.Appendf(nil, `{"spec": {"replicas": %d, "init": %q}}`, replicas, value)
		return &record.Object{Redaction: redaction, Generation: generation, Manifest: manifest}
	}
	for name, c := range map[string]struct {
		before, after *record.Object
		want          string
	}{
		"the same version":             {version(0, 1, 1, "plain"), version(1, 1, 1, digest), "[]"},
		"an edit of another field":     {version(0, 1, 1, "plain"), version(1, 2, 3, digest), "[replicas]"},
		"an edit that can only be it":  {version(0, 1, 1, "plain"), version(1, 2, 1, digest), "[init]"},
		"an edit under the same rules": {version(1, 1, 1, "500"), version(1, 2, 3, digest), "[init replicas]"},
	} {
		var got []string
		for _, change := range SpecChanges(c.before, c.after) {
			got = append(got, change.Field)
		}
		if fmt.Sprint(got) != c.want {
			t.Errorf("%s changes %v, not %s", name, got, c.want)
		}
	}
}
