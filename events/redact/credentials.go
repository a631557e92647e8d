package redact

import (
	"regexp"
	"slices"
	"strings"

	"github.com/opslog/opslog/events/record"
)

// A span is the bytes of a text that hold a credential.
type span struct{ from, to int }

// findCredentials returns the credentials that a text gives away by their form or by what stands before them.
// Where it cannot tell, it takes a word too many.
func findCredentials(text string) []span {
	// Most strings of a manifest are short names.
	if len(text) < shortestToken && !strings.ContainsAny(text, " \t=:>%(") {
		return nil
	}
	lower := lowerASCII(text)
	found := slices.Concat(namedCredentials(text), vendorTokens(text, lower))
	for _, r := range rules {
		if containsAny(lower, r.keywords...) {
			found = append(found, r.find(text)...)
		}
	}
	return slices.DeleteFunc(found, func(s span) bool { return placeholder.MatchString(text[s.from:s.to]) })
}

// Parts of the expressions below.
const (
	// quoted ends with the line if its closing quote was cut off. Its quotes may be escaped, as in text that was quoted in turn.
	quoted = `\\+"(?:[^\\\n]|\\+[^"\\\n])*(?:\\+")?|"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.|'')*'?|` + "`[^`\\n]*`?"
	// word is what a shell would take for one.
	word = `(?:(?:` + quoted + `)(?:[^\s,;:)\]}"]\S*)?|\S+)`
	// gap separates arguments, on a command line or in a list.
	gap = `(?:\\*["'],?[ \t]*|[ \t]+(?:\\\n[ \t]*)?)`
	// flagStart precedes a flag.
	flagStart = `[\s"',\[]`
	colour    = `(?:\x1b\[[\d;]*m)*`
)

// placeholder matches what programs print in place of a credential, and what we do.
var placeholder = regexp.MustCompile(`(?i)^[\\"'(\[<]*(?:|yes|no|true|false|on|off|null|nil|none|required|requested|\*+|redacted|` +
	record.DigestPattern.String() + `)[\\"')\]>}.,;]*$`)

// A rule's groups are credentials. Its expression runs only on text that holds one of its keywords.
type rule struct {
	keywords []string
	// after, if set, must match earlier in the line.
	after, pattern *regexp.Regexp
}

func newRule(keywords, after, pattern string) rule {
	r := rule{keywords: strings.Fields(keywords), pattern: regexp.MustCompile(pattern)}
	if after != "" {
		r.after = regexp.MustCompile(`(?i)(?:` + after + `)((?:\\\n|[^\n])*)`)
	}
	return r
}

func (r rule) find(text string) (found []span) {
	if r.after == nil {
		return groups(r.pattern, text, span{0, len(text)})
	}
	for _, rest := range groups(r.after, text, span{0, len(text)}) {
		found = append(found, groups(r.pattern, text, rest)...)
	}
	return found
}

func groups(pattern *regexp.Regexp, text string, within span) (found []span) {
	for _, m := range pattern.FindAllStringSubmatchIndex(text[within.from:within.to], -1) {
		for i := 2; i < len(m); i += 2 {
			if m[i] < m[i+1] {
				found = append(found, span{within.from + m[i], within.from + m[i+1]})
			}
		}
	}
	return found
}

