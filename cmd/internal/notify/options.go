package notify

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/events/record"
)

// Variable names the environment variable that holds URLs.
const Variable = "OPSLOG_NOTIFY"

// Options says whom to tell.
type Options struct {
	Receivers []Receiver
	// Page is where people open the page. Empty is the address that it is served at.
	Page string
}

// Receiver is a URL to post to. It prints as its format and number, since the URL is a secret.
type Receiver struct {
	name string
	// id stands for the URL in the saved notices.
	id     string
	format *format
	url    *url.URL
}

func (r Receiver) String() string { return r.name }

// Settings are what the user gave.
type Settings struct {
	URLs []string
	// Environment is the value of Variable.
	Environment string
	File, Page  string
}

// Options checks the settings. No error quotes one, as any of them may be a URL in the wrong place.
func (s Settings) Options() (o Options, err error) {
	var file string
	if s.File != "" {
		if file, err = proof.ReadText(s.File); err != nil {
			if failure, ok := errors.AsType[*fs.PathError](err); ok {
				return o, fmt.Errorf("--notify-file cannot be read: %w", failure.Err)
			}
			return o, errors.New("--notify-file is too large for a list of URLs")
		}
		if len(words(file)) == 0 {
			return o, errors.New("--notify-file holds no URL")
		}
	}
	err = errors.Join(o.add("--notify", s.URLs), o.add(Variable, words(s.Environment)), o.add("--notify-file", words(file)))
	if err != nil {
		return o, err
	}
	if s.Page != "" {
		page, ok := parseHTTP(strings.TrimSpace(s.Page))
		if !ok || page.User != nil || page.RawQuery != "" || len(s.Page) > maxName {
			return o, errors.New("--page-url takes the address of the page, such as https://opslog.example.com, with no password or query")
		}
		o.Page = strings.TrimSuffix(page.String(), "/")
	}
	return o, nil
}

// words splits a text at white space, and leaves out comments.
func words(text string) (all []string) {
	for line := range strings.Lines(text) {
		for word := range strings.FieldsSeq(line) {
			if strings.HasPrefix(word, "#") {
				break
			}
			all = append(all, word)
		}
	}
	return all
}

func (o *Options) add(source string, urls []string) error {
	for i, text := range urls {
		r, err := parseReceiver(strings.TrimSpace(text))
		if err != nil {
			return fmt.Errorf("%s: URL %d %w", source, i+1, err)
		}
		if !slices.ContainsFunc(o.Receivers, func(other Receiver) bool { return other.id == r.id }) {
			r.name = fmt.Sprintf("%s-%d", r.format.name, len(o.Receivers)+1)
			o.Receivers = append(o.Receivers, r)
		}
	}
	return nil
}

func parseReceiver(text string) (r Receiver, _ error) {
	for _, f := range []*format{slack, alertmanager, cloudEvents} {
		if prefix := f.name + "+"; len(text) > len(prefix) && strings.EqualFold(text[:len(prefix)], prefix) {
			r.format, text = f, text[len(prefix):]
			break
		}
	}
	var ok bool
	if r.url, ok = parseHTTP(text); !ok {
		return r, errors.New("is not of the form [slack+|alertmanager+|cloudevents+]http[s]://HOST/PATH")
	}
	if strings.Contains(text, ",http") || strings.Contains(text, ",slack+") {
		return r, errors.New("looks like several: repeat the flag, or put each on a line of its own")
	}
	path := strings.TrimSuffix(r.url.Path, "/")
	switch {
	case r.format != nil:
	case slices.Contains([]string{"hooks.slack.com", "hooks.slack-gov.com"}, strings.ToLower(r.url.Hostname())):
		r.format = slack
	case strings.HasSuffix(path, alertsPath):
		r.format = alertmanager
	default:
		r.format = cloudEvents
	}
	if r.format == alertmanager {
		r.url.Path = strings.TrimSuffix(path, alertsPath) + alertsPath
	}
	// A password could be guessed from a hash, and a new one is no new receiver.
	public := *r.url
	public.User = nil
	r.id = record.ShortHash([]byte(r.format.name + " " + public.String()))
	return r, nil
}

func parseHTTP(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || strings.ContainsAny(text, " \t") || !slices.Contains([]string{"http", "https"}, u.Scheme) {
		return nil, false
	}
	u.Fragment, u.RawFragment = "", ""
	return u, true
}

// defaultPage returns the address that the page is served at, with the machine's name in place of all its addresses.
func defaultPage(served string) string {
	u, ok := parseHTTP(served)
	if host, err := os.Hostname(); err == nil && ok && net.ParseIP(u.Hostname()).IsUnspecified() {
		return u.Scheme + "://" + net.JoinHostPort(host, u.Port())
	}
	return served
}
