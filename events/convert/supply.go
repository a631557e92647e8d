package convert

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/podkey"
	"github.com/opslog/opslog/events/record"
)

// secret records that a Secret exists. Its values are kept in memory, only to be scrubbed from messages.
func (cv *Converter) secret(s *corev1.Secret) *record.Object {
	o, found := summaryHeader(record.KindSecret, s), secrets{}
	for key, data := range s.Data {
		if value := string(data); key != corev1.BasicAuthUsernameKey && scrubbable(value) {
			// The key is no digest, so Fill can never write the value anywhere.
			found[o.UID+"/"+key+"@"+o.ResourceVersion] = secret{spellings: spellings(value)}
		}
	}
	if key, err := podkey.New(s.Data[apis.AgentPrivateKey]); err == nil {
		o.PublicKey = key.Public()
	}
	cv.remember(o, found)
	return o
}

// lastWords is notice for the end of a container's log, where the end says the most.
func (cv *Converter) lastWords(exit *corev1.ContainerStateTerminated) *record.Notice {
	const ellipsis = "…"
	n := cv.notice(exit.Reason, "", exit.FinishedAt)
	text := strings.TrimSpace(strings.ToValidUTF8(cv.Scrub(exit.Message), "\uFFFD"))
	if n.Message = text; len(text) > maxMessage {
		tail := text[len(text)-maxMessage+len(ellipsis):]
		if _, wholeLines, found := strings.Cut(tail, "\n"); found {
			tail = wholeLines
		}
		n.Message = ellipsis + strings.ToValidUTF8(tail, "")
	}
	return n
}