// rules holds the forms in which no telling name stands just before the credential.
var rules = []rule{
	// URLs and DSNs. A password may hold a slash or an @, but a port or an image's tag is none.
	newRule("@", "", `://([^\s/"']+)@`),
	newRule("@", "", `://([^\s/"':@]*:\d*[^\s\d/]\S*)@`),
	newRule("@", "", `\w:([^\s/:]\S*)@(?:tcp\w*\(|unix\(|\(|/)`),
	newRule("@", "", `(?:^|[\s"'=(\[])[\w.-]+:([^\s/:]\S*)@(?:[^\ss]|s[^h]|sh[^a]|sha\D)`),
	newRule("sqlplus jdbc:oracle rman expdp impdp", `sqlplus|jdbc:oracle:\w+:|rman |expdp|impdp`, `\w/(\S+)@`),
	newRule("sig", "", `(?i)[?&](?:sig|[\w-]*signature)=([^\s&"']+)`),
	newRule(":5432: :*:", "", `(?m)(?:^|[\s"'])[\w.*-]+:(?:5432|\*):[\w*-]+:[\w*-]+:(\S+)`),

	// Short flags, which mean a password only to some programs.
	newRule("mysql maria", `mysql|maria`, flagStart+`-p(`+word+`)`),
	newRule("mongo sshpass login cqlsh cypher-shell xtrabackup", `mongo|sshpass|login|cqlsh|cypher-shell|xtrabackup`,
		flagStart+`-p(?:=|`+gap+`)?(`+word+`)`),
	newRule("-u", flagStart+`(?:-u|--user)`, flagStart+`-p(?:`+gap+`(\d*[^\s\d"',-]\S*|`+quoted+`)|([^\s"',]\S*))`),
	newRule("redis valkey keydb", `(?:redis|valkey|keydb)-(?:cli|benchmark)`, flagStart+`-a`+gap+`(`+word+`)`),
	newRule("sqlcmd bcp", `sqlcmd|bcp `, flagStart+`(?-i:-P)`+gap+`?(`+word+`)`),
	newRule("ldap", `ldap[a-z]+ `, flagStart+`-w`+gap+`?(`+word+`)`),
	newRule("-u", "", flagStart+`(?:-u|--user|--proxy-user)(?:=|`+gap+`)?\\*(?:["'][\w.@-]+:([^"'\n]+)|[\w.@-]+:(\S+))`),
	newRule("rabbitmqctl", `rabbitmqctl`, `(?:add_user|change_password|authenticate_user) +\S+ +(`+word+`)`),
	newRule("mysqladmin mariadb-admin", `mysqladmin|mariadb-admin`, ` password +(`+word+`)`),
	newRule("htpasswd", "", `htpasswd +-\w*b\w* +(?:\S+ +){1,2}(`+word+`)`),
	newRule("etcdctl", `etcdctl`, `user +add +[\w.-]+:(\S+)`),

	// Kafka's JAAS, and a pair in Python or a call.
	newRule("loginmodule", "", `\buser_[\w.-]+[ \t]*=[ \t]*(`+word+`)`),
	newRule("passw secret token", "", `(?i)\(\s*\\*["'](?:password|passwd|secret|token)\\*["']\s*,\s*(`+quoted+`)`),

	// SQL, and MongoDB's shell.
	newRule("identified", "", `(?i)\bidentified\s+(?:(?:with|via)\s+\S+\s+)?(?:by|as|using)\s+(?:password\s*\(?\s*|values\s+)?(`+word+`)`+
		`(?:\s+replace\s+(`+word+`))?`),
	newRule("password", "", `(?i)\bset\s+password\s+for\s+\S+\s*=\s*(?:password\s*\()?(`+word+`)`),
	newRule("password", "", `(?i)password\s*\(\s*(`+quoted+`)(?:\s*,\s*(`+quoted+`))?`),
	newRule("auth", "", `(?i)\.auth(?:enticate)?\(\s*(?:`+quoted+`)\s*,\s*(`+quoted+`)`),

	// Redis.
	newRule("auth", "", `(?m)(?:\bAUTH\\*["']?|(?:^|> |redis-cli .*)auth|(?i:auth)['`+"`"+`], with args beginning with:)`+
		`[ \t]+(`+word+`)(?:,?[ \t]+(`+word+`))?`),
	newRule("auth", "", `"auth\\*" +(`+quoted+`)(?: +(`+quoted+`))?`),
	newRule("auth-pass", "", `auth-pass[ \t]+(`+word+`)(?:[ \t]+(`+word+`))?`),
	newRule("user acl", `user|acl`, `[\s"'](?:[><]([^\s>=&/<]\S*)|[#!]([0-9a-f]{64}))`),

	// HTTP.
	newRule("authorization", "", `(?i)authorization[\\"']*\s*[:=][\s\\"'\[]*(?:basic|bearer|token|negotiate|ntlm|apikey)\s+(\S+)`),
	newRule("authorization", "", `(?i)authorization: +(?:digest|aws4-\S+) +([^\n]+)`),
	newRule("bearer", "", `(?i)\bbearer\s+([a-z]*[\d_.~+/=-][\w.~+/=-]{5,}|[a-z]{16,})`),
	newRule("basic", "", `\bBasic +([A-Za-z0-9+/]{4,}[0-9A-Z+/][A-Za-z0-9+/]{2,}={0,2})`),
	newRule("cookie", "", `(?i)\bcookie: +(\S+=[^\n]+)`),

	// Keys, also where only the start or the end was kept, and hashes of passwords.
	newRule("private key", "", `(?s)-----BEGIN[A-Z ]* PRIVATE KEY[A-Z ]*-----(.*?)(?:-----END|$)`),
	newRule("private key", "", `((?:[A-Za-z0-9+/=]+(?:\s|\\n)+)+)-----END[A-Z ]* PRIVATE KEY`),
	newRule("scram- $2 $5$ $6$ $argon2", "", `(SCRAM-SHA-\d+\$\S+|\$(?:2[aby]|[56]|argon2\w+)\$[\w./$=,+]{20,})`),
	newRule("md5 *", "", `(\bmd5[0-9a-f]{32}\b|\*[0-9A-F]{40}\b)`),

	// Sentences.
	newRule("password", "", `(?i)password (?:is generated )?(?:for|of) [^\n]{1,80}?(?::| is:?) +(`+generatedWord+`)`),
}

// generatedWord is a word that no sentence would have.
const generatedWord = `(?:` + quoted + `|(?-i:[A-Za-z][a-z]*(?:[A-Z\d]|[^\sA-Za-z]\S)|[^\sA-Za-z])\S*)`

// lowerASCII keeps every byte in its place.
func lowerASCII(text string) string {
	lower := []byte(text)
	for i, b := range lower {
		if 'A' <= b && b <= 'Z' {
			lower[i] = b + 'a' - 'A'
		}
	}
	return string(lower)
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
