package server

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"
	"sigs.k8s.io/yaml"

	"github.com/opslog/opslog/cmd/internal/client"
	"github.com/opslog/opslog/events/dump"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/dryrun"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/postmortem"
	"github.com/opslog/opslog/executor/replay"
)

type schema struct {
	Ref        string `json:"$ref"`
	Type       string
	Required   []string
	Properties map[string]*schema
	Items      *schema
	AllOf      []*schema
}

type description struct {
	Paths map[string]map[string]struct {
		Responses map[string]struct {
			Content map[string]struct{ Schema *schema }
		}
	}
	Components struct{ Schemas map[string]*schema }
}

func describe(t *testing.T) (d description) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(openAPI), &d); err != nil {
		t.Fatal(err)
	}
	return d
}

func TestRoutesAreDescribed(t *testing.T) {
	var served, described []string
	for pattern := range (&server{}).routes() {
		served = append(served, pattern)
	}
	for route, methods := range describe(t).Paths {
		for method := range methods {
			described = append(described, strings.ToUpper(method)+" "+route)
		}
	}
	if slices.Sort(served); !slices.Equal(served, slices.Sorted(slices.Values(described))) {
		t.Errorf("served:\n%q\ndescribed:\n%q", served, described)
	}
}

// resolve follows a reference, and joins the parts of an allOf.
func (d description) resolve(s *schema) schema {
	if s.Ref != "" {
		return d.resolve(d.Components.Schemas[path.Base(s.Ref)])
	}
	if s.AllOf == nil {
		return *s
	}
	joined := schema{Type: "object", Properties: map[string]*schema{}}
	for _, part := range s.AllOf {
		maps.Copy(joined.Properties, d.resolve(part).Properties)
		joined.Required = append(joined.Required, d.resolve(part).Required...)
	}
	return joined
}

// compare lists where a schema and the JSON of a Go type differ. An object without properties is opaque.
func (d description) compare(where string, described *schema, typ reflect.Type) (faults []string) {
	s := d.resolve(described)
	if typ.Kind() == reflect.Pointer {
		typ = typ.Elem()
	}
	want := map[reflect.Kind]string{reflect.String: "string", reflect.Bool: "boolean", reflect.Int: "integer", reflect.Int32: "integer", reflect.Int64: "integer",
		reflect.Uint64: "integer", reflect.Float64: "number", reflect.Slice: "array", reflect.Struct: "object", reflect.Map: "object"}[typ.Kind()]
	if typ == reflect.TypeFor[time.Time]() || typ == reflect.TypeFor[tlog.Hash]() {
		want = "string"
	}
	switch {
	case s.Type != want:
		return []string{fmt.Sprintf("%s is a %s, described as %s", where, typ, s.Type)}
	case want == "array":
		return d.compare(where+"[]", s.Items, typ.Elem())
	case s.Properties == nil:
		return nil
	}
	left := maps.Clone(s.Properties)
	for _, field := range reflect.VisibleFields(typ) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" || name == "-":
		case left[name] == nil:
			faults = append(faults, where+"."+name+" is not described")
		case slices.Contains(s.Required, name) != (options == ""):
			faults = append(faults, where+"."+name+" is wrongly listed in required, or missing there")
		default:
			faults = append(faults, d.compare(where+"."+name, left[name], field.Type)...)
		}
		delete(left, name)
	}
	for name := range left {
		faults = append(faults, where+"."+name+" is described and does not exist")
	}
	return faults
}

func TestAnswersAreDescribed(t *testing.T) {
	d := describe(t)
	for name, answer := range map[string]any{"Status": client.Status{}, "Error": client.Error{}, "Clusters": explain.Clusters{}, "Answer": explain.Answer{},
		"OpsRollouts": explain.OpsRollouts{}, "Timeline": explain.Timeline{}, "Logs": explain.Logs{}, "PostMortem": postmortem.Report{}, "Report": explain.Report{}, "Moment": explain.Moment{},
		"OpPlan": dryrun.Plan{}, "Undo": dryrun.Undo{}, "Sent": client.Sent{}, "Objects": client.Objects{}, "Viewer": Viewer{}, "Lanes": explain.Lanes{}, "AuditPage": audit.PageJSON{}, "SignedHead": audit.SignedHead{}, "Verification": proof.Report{}} {
		for _, fault := range d.compare(name, &schema{Ref: name}, reflect.TypeOf(answer)) {
			t.Error(fault)
		}
	}
	if faults := d.compare("Status", &schema{Ref: "Status"}, reflect.TypeFor[client.Error]()); len(faults) == 0 {
		t.Error("an Error passes for a Status")
	}
}

const twoNamespaces = `
{"kind": "Cluster", "metadata": {"namespace": "a", "name": "db"}, "status": {"phase": "Running"}}
{"kind": "OpsRequest", "metadata": {"namespace": "a", "name": "halt", "creationTimestamp": "2026-01-31T09:00:00Z"}, "spec": {"clusterName": "db", "type": "Stop"}}
{"kind": "OpsRequest", "metadata": {"namespace": "b", "name": "halt", "creationTimestamp": "2026-01-31T09:00:00Z"}, "spec": {"clusterName": "db", "type": "Stop"}}
`

