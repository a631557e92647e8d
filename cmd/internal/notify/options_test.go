package notify

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestAURLChoosesItsFormat(t *testing.T) {
	for url, want := range map[string]string{
		"https://hooks.slack.com/services/T/B/x":       "slack https://hooks.slack.com/services/T/B/x",
		"HTTPS://Hooks.Slack.com:443/services/T/B/x":   "slack https://Hooks.Slack.com:443/services/T/B/x",
		"https://hooks.slack.com.example/services/x":   "cloudevents https://hooks.slack.com.example/services/x",
		"slack+http://127.0.0.1:1/hooks/x":             "slack http://127.0.0.1:1/hooks/x",
		"http://am.example:9093/prefix/api/v2/alerts/": "alertmanager http://am.example:9093/prefix/api/v2/alerts",
		"alertmanager+http://am.example:9093":          "alertmanager http://am.example:9093/api/v2/alerts",
		"cloudevents+http://a.example/api/v2/alerts":   "cloudevents http://a.example/api/v2/alerts",
		"http://a.example/?key=a%2Fb,c":                "cloudevents http://a.example/?key=a%2Fb,c",
	} {
		r, err := parseReceiver(url)
		if err != nil {
			t.Fatal(url, err)
		}
		equal(t, url, r.format.name+" "+r.url.String(), want)
	}
}

func TestAFileMayBeSavedAnyWay(t *testing.T) {
	plain := "# on call\nslack+" + first + " # the channel\n\n  " + second + "\n" + second
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	for _, content := range []string{plain, "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n") + "\r\n", wide} {
		file := filepath.Join(t.TempDir(), "urls")
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		options, err := Settings{URLs: []string{first + alertsPath}, Environment: second + "\n", File: file}.Options()
		equal(t, "the error", err, nil)
		equal(t, "the receivers", fmt.Sprint(options.Receivers), "[alertmanager-1 cloudevents-2 slack-3]")
	}
}

func TestBadSettingsAreRefusedUnquoted(t *testing.T) {
	for want, settings := range map[string]Settings{
		"--notify: URL 2 is not of the form":      {URLs: []string{first, "hooks.example/" + secret}},
		"--notify: URL 1 is not of the form":      {URLs: []string{"teams+" + first}},
		"OPSLOG_NOTIFY: URL 1 is not of the form": {Environment: "http://a.example/%zz" + secret},
		"looks like several":                      {Environment: first + "," + second},
		"--notify-file cannot be read":            {File: first},
		"--notify-file holds no URL":              {File: os.DevNull},
		"--page-url takes":                        {Page: "https://me:" + secret + "@a.example"},
	} {
		if _, err := settings.Options(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
