package dumper

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/opslog/opslog/events/record"
)

// withhold takes out, in place, what a log may hold and a public report may not:
// where a database can be reached, its users' mail addresses, and the Clusters that Backups were made of.
func withhold(objects []*record.Object) {
	private := sets.New[string]()
	for _, o := range objects {
		if o.Backup != nil {
			o.Backup.Cluster, o.Backup.Password = nil, ""
		}
		// That a Service has an address is all that matters.
		if o.Service != nil {
			private.Insert(o.Service.Addresses...)
			o.Service.Addresses = slices.Repeat([]string{record.Redacted}, len(o.Service.Addresses))
		}
		for key, user := range o.Annotations {
			if isStamp(key) && strings.Contains(user, "@") {
				private.Insert(user)
			}
		}
	}
	if len(private) == 0 {
		return
	}
	var quoted []string
	for text := range private {
		quoted = append(quoted, regexp.QuoteMeta(text))
	}
	pattern := regexp.MustCompile(`\b(?:` + strings.Join(quoted, "|") + `)\b`)
	pattern.Longest()
	for _, o := range objects {
		if o.Manifest != nil {
			o.Manifest = pattern.ReplaceAllLiteral(o.Manifest, []byte(record.Redacted))
		}
		if o.Event != nil {
			o.Event.Message = pattern.ReplaceAllLiteralString(o.Event.Message, record.Redacted)
		}
		for key, value := range o.Annotations {
			o.Annotations[key] = pattern.ReplaceAllLiteralString(value, record.Redacted)
		}
	}
}

// isStamp reports whether an annotation names a user, as opslog.io/edited-by does.
func isStamp(key string) bool {
	return strings.HasPrefix(key, "opslog.io/") && strings.HasSuffix(strings.TrimSuffix(key, record.SenderSuffix), "-by")
}
