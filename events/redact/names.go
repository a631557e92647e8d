package redact

import (
	"regexp"
	"slices"
	"strings"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
)

const ownPrefix = "opslog.io/"

var (
	secretStems = []string{
		"password", "passwd", "passphrase", "secret", "token", "credential", "authorization",
		"masterauth", "jaas", "apikey", "accesskey", "privatekey",
	}
	// These count only at the end of a word, as in MYSQL_PWD or requirepass, but not keydb.
	secretEndings = []string{"pwd", "pass", "key", "dsn", "seed", "salt", "creds", "cookie"}
	nameWord      = regexp.MustCompile(`[A-Z]*[a-z]+|[A-Z]+`)

	// userinfo also matches the user:password@host of a DSN, which has no scheme.
	userinfo = regexp.MustCompile(`(?://([^\s/@:]+)|:([^\s@]+))@(sha\d+:)?`)
	// assignment matches a password in a query string, a flag or a properties file.
	assignment = regexp.MustCompile(`(?i)(?:password|passwd|pwd|secret|token|api_?key)=["']?([^\s"'&;]+)`)
	// variable matches text that only refers to a variable, in Kubernetes, a shell or a template.
	variable = regexp.MustCompile(`^["']?(\$\(\w+\)|\$\{\w+\}|\$[A-Z][A-Z0-9_]*|\{\{.*\}\})["']?$`)
)

// suggestsSecret reports whether the name of a variable, parameter or field suggests a secret value.
// It is wider than endsInCredential, and takes tokenTTL too: a digest that a manifest did not need is filled in again.
func suggestsSecret(name string) bool {
	lower := strings.ToLower(name)
	if containsAny(lower, secretStems...) || hasSuffix(name, "_AUTH", "_PW") {
		return true
	}
	if !containsAny(lower, secretEndings...) {
		return false
	}
	return slices.ContainsFunc(nameWord.FindAllString(name, -1), func(word string) bool {
		return hasSuffix(strings.ToLower(word), secretEndings...)
	})
}

// LooksSecret reports whether a named value should be kept off a screen. A digest should, since it is not the value.
func LooksSecret(name, value string) bool {
	return suggestsSecret(name) || ScrubForms(value) != value || strings.Contains(value, record.DigestPrefix)
}

// inlinePasswords returns the passwords of a URL, a DSN or an assignment. A manifest's text that has one
// becomes a plain digest. findCredentials knows more forms, and its finds add an outline to the digest,
// so moving a form from here to there would change what is recorded, and with it the revisions of pods.
func inlinePasswords(text string) []string {
	var found []string
	if strings.Contains(text, "@") {
		for _, m := range userinfo.FindAllStringSubmatch(text, -1) {
			if m[3] != "" {
				continue // An image's tag and digest.
			}
			secret := m[1] + m[2]
			if afterScheme, ok := strings.CutPrefix(secret, "//"); ok {
				secret = afterScheme[strings.Index(afterScheme, ":")+1:]
			}
			found = append(found, secret)
		}
	}
	if strings.Contains(text, "=") {
		for _, m := range assignment.FindAllStringSubmatch(text, -1) {
			found = append(found, m[1])
		}
	}
	return found
}

// referenceField reports whether a field, with all beneath it, names or selects
// something, or holds quantities. Planners read these, and they hold no secret.
func referenceField(field string) bool {
	switch field {
	case "valueFrom", "envFrom", "selector", "labels", "matchLabels", "matchLabelKeys", "mismatchLabelKeys",
		"matchExpressions", "matchFields", "tolerations", "topologyKey", "matchingKey", "objectKey", "keyValueDelimiter",
		"imagePullSecrets", "serviceAccountToken", "ownerReferences", "images", "requests", "limits", "overhead":
		return true
	}
	return hasSuffix(field, "Ref", "Selector")
}

// namingField reports whether a field that holds a string names an object or a file.
func namingField(field string) bool {
	return field == "name" || field == "namespace" || field == "path" ||
		hasSuffix(field, "Name", "Names", "Namespace", "File", "Path", "Policy")
}

func envField(field string) bool {
	return field == "env" || field == "envs" || hasSuffix(field, "Env", "Envs")
}

// harmlessAnnotation reports whether an object's own annotation is known to
// hold no secret. Any other may be some tool's copy of the manifest.
func harmlessAnnotation(key string) bool {
	switch key {
	case apis.AnnotationOpsQueue, apis.AnnotationDependsOn, apis.AnnotationLenientNames, apis.AnnotationAPIVersion, apis.AnnotationRestart,
		"kubeblocks.io/reconcile", "kubeblocks.io/generation", "apps.kubeblocks.io/skip-immutable-check",
		"apps.kubeblocks.io/skip-pre-terminate", "operations.kubeblocks.io/related-ops", "operations.kubeblocks.io/queue-end-time",
		"operations.kubeblocks.io/disable-ha", "operations.kubeblocks.io/ignore-role-check",
		"meta.helm.sh/release-name", "meta.helm.sh/release-namespace", "helm.sh/resource-policy", apis.AnnotationShardAntiAffinity,
		"argocd.argoproj.io/tracking-id", "argocd.argoproj.io/sync-wave":
		return true
	}
	return strings.HasPrefix(key, ownPrefix)
}

func hasSuffix(s string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(s, suffix) })
}

var (
	// quantity matches a number, a size, a duration or a percentage.
	quantity = regexp.MustCompile(`(?i)^[+-]?(\d{1,20})(?:\.\d{1,9})?( ?(?:[kmgtp]i?b?|b|[num]?s|min|[hd%]))?$`)
	// keywords are the switches and levels of common databases.
	keywords = strings.Fields(`on off true false yes no enabled disabled none auto default always never everysec
		debug verbose info notice warning warn error row mixed statement full minimal replica logical local remote_write remote_apply
		read-uncommitted read-committed repeatable-read serializable utf8 utf8mb4 latin1 utc o_direct fsync
		noeviction allkeys-lru allkeys-lfu allkeys-random volatile-lru volatile-lfu volatile-random volatile-ttl`)
)

// harmlessSetting reports whether the value of a parameter or a variable cannot be a secret, so that an audit may show it.
func harmlessSetting(name, value string) bool {
	if endsInCredential(name) {
		return false
	}
	if len(value) > 2 && strings.ContainsRune(`"'`, rune(value[0])) && value[len(value)-1] == value[0] {
		value = value[1 : len(value)-1]
	}
	if m := quantity.FindStringSubmatch(value); m != nil {
		// key_buffer_size and password_history only mention a secret, but under such a name a longer number could be a PIN.
		return !suggestsSecret(name) || m[2] != "" || len(m[1]) < minScrubbed || hasSuffix(lowerASCII(name), "size", "bytes")
	}
	return slices.Contains(keywords, lowerASCII(value))
}
