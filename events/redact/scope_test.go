package redact_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/redact"
)

func TestAStepDrawsOnlyOnItsScope(t *testing.T) {
	cv := convert.New(nil)
	const cluster = `{metadata: {namespace: %s, name: db}, spec: {componentSpecs: [{env: [{name: A, value: %s}, {name: B, value: common}]}]}}`
	fromYAML(cv, record.KindCluster, fmt.Sprintf(cluster, "bank", "banks"))
	shop := fromYAML(cv, record.KindCluster, fmt.Sprintf(cluster, "shop", "shops"))
	fromYAML(cv, record.KindComponentDefinition, `{metadata: {name: d}, spec: {vars: [{name: PASSWORD, value: defined}]}}`)
	fromYAML(cv, record.KindServiceDescriptor, `{metadata: {namespace: bank, name: s}, spec: {endpoint: {value: "x://u:p@h"}, auth: {password: {value: login}}}}`)
	for _, name := range []string{"monday", "friday"} {
		fromYAML(cv, record.KindBackup, fmt.Sprintf(`{metadata: {namespace: bank, name: %s, annotations: {%s: %[1]s}}}`, name, "dataprotection.kubeblocks.io/connection-password"))
	}
	restore := must(json.Marshal(map[string]any{"metadata": map[string]any{"annotations": map[string]string{
		apis.AnnotationRestoreFrom: `{"mysql": {"namespace": "bank", "name": "monday"}}`}}}))
	fills := func(verb record.Verb, kind record.Kind, namespace, want string) {
		t.Helper()
		step := record.Step{Verb: verb, Target: record.Ref{Kind: kind, Namespace: namespace}, Body: restore}
		var got []string
		for _, value := range strings.Fields("banks shops common defined x://u:p@h login monday friday") {
			body := must(json.Marshal(map[string]any{"env": []string{cv.Digest(value)}}))
			_, err := cv.Fill(step, body)
			if left := string(cv.FillKnown(step, body)) == string(body); left != errors.Is(err, redact.ErrUnknownDigest) {
				t.Errorf("Fill and FillKnown differ on %s: %v", value, err)
			} else if !left {
				got = append(got, value)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s of a %s in %s gets %v, want %s", verb, kind, namespace, got, want)
		}
	}
	fills(record.VerbStatus, record.KindOpsRequest, "shop", "shops common defined")
	fills(record.VerbEdit, record.KindCluster, "shop", "shops common defined")
	fills(record.VerbCreate, record.KindCluster, "shop", "shops common defined monday")
	fills(record.VerbCreate, record.KindPod, "shop", "shops common defined x://u:p@h")
	cv.Deleted(shop.Ref, shop.UID)
	fills(record.VerbStatus, record.KindOpsRequest, "shop", "defined")
	fills(record.VerbCreate, record.KindPod, "bank", "banks common defined x://u:p@h login monday friday")
}
