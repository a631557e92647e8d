package notify

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/test/sandbox"
)

const markup = "<!channel> <@U1> @here <https://evil.example|click> *b* ``` {{ .x }} $(id) \"\r\nX-Evil: 1\x1b[31m\u202e\xff "

// hostile returns a message in which all that comes from the cluster is markup, repeated so often.
func hostile(times int) Message {
	evil := strings.Repeat(markup, times)
	item := op(evil, evil, "!"+evil)
	item.Namespace, item.Type, item.UID, item.Trigger = evil, "*x*", evil, &explain.Trigger{Text: evil}
	item.Waits[0].Detail, item.Waits[0].Next = evil, strings.Repeat("&", 100*times)
	var others []Affected
	for i := range 30 {
		other := op(fmt.Sprint(i, evil), evil)
		others = append(others, affectedItem(&other))
	}
	tracker, t := newTracker(wording{page: "https://opslog.example", atHub: true}), troublesOf(&item, "eu")[0]
	return tracker.add("cause", tracker.about(t, t.waits[0], others), time.Now().Add(-time.Minute)).Message
}

func decode[T any](t *testing.T, body any) (into T) {
	t.Helper()
	raw, err := json.Marshal(body)
	if err == nil {
		err = json.Unmarshal(raw, &into)
	}
	if err != nil {
		t.Fatal(err)
	}
	return into
}

// The limits are those of Slack's reference of blocks and of text objects.
func TestTextStaysTextInSlack(t *testing.T) {
	type text struct {
		Type, Text string
		Verbatim   bool
	}
	ownLink := regexp.MustCompile(`<https://opslog\.example/#/[^<>|\s]*\|Open in opslog>`)
	unescaped := strings.NewReplacer("&amp;", "", "&lt;", "", "&gt;", "")
	for _, m := range []Message{hostile(1), hostile(1000), hostile(1000).resolved(time.Now())} {
		body := decode[struct {
			Text   string
			Blocks []struct {
				Text     *text
				Elements []text
			}
		}](t, slackBody(m, time.Now()))
		texts := []text{{Text: body.Text}}
		for _, block := range body.Blocks {
			if texts = append(texts, block.Elements...); block.Text != nil {
				texts = append(texts, *block.Text)
			}
		}
		for _, text := range texts {
			limit := map[string]int{"": 4000, "mrkdwn": 3000, "plain_text": 3000}[text.Type]
			rest := ownLink.ReplaceAllString(text.Text, "")
			if len(text.Text) > limit || text.Text == "" || strings.ContainsAny(unescaped.Replace(rest), "<>&") {
				t.Errorf("%d bytes of %s: %q", len(text.Text), text.Type, text.Text)
			}
			if styled := strings.ContainsAny(strings.Trim(rest, "*"), "*_~`@"); text.Type == "mrkdwn" && (styled || !text.Verbatim) {
				t.Errorf("markup: %+v", text)
			}
		}
		parts := strings.Split(body.Text, "```")
		if len(parts) != 3 || strings.Contains(parts[0]+parts[2], "@") || !strings.Contains(parts[1], "&lt;!channel&gt;") {
			t.Errorf("the cluster's words are not within one fence: %q", body.Text)
		}
		equal(t, "whether the blocks are few enough", len(body.Blocks) <= 50, true)
	}
}

func TestALongCauseKeepsBothItsEnds(t *testing.T) {
	got := text("container db exited: " + strings.Repeat("starting…\n", 200) + "FATAL: disk is full")
	if !strings.HasPrefix(got, "container db exited") || !strings.HasSuffix(got, "FATAL: disk is full") || len([]rune(got)) != maxText {
		t.Errorf("%d characters: %s", len([]rune(got)), got)
	}
}

