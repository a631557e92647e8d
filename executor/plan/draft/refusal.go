package draft

import (
	"regexp"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/events/record/wait"
	"github.com/opslog/opslog/store/view"
)

// refusers tells from an API server's error what has refused a write. The first group is its name.
var refusers = []struct {
	by, kind string
	says     *regexp.Regexp
}{
	// A webhook's own words may quote any of the others.
	{"webhook", "Webhook", regexp.MustCompile(`(?:admission|calling) webhook "([^"]+)"`)},
	{"policy", "ValidatingAdmissionPolicy", regexp.MustCompile(`ValidatingAdmissionPolicy '([^']+)'`)},
	{"quota", "ResourceQuota", regexp.MustCompile(`exceeded quota: ([\w.-]+)`)},
	{"quotaTerms", "ResourceQuota", regexp.MustCompile(`failed quota: ([\w.-]+)`)},
	{"limitRange", "LimitRange", regexp.MustCompile(`()(?:usage|limit to request ratio) per (?:Container|Pod|PersistentVolumeClaim) is`)},
	{"podSecurity", "PodSecurity", regexp.MustCompile(`violates PodSecurity "([^"]+)"`)},
	{"serviceAccount", "ServiceAccount", regexp.MustCompile(`serviceaccounts? "([^"]+)" not found`)},
	{"class", "PriorityClass", regexp.MustCompile(`no PriorityClass with name (\S+) was found`)},
	{"class", "RuntimeClass", regexp.MustCompile(`RuntimeClass "([^"]+)" not found`)},
	{"escalation", "User", regexp.MustCompile(`user "([^"]+)" .*is attempting to grant RBAC permissions not currently held`)},
	{"rbac", "User", regexp.MustCompile(`User "([^"]+)" cannot`)},
}

// Refuser returns the facts that say what has refused a write, if its error shows that.
func Refuser(v *view.View, message string) wait.Facts {
	for _, r := range refusers {
		found := r.says.FindStringSubmatch(message)
		if found == nil {
			continue
		}
		facts := wait.Facts{"by": r.by, wait.FactRoot: r.kind + "/" + found[1]}
		switch r.by {
		case "limitRange":
			facts[wait.FactRoot] = limitRange(v)
		case "class":
		default:
			facts["refuser"] = found[1]
		}
		return facts
	}
	return wait.Facts{}
}

// limitRange names the one that refuses, as far as the view can tell. The error does not.
func limitRange(v *view.View) string {
	if all := v.All(record.KindLimitRange); len(all) == 1 {
		return all[0].String()
	}
	return "LimitRange/*"
}
