package redact_test

import (
	"strings"
	"testing"

	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/record"
)

func TestThePatchOfAnOpsDefinitionShowsNoSecret(t *testing.T) {
	manifest := string(fromYAML(convert.New(nil), record.KindOpsDefinition, `
metadata: {name: reset}
spec:
  actions:
    - name: reset
      resourceModifier:
        jsonPatches:
          - {op: add, path: /stringData/password, value: swordfish}
          - {op: replace, path: /spec/componentSpecs/0/env/0/value, value: barracuda}
          - {op: replace, path: /spec/replicas, value: "3"}
          - {op: add, path: /data/note, value: "by $(who)"}`).Manifest)
	for text, shown := range map[string]bool{"swordfish": false, "barracuda": false, `"3"`: true, "by $(who)": true} {
		if strings.Contains(manifest, text) != shown {
			t.Errorf("%s, in %s", text, manifest)
		}
	}
}
