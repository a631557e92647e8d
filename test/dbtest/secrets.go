package dbtest

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// CheckNoSecretLogged searches every record, and the engine's output, for the values of the namespace's Secrets.
// Known is a text that the search must be able to find.
func (s *Site) CheckNoSecretLogged(known string) {
	secrets, err := s.Clientset.CoreV1().Secrets(s.Namespace).List(s.T.Context(), metav1.ListOptions{})
	s.Must(err)
	var values [][]byte
	for _, secret := range secrets.Items {
		delete(secret.Data, corev1.BasicAuthUsernameKey)
		for _, value := range secret.Data {
			values = append(values, value, base64.StdEncoding.AppendEncode(nil, value))
		}
	}
	var logged []byte
	for seq := range s.Head() {
		var record json.RawMessage
		s.Must(s.Engine.Get(s.T.Context(), fmt.Sprint("/api/v1/records/", seq+1), &record))
		logged = append(logged, record...)
	}
	if len(values) == 0 || !bytes.Contains(logged, []byte(known)) {
		s.T.Fatalf("there are %d secret values, and the log as read lacks even %q", len(values), known)
	}
	for _, value := range values {
		if bytes.Contains(logged, value) || bytes.Contains(s.Engine.Log(), value) {
			s.T.Error("a generated secret is in the log")
		}
	}
}
