package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/test/harness"
)

func TestPasswordReachesThePodButNotTheDataFolder(t *testing.T) {
	e, db := harness.Serial(t), harness.Etcd
	// Random text has no repeats, so compression would leave it readable.
	password := rand.Text()
	e.Create(db, "      replicas: 3\n", "      replicas: 3\n      env: [{name: ROOT_PASSWORD, value: "+password+"}]\n")
	// kubectl apply copies the whole object, password and all, into an annotation.
	e.KubectlWith(e.Kubectl("get", "cluster", db.Cluster, "-o", "yaml"), "apply", "-f", "-")
	op := e.AwaitSucceed(e.Submit("restart", db), "3/3").Name

	pods := e.Pods(db)
	equal(t, "pods", len(pods), 3)
	for _, pod := range pods {
		if env := pod.Spec.Containers[0].Env; !slices.Contains(env, corev1.EnvVar{Name: "ROOT_PASSWORD", Value: password}) {
			t.Errorf("pod %s lacks the password: %v", pod.Name, env)
		}
	}

	places := map[string][]byte{"the timeline": []byte(e.Opslog("timeline", op, "-o", "json"))}
	e.StopEngine()
	places["the engine's output"] = e.Engine.Log()
	e.Must(filepath.WalkDir(e.Data, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			places[path], err = os.ReadFile(path)
		}
		return err
	}))
	dump := []byte(dumpViews(e))
	places["the views"] = dump
	if !bytes.Contains(dump, []byte("ROOT_PASSWORD")) {
		t.Error("the views lack even the variable's name, so this search proves nothing")
	}
	for place, content := range places {
		for _, form := range spellings(password) {
			if bytes.Contains(content, form) {
				t.Errorf("%s holds the password, as %s", place, form)
			}
		}
	}
}

// spellings returns text as it is, and as it appears inside base64 at each alignment.
func spellings(text string) [][]byte {
	forms := [][]byte{[]byte(text)}
	for skip := range 3 {
		rest := text[skip:]
		forms = append(forms, base64.StdEncoding.AppendEncode(nil, []byte(rest[:len(rest)/3*3])))
	}
	return forms
}
