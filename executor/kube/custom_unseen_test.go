package kube

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/opslog/opslog/events/convert"
	"github.com/opslog/opslog/events/record"
)

func TestATaskWithEventsIsCalledRemovedOnlyIfAReadAgrees(t *testing.T) {
	objects := map[string]string{
		"op":     `{"metadata": {"uid": "u"}, "spec": {"custom": {"components": [{"componentName": "db"}]}}}`,
		"def":    `{"metadata": {"name": "def"}, "spec": {"actions": [{"name": "job", "workload": {"type": "Job"}}]}}`,
		"events": `{"apiVersion": "v1", "kind": "EventList", "items": [{"reason": "SuccessfulCreate"}]}`,
	}
	for code, want := range map[int]record.Failure{
		http.StatusNotFound:            {Class: record.FailureUnmet, Message: "was removed"},
		http.StatusInternalServerError: {Class: record.FailureUnreachable, Message: "no Job for you"},
		http.StatusForbidden:           {Class: record.FailureUnreachable, Message: "no Job for you"},
	} {
		t.Run(http.StatusText(code), func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				if object, found := objects[path.Base(r.URL.Path)]; found {
					fmt.Fprint(w, object)
					return
				}
				w.WriteHeader(code)
				fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": %d, "message": "no Job for you"}`, code)
			}))
			defer server.Close()
			actor, err := New(&rest.Config{Host: server.URL}, convert.New(nil))
			if err != nil {
				t.Fatal(err)
			}
			job := record.Ref{Kind: record.KindJob, Namespace: "ns", Name: "task"}
			create := customStep(record.VerbCreate, job, record.CustomStep{Action: "job"})
			create.Body = []byte(`{}`)
			checkFailure(t, actor, create, want.Class, want.Message)
		})
	}
}
