package redact

import (
	"fmt"
	"regexp"
	"sync"

	"github.com/pelletier/go-toml/v2"
	gitleaks "github.com/zricethezav/gitleaks/v8/config"
)

// shortestToken spares most strings of a manifest the search.
const shortestToken = 16

type tokenRule struct {
	keywords []string
	pattern  func() *regexp.Regexp
}

// tokenRules are those of Gitleaks, which knows the tokens of some two hundred services. Few ever get compiled.
var tokenRules = sync.OnceValue(func() (all []tokenRule) {
	var config struct {
		Rules []struct {
			ID, Regex, Path string
			Keywords        []string
		}
	}
	if err := toml.Unmarshal([]byte(gitleaks.DefaultConfig), &config); err != nil {
		panic(fmt.Sprintf("read the embedded rules of Gitleaks: %v", err))
	}
	for _, r := range config.Rules {
		// The generic rule needs its long list of exceptions, and namedCredentials finds more.
		if r.Regex != "" && r.Path == "" && r.ID != "generic-api-key" {
			all = append(all, tokenRule{r.Keywords, sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(r.Regex) })})
		}
	}
	return all
})

// vendorTokens returns the tokens that can be told by their form alone.
func vendorTokens(text, lower string) (found []span) {
	if len(text) < shortestToken || !looksRandom(text) {
		return nil
	}
	for _, r := range tokenRules() {
		if !containsAny(lower, r.keywords...) {
			continue
		}
		for _, m := range r.pattern().FindAllStringSubmatchIndex(text, -1) {
			// A rule's first group is the token, unless that is only a part of its form.
			if len(m) > 2 && m[3]-m[2] >= shortestToken {
				m = m[2:]
			}
			found = append(found, span{m[0], m[1]})
		}
	}
	return found
}
