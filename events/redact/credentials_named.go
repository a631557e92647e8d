package redact

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// credentialEnding is for names in lower case. A name that only mentions a credential, as password_file does, has none.
	credentialEnding = regexp.MustCompile(`(?:pass(?:word|wd|phrase|code)?|pwd|secret|token|credentials?|creds|` +
		`auth|authorization|cookie|salt|` +
		`(?:api|access|secret|private|account|client|license|encryption|master|signing|shared|auth)[_.-]?key|_key|(?:^|[_.-])(?:pw|pin))` +
		`(?:[_.]?\d+|[_.-]?(?:hash|value|data|string|base64|b64|new|old|root|admin|prod))?$|^passwords?[_.-](?:for|of)[_.-]`)
	// aboutCredential ends the names that mention a credential and hold something else.
	aboutCredential = regexp.MustCompile(`(?:file|path|dir|name|names|ref|url|uri|id|type|mode|policy|length|lifetime|history|` +
		`interval|ttl|timeout|expiry|expired|count|size|enabled|required|encryption|algorithm|plugin|env|stdin|tokens)$`)
	// directive matches the settings that Redis and its like follow with a space and the value.
	directive = regexp.MustCompile(`(?:requirepass|masterauth|primaryauth|masterpass|sentinel-pass|key-file-pass)$`)

	// These match what follows a name.
	assigned = regexp.MustCompile(`^[\\"'\]]*` + colour + `[ \t]*(?::=|=>|=|%3[Dd]|\\u003[Dd])[ \t]*` + colour + `(` + word + `)`)
	labelled = regexp.MustCompile(`^[\\"'\]]*` + colour + `[ \t]*(?:(?:is|was) ?)?:[ \t]*` + colour + `(` + word + `)`)
	element  = regexp.MustCompile(`^(?: \w+="[^"<>]*")*>([^<>]+)</`)
	paired   = regexp.MustCompile(`(?i)^[\\"']*(?:</name>\s*<value>([^<]+)|(?:[,\s]|\\n)+[\\"']*value[\\"']*[:=][ \t]*(` + word + `))`)
	block    = regexp.MustCompile(`^:[ \t]*((?:[|>][+-]?)?(?:\r?\n[ \t]+[^\s:]+(?: [^\n:]*)?)+)(?:\r?\n|$)`)
	argument = regexp.MustCompile(`^` + gap + `(` + word + `)`)
	nextWord = regexp.MustCompile(`^[ \t]+(?:(?:is|was|to|set to) +)?([EN]?(?:` + quoted + `)|` + word + `)`)

	generated = regexp.MustCompile(`^` + generatedWord + `$`)
	random    = regexp.MustCompile(`[A-Za-z0-9]{8,}`)
)

// prose holds the words with which a message goes on after "password:" or "token:".
var prose = strings.Fields(`a access an and authentication bad can cannot connection context could dial does empty error expected expired
	failed file forbidden found get has in incorrect invalid is mismatch missing must no not open or permission post read required rpc
	secrets serviceaccounts should the timed timeout to too unable unauthorized unexpected unknown value was wrong`)

// endsInCredential reports whether a name says that its value is a credential.
// It is narrower than suggestsSecret, since it also judges free text, where what is cut out is lost.
func endsInCredential(name string) bool {
	lower := lowerASCII(name)
	return containsAny(lower, "pass", "pw", "secret", "token", "cred", "auth", "key", "cookie", "salt", "pin") &&
		credentialEnding.MatchString(lower) && !hasSuffix(lower, "bypass", "nopass", "oauth", "noauth", "wrongpass")
}

// mentionsCredential reports whether a name such as DB_PASSWORD_REPLICA may hold one. That counts only in an assignment.
func mentionsCredential(name string) bool {
	lower := lowerASCII(name)
	return containsAny(lower, "password", "passwd", "secret", "token") && !aboutCredential.MatchString(lower)
}

// namedCredentials returns the values that follow a credential's name:
// in a flag, an assignment, a config file, JSON, YAML, XML or SQL.
func namedCredentials(text string) (found []span) {
	for from := 0; from < len(text); {
		to := from
		for to < len(text) && inName(text[to]) {
			to++
		}
		value, ok := span{}, false
		switch name := text[from:to]; {
		// In "Secret/db-token: ..." the name is an object's.
		case name == "" || strings.HasSuffix(text[:from], "Secret/"):
		case endsInCredential(name), mentionsCredential(name) && assigned.MatchString(text[to:]):
			value, ok = valueAfter(text, span{from, to})
		}
		if ok {
			found, to = append(found, value), max(to, value.to-1)
		}
		from = to + 1
	}
	return found
}

func inName(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '_' || b == '-' || b == '.'
}

func valueAfter(text string, name span) (span, bool) {
	lower := lowerASCII(text[name.from:name.to])
	match := func(pattern *regexp.Regexp) (span, string) {
		m := pattern.FindStringSubmatchIndex(text[name.to:])
		for i := 2; i < len(m); i += 2 {
			if m[i] >= 0 {
				return span{name.to + m[i], name.to + m[i+1]}, text[name.to+m[i] : name.to+m[i+1]]
			}
		}
		return span{}, ""
	}
	for _, pattern := range []*regexp.Regexp{paired, element, block} {
		if at, value := match(pattern); value != "" {
			return at, true
		}
	}
	if at, value := match(assigned); value != "" {
		return toEndOfLine(text, name, at), true
	}
	if at, value := match(labelled); value != "" {
		// Kubernetes writes: secret "db" not found.
		namesObject := strings.HasPrefix(text[at.from:], `secret "`)
		return toEndOfLine(text, name, at), !namesObject && !slices.Contains(prose, lowerASCII(strings.TrimRight(value, ".,:;")))
	}

	if lower[0] == '-' || directive.MatchString(lower) {
		at, value := match(argument)
		return at, value != "" && !strings.HasPrefix(strings.TrimLeft(value, `\"'`), "--") && !slices.Contains(prose, value)
	}
	at, value := match(nextWord)
	switch {
	case value == "" || strings.HasPrefix(value, "--"):
		return at, false
	// Kubernetes follows these with the name of an object.
	case !hasSuffix(lower, "password", "passwd", "passphrase", "pwd"):
		return at, !hasSuffix(lower, "secret", "credential", "credentials") && looksRandom(value)
	}
	lastWord := at.to == len(text) || text[at.to] == '\n'
	isSetting := startsLine(text, name) && lastWord && !slices.Contains(prose, value)
	return at, generated.MatchString(value) || isSetting
}

// toEndOfLine extends an unquoted value to the end of its line if that is a config file's, where a value may have spaces.
func toEndOfLine(text string, name, value span) span {
	if !startsLine(text, name) || text[value.from-1] != ' ' || strings.ContainsRune(`\"'`, rune(text[value.from])) {
		return value
	}
	rest, _, _ := strings.Cut(text[value.to:], "\n")
	return span{value.from, value.to + len(rest)}
}

func startsLine(text string, s span) bool {
	before := strings.TrimRight(text[:s.from], " \t")
	return before == "" || strings.HasSuffix(before, "\n")
}

// looksRandom reports whether text has a long run of letters and digits that is no word, number or numbered word such as replica1.
func looksRandom(text string) bool {
	return slices.ContainsFunc(random.FindAllString(text, -1), func(run string) bool {
		const digits = "0123456789"
		stem := strings.TrimRight(run, digits)
		tooLongForAWord := stem != "" && len(run) >= 20
		return tooLongForAWord || strings.ContainsAny(stem, digits)
	})
}
