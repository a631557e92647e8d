package kube

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"

	"k8s.io/client-go/rest"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
)

func TestPasswordFollowsItsPolicy(t *testing.T) {
	policy := appsv1.PasswordGenerationPolicy{Length: 20, NumDigits: new(int32(5)), NumSymbols: 3, SymbolCharacters: "é-", LetterCase: "UpperCases"}
	text := password(policy)
	for class, want := range map[string]int{".": 20, "[0-9]": 5, "[é-]": 3, "[A-Z]": 12} {
		if got := len(regexp.MustCompile(class).FindAllString(text, -1)); got != want {
			t.Errorf("%s has %d of %s, want %d", text, got, class, want)
		}
	}
	if password(policy) == text {
		t.Error("the same password came twice")
	}
}

func TestFilesOfADefinition(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Path != "/apis/apps.kubeblocks.io/v1/componentdefinitions/db" {
			w.WriteHeader(http.StatusNotFound)
			fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 404, "message": "there is none"}`)
			return
		}
		fmt.Fprint(w, `{"apiVersion": "apps.kubeblocks.io/v1", "kind": "ComponentDefinition", "metadata": {"name": "db",
			"annotations": {"opslog.io/template.scripts.start.sh": "run", "opslog.io/template.config.my.cnf": "other"}}}`)
	}))
	defer server.Close()
	actor, err := New(&rest.Config{Host: server.URL}, nil)
	if err != nil {
		t.Fatal(err)
	}
	files, _, err := actor.files(t.Context(), record.Ref{Kind: record.KindComponentDefinition, Name: "db"}, "scripts")
	if err != nil || !maps.Equal(files, map[string]string{"start.sh": "run"}) {
		t.Errorf("got %v, %v", files, err)
	}
	_, _, err = actor.files(t.Context(), record.Ref{Kind: record.KindComponentDefinition, Name: "absent"}, "scripts")
	if err == nil || err.Error() != "there is none" {
		t.Errorf("got %v, want the server's words", err)
	}
}