func TestRequests(t *testing.T) {
	file, err := dump.Read([]byte(twoNamespaces))
	if err != nil {
		t.Fatal(err)
	}
	views, err := replay.Play(t.Context(), file)
	if err != nil {
		t.Fatal(err)
	}
	handler := NewHandler(Options{Views: views})
	for _, c := range []struct {
		request string
		status  int
		text    string
	}{
		{"GET /readyz", 200, "ok"},
		{"GET /api/v1/openapi.yaml", 200, "openapi: 3"},
		{"GET /api/v1/status", 200, `"ready":true`},
		{"GET /api/v1/clusters", 200, `"exists":true,"phase":"Running","unfinished":1`},
		{"GET /api/v1/clusters?namespace=b", 200, `{"items":[{"namespace":"b","name":"db","exists":false`},
		{"GET /api/v1/clusters?namespace=c", 200, `{"items":[]}`},
		{"GET /api/v1/why", 200, "no ops controller has picked it up"},
		{"GET /api/v1/why?namespace=c", 200, `"items":[]`},
		{"GET /api/v1/timeline?op=halt&namespace=a", 200, "Stop submitted"},
		{"GET /api/v1/lanes?op=halt&namespace=a", 200, `"object":"OpsRequest/halt"`},
		{"GET /api/v1/logs?cluster=db&namespace=a", 200, `{"items":[],"note":"Pods' logs are kept only by`},
		{"GET /api/v1/report?op=halt&namespace=a&logs=true", 200, `"object":"OpsRequest/halt","text":"Stop submitted"`},
		{"GET /api/v1/audit?name=AL", 200, `"name":"halt"`},
		{"GET /api/v1/audit?name=stop", 200, `"items":[]`},
		{"GET /api/v1/viewer", 200, `"user":"","allNamespaces":true`},
		{"GET /api/v1/audit?words=true", 200, `"words":{"who":"(unknown)"`},
		{"GET /api/v1/replay", 200, `"decisions":2,"diverged":0`},
		{"GET /api/v1/moment?cluster=db&namespace=a", 200, `"plan":`},
		{"GET /api/v1/records/1", 200, `"type":"epoch"`},
		{"POST /api/v1/what-if?namespace=a {kind: OpsRequest, metadata: {name: halt}, spec: {force: true}}", 200, `"field":"spec.force"`},
		{"GET /api/v1/audit?namespace=a&type=stop&actor=", 200, `"name":"halt"`},
		{"GET /api/v1/audit.csv?namespace=b", 200, "Op,Stop,b,db,halt"},

		{"GET /api/v1/logs", 400, "name an op or a Cluster"},
		{"GET /api/v1/report", 400, "name an op or a Cluster"},
		{"GET /api/v1/report?cluster=db&namespace=a&since=2026-02-01&until=2026-01-01", 400, "the period is empty"},
		{"GET /api/v1/audit?since=noon", 400, "since: "},
		{"GET /api/v1/audit.csv?where=1", 400, "true or false"},
		{"GET /api/v1/export", 400, "no log behind this server"},
		{"GET /api/v1/why?op=halt", 400, "several namespaces (a, b)"},
		{"GET /api/v1/why?now=noon", 400, "now: "},
		{"GET /api/v1/timeline?op=halt&namespace=a&limit=10001", 400, "from 1 to 10000"},
		{"GET /api/v1/timeline?op=halt&namespace=a&verbose=very", 400, "neither true nor false"},
		{"GET /api/v1/replay?cursor=x", 400, "not a cursor"},
		{"GET /api/v1/records/first", 400, "not a record number"},
		{"POST /api/v1/what-if?namespace=a {kind: Pod, metadata: {name: nosuch}}", 400, "no such object"},
		{"POST /api/v1/what-if?namespace=a " + strings.Repeat("#", replay.MaxPatchBytes+1), 400, "1 MiB"},
		{"GET /api/v1/why?op=nosuch", 404, "nosuch"},
		{"GET /api/v1/records/999", 404, "999"},
		{"GET /api/v1/moment?at=999", 404, "no record 999"},
		{"GET /api/v2/why", 404, "openapi.yaml"},
		{"DELETE /api/v1/records/1", 405, "takes GET"},
		{"POST /api/v1/why", 405, "takes GET"},
	} {
		parts := append(strings.SplitN(c.request, " ", 3), "")
		got := httptest.NewRecorder()
		handler.ServeHTTP(got, httptest.NewRequest(parts[0], "http://localhost"+parts[1], strings.NewReader(parts[2])))
		body := got.Body.String()
		if got.Code != c.status || !strings.Contains(body, c.text) || c.status != 200 && !json.Valid(got.Body.Bytes()) {
			t.Errorf("%.80s: %d %s", c.request, got.Code, body)
		}
		// A moment holds records, whose lists are their own.
		if strings.Contains(body, ":null") && !strings.Contains(body, `"plan":`) {
			t.Errorf("%.80s has a null: %s", c.request, body)
		}
	}

	got := httptest.NewRecorder()
	handler.ServeHTTP(got, httptest.NewRequest(http.MethodGet, "http://db.example/api/v1/why", nil))
	if got.Code != http.StatusForbidden {
		t.Errorf("under another host name: %d %s", got.Code, got.Body)
	}
}