// The rules are those of CloudEvents 1.0 for attributes, and of its JSON format.
func TestCloudEventsFollowTheSpecification(t *testing.T) {
	m := hostile(1000)
	event := decode[map[string]any](t, cloudEventBody(m, time.Now()))
	for _, required := range []string{"id", "source", "specversion", "type", "data"} {
		equal(t, "whether it has "+required, event[required] != nil, true)
	}
	for attribute, value := range event {
		text, _ := value.(string)
		wellNamed := regexp.MustCompile(`^[a-z0-9]{1,20}$`).MatchString(attribute)
		invalid := text == "" || strings.ContainsFunc(text, unicode.IsControl) || !wellNamed
		if attribute != "data" && invalid {
			t.Errorf("the attribute %s is %q", attribute, value)
		}
	}
	_, badSource := url.Parse(event["source"].(string))
	_, badTime := time.Parse(time.RFC3339, event["time"].(string))
	equal(t, "the error", cmp.Or(badSource, badTime), nil)
	raw, _ := json.Marshal(event)
	equal(t, "whether it is within the 64 KiB that every consumer takes", len(raw) < 64<<10, true)
	equal(t, "whether the command is only words", regexp.MustCompile(`^[\w .-]+$`).MatchString(m.Command), true)
	equal(t, "whether the cause is printable", strings.ContainsFunc(m.Cause, func(r rune) bool { return !unicode.IsGraphic(r) }), false)
}

// startAlertmanager runs the real one on loopback, with a webhook as its one receiver.
func startAlertmanager(t *testing.T, webhook string) (address string) {
	upstream, _ := exec.LookPath("alertmanager")
	debian, _ := exec.LookPath("prometheus-alertmanager")
	program := cmp.Or(os.Getenv("ALERTMANAGER"), upstream, debian)
	if program == "" {
		t.Skip("set ALERTMANAGER, or put alertmanager on PATH")
	}
	dir := t.TempDir()
	config := "{route: {receiver: hook, group_by: ['...'], group_wait: 0s, group_interval: 1s},\n" +
		" receivers: [{name: hook, webhook_configs: [{url: '" + webhook + "'}]}]}"
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err = cmp.Or(err, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(config), 0o600)); err != nil {
		t.Fatal(err)
	}
	address = listener.Addr().String()
	cmd := exec.CommandContext(t.Context(), program, "--config.file=config.yaml", "--storage.path=.",
		"--web.listen-address="+address, "--cluster.listen-address=")
	cmd.Dir, cmd.Stderr = dir, t.Output()
	if err := cmp.Or(listener.Close(), cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	return address
}

func TestTheRealAlertmanager(t *testing.T) {
	type passedOn struct {
		Status string
		alert
	}
	alerts := make(chan passedOn, 10)
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var body struct{ Alerts []passedOn }
		equal(t, "the error", json.NewDecoder(r.Body).Decode(&body), nil)
		for _, a := range body.Alerts {
			alerts <- a
		}
	}))
	defer webhook.Close()
	receiver, err := parseReceiver("alertmanager+http://" + startAlertmanager(t, webhook.URL))
	if err != nil {
		t.Fatal(err)
	}
	send := func(m Message) {
		sandbox.Eventually(t, "Alertmanager to take an alert", func() error {
			if failure := newSender(nil, receiver).post(t.Context(), alertmanager.body(m, time.Now())); failure != nil {
				return fmt.Errorf("%+v", failure)
			}
			return nil
		})
	}
	expect := func(status string, m Message) {
		t.Helper()
		select {
		case got := <-alerts:
			equal(t, "the alert", got.Status+" "+got.Labels["alertname"]+" "+got.Labels["id"], status+" Opslog"+string(m.Kind)+" "+m.ID)
			equal(t, "the link", got.GeneratorURL, m.Link)
			lines := strings.Split(got.Annotations["description"], "\n")
			equal(t, "whether the cause is as it was sent", slices.Contains(lines, m.lines()[0]), true)
		case <-time.After(sandbox.Timeout):
			t.Fatalf("no alert is %s", status)
		}
	}
	stuck := hostile(1000)
	send(stuck)
	expect("firing", stuck)
	// Keeping it alive is no repeat: the next that Alertmanager passes on is another.
	send(stuck)
	failed := Message{ID: "f", Kind: OpFailed, Time: time.Now(), Site: "eu", Cause: "no such component", Link: "http://127.0.0.1:7070/#/"}
	send(failed)
	expect("firing", failed)
	// This engine's clock is a little ahead.
	ended := stuck.resolved(time.Now().Add(quietFor / 2))
	send(ended)
	expect("resolved", ended)
}
