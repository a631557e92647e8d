package client

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The API server's proxy does not tell an engine who is asking. So a client makes a secret, and creates an Event that
// holds the secret's hash and says who the user is. The chart's admission policy refuses an Event that names anyone
// but its author. The client then sends the secret, which is of no use anywhere else, and the engine reads the Event.
//
// The policy, in deploy/chart/templates/login.yaml, must split the annotations exactly as LoginUser does.
const (
	// HeaderLogin carries the secret.
	HeaderLogin = "Opslog-Login"
	// FalseLogin is in the policy's answer to a login that names someone else.
	FalseLogin = "a login must name exactly the user who creates it"

	hashAnnotation   = "opslog.io/hash"
	userAnnotation   = "opslog.io/user"
	uidAnnotation    = "opslog.io/uid"
	groupsAnnotation = "opslog.io/groups"
	extraAnnotation  = "opslog.io/extra"
)

// loginHash depends on the Service, so that one engine cannot use a secret at another.
func loginHash(service types.NamespacedName, secret string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(service.String()+"\n"+secret)))
}

// LoginName names the Event of a secret. There are only 65,536 names, so logins cannot fill etcd, and many secrets share one.
func LoginName(service types.NamespacedName, secret string) string {
	return "opslog-login-" + loginHash(service, secret)[:4]
}

// IsLoginOf reports whether an Event was made for this very secret.
func IsLoginOf(event *eventsv1.Event, service types.NamespacedName, secret string) bool {
	return event.Annotations[hashAnnotation] == loginHash(service, secret)
}

// LoginEvent returns the Event by which a secret stands for a user.
func LoginEvent(service types.NamespacedName, secret string, user authenticationv1.UserInfo) *eventsv1.Event {
	var extra []string
	for _, key := range slices.Sorted(maps.Keys(user.Extra)) {
		extra = append(extra, strings.Join(append([]string{key}, user.Extra[key]...), "\t"))
	}
	return &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: LoginName(service, secret), Annotations: map[string]string{
			hashAnnotation:   loginHash(service, secret),
			userAnnotation:   user.Username,
			uidAnnotation:    user.UID,
			groupsAnnotation: strings.Join(user.Groups, "\n"),
			extraAnnotation:  strings.Join(extra, "\n"),
		}},
		EventTime: metav1.NowMicro(), Type: corev1.EventTypeNormal, Reason: "Login", Action: "Login",
		ReportingController: "opslog.io/login", ReportingInstance: "cli",
		Regarding: corev1.ObjectReference{Kind: "Service", Namespace: service.Namespace},
	}
}

// LoginUser returns the user whom an Event names.
func LoginUser(event *eventsv1.Event) authenticationv1.UserInfo {
	claims := event.Annotations
	user := authenticationv1.UserInfo{
		Username: claims[userAnnotation], UID: claims[uidAnnotation], Groups: strings.Split(claims[groupsAnnotation], "\n"),
		Extra: map[string]authenticationv1.ExtraValue{},
	}
	if claims[extraAnnotation] == "" {
		return user
	}
	for line := range strings.SplitSeq(claims[extraAnnotation], "\n") {
		row := strings.Split(line, "\t")
		user.Extra[row[0]] = row[1:]
	}
	return user
}
