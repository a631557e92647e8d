package notify

import (
	"maps"
	"strings"
	"time"
)

// format is how one kind of receiver is spoken to.
type format struct {
	name, contentType string
	// body returns the JSON of one message.
	body func(m Message, now time.Time) any
	// pause is the least time between two posts.
	pause time.Duration
}

var (
	slack        = &format{name: "slack", contentType: "application/json", body: slackBody, pause: time.Second}
	alertmanager = &format{name: "alertmanager", contentType: "application/json",
		body: func(m Message, now time.Time) any { return []alert{alertOf(m, now)} }}
	cloudEvents = &format{name: "cloudevents", contentType: "application/cloudevents+json; charset=utf-8", body: cloudEventBody}
)

type object = map[string]any

// Slack refuses a section of over 3,000 characters, and splits a text of over 4,000.
const (
	maxSlackSection = 3000
	maxSlackText    = 4000
)

var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// slackBody gives the cluster's words as plain_text, in which Slack sees no mention, link or style. The
// text is for Slack's pop-ups, and for receivers that know no blocks. They read Markdown, so it has a fence.
func slackBody(m Message, _ time.Time) any {
	plain := func(s string) object {
		return object{"type": "plain_text", "text": slackText(s, maxSlackSection), "emoji": false}
	}
	markup := func(s string) object { return object{"type": "mrkdwn", "text": s, "verbatim": true} }
	link := "<" + slackEscapes.Replace(m.Link) + "|Open in opslog>"
	blocks := []object{{"type": "section", "text": markup("*" + m.title() + "*")}}
	for _, line := range m.lines() {
		blocks = append(blocks, object{"type": "section", "text": plain(line)})
	}
	blocks = append(blocks, object{"type": "context", "elements": []object{markup(link), plain("id " + m.eventID())}})

	before, after := m.title()+"\n```\n", "\n```\n"+link
	fenced := slackText(strings.ReplaceAll(strings.Join(m.lines(), "\n"), "`", "'"), maxSlackText-len(before)-len(after))
	return object{"text": before + fenced + after, "blocks": blocks, "unfurl_links": false, "unfurl_media": false}
}

// slackText escapes s, and cuts it to a number of bytes, between characters.
func slackText(s string, limit int) string {
	const ellipsis = "…"
	var out strings.Builder
	for _, r := range s {
		escaped := slackEscapes.Replace(string(r))
		if out.Len()+len(escaped)+len(ellipsis) > limit {
			return out.String() + ellipsis
		}
		out.WriteString(escaped)
	}
	return out.String()
}

const (
	alertsPath = "/api/v2/alerts"
	// Alertmanager forgets its alerts when it restarts, and ends each at its endsAt. So those
	// that last are sent again, and each is good for longer than an engine's restart takes.
	refreshEvery = time.Minute
	alertLasts   = time.Hour
	// failureLasts outlasts Alertmanager's usual group_wait and group_interval.
	failureLasts = 15 * time.Minute
)

type alert struct {
	// Labels are an alert's identity, so they never change.
	Labels       map[string]string `json:"labels"`
	Annotations  map[string]string `json:"annotations"`
	StartsAt     time.Time         `json:"startsAt"`
	EndsAt       time.Time         `json:"endsAt"`
	GeneratorURL string            `json:"generatorURL"`
}

func alertOf(m Message, now time.Time) alert {
	a := alert{StartsAt: m.Time, EndsAt: now.Add(alertLasts).UTC(), GeneratorURL: m.Link}
	a.Labels = map[string]string{"alertname": "Opslog" + string(m.Kind), "severity": "warning", "id": m.ID,
		"site": m.Site, "namespace": m.Namespace, "cluster": m.Cluster, "op": m.Op, "opsrollout": m.OpsRollout, "reason": m.Reason}
	maps.DeleteFunc(a.Labels, func(_, value string) bool { return value == "" })
	a.Annotations = map[string]string{"summary": m.title(), "description": strings.Join(m.lines(), "\n"), "command": m.Command}
	if m.Outage {
		a.Labels["severity"] = "critical"
	}
	switch {
	case m.Kind == OpFailed:
		a.EndsAt = now.Add(failureLasts).UTC()
	case m.isResolved():
		// That is when the trouble went. Alertmanager would ignore an end that is yet to come by its own clock.
		a.EndsAt = m.Resolved.Add(-quietFor)
	}
	if a.EndsAt.Before(a.StartsAt) {
		a.StartsAt = a.EndsAt // The clock was set back, or another engine's is ahead.
	}
	return a
}

// cloudEventBody is a CloudEvent 1.0 in structured mode, so that no text of the cluster's is in a header.
func cloudEventBody(m Message, _ time.Time) any {
	event := object{"specversion": "1.0", "id": m.eventID(), "source": "/opslog/sites/" + m.Site, "time": m.eventTime(),
		"datacontenttype": "application/json"}
	kind := map[Kind]string{NeedsPerson: "needs-person", AwaitsApproval: "awaits-approval", OpFailed: "op-failed"}[m.Kind]
	if m.isResolved() {
		kind = "resolved"
	}
	if event["type"] = "io.opslog.notice." + kind; m.Cluster != "" {
		event["subject"] = m.Namespace + "/" + m.Cluster
	} else if m.OpsRollout != "" {
		event["subject"] = m.Namespace + "/OpsRollout/" + m.OpsRollout
	}
	event["data"] = struct {
		Title string `json:"title"`
		Message
	}{m.title(), m}
	return event
}
