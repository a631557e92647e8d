package link

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/events/record"
)

func file(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func signedBy(t *testing.T, private, namespace string) []byte {
	t.Helper()
	signer, err := ReadSender(file(t, private))
	if err != nil {
		t.Fatal(err)
	}
	signed, err := Command{
		Verb: record.CommandCancel, Cluster: record.Key{Namespace: namespace, Name: "meta"}, Op: "op", UID: "1",
	}.Sign(signer)
	if err != nil {
		t.Fatal(err)
	}
	return signed
}

func TestKeysAsPeopleSaveThem(t *testing.T) {
	private, public, err := NewSender("zoë@example.com")
	if err != nil {
		t.Fatal(err)
	}
	senders, err := ReadSenders(file(t, "\ufeff# on call\r\n\r\n  "+public+"\tshop, bank # until May\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	for namespace, want := range map[string]string{"bank": "<nil>", "other": "Forbidden", "../bank": "Malformed"} {
		_, sender, refusal := senders.Open(signedBy(t, "\ufeff"+private+"\r\n", namespace))
		if !strings.HasPrefix(fmt.Sprint(refusal), want) || sender != (record.Actor{Name: "hub:zoë@example.com", Verified: true}) {
			t.Errorf("%s: got %v from %v, want %s", namespace, refusal, sender, want)
		}
	}
	for text, want := range map[string]string{
		private: "line 1", public + "\n" + public: "twice", public + " " + private: "only names of namespaces",
	} {
		if _, err := ReadSenders(file(t, text)); err == nil || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "PRIVATE") {
			t.Errorf("got %v, want %q and no key", err, want)
		}
	}
	if _, err := ReadSender(file(t, public)); err == nil {
		t.Error("a public key passed for a private one")
	}
}

// A command with another signature added must still be known for a replay.
func TestACommandIsNamedByWhatWasSigned(t *testing.T) {
	private, _, _ := NewSender("alice")
	one, other := signedBy(t, private, "shop"), signedBy(t, private, "shop")
	_, signature, _ := bytes.Cut(other, []byte("\n\n"))
	if CommandID(one) == CommandID(other) || CommandID(one) != CommandID(append(bytes.Clone(one), signature...)) {
		t.Error("the name depends on more or less than the text")
	}
}

func TestParseHub(t *testing.T) {
	for text, want := range map[string]string{
		"hub": "[tls://hub:7422]", " TLS://a:1 , nats://b/": "[tls://a:1 tls://b:7422]", "[::1]": "[tls://[::1]:7422]",
		"": "[]", "https://hub:7070": "[]", "tls://user:secret@hub": "[]",
	} {
		if got, err := ParseHub(text); fmt.Sprint(got) != want || (err != nil) != (want == "[]") {
			t.Errorf("%q: got %v, %v, want %s", text, got, err, want)
		}
	}
}

func TestAConfinedSenderRestoresOnlyFromItsNamespaces(t *testing.T) {
	private, public, _ := NewSender("oncall")
	signer, _ := ReadSender(file(t, private))
	senders, _ := ReadSenders(file(t, public+" shop staging"))
	for restore, want := range map[string]string{
		``: "<nil>", `"backupNamespace": "staging"`: "<nil>", `"backupNamespace": "bank"`: "Forbidden",
		`"backupNamespace": "bank", "BackupNamespace": "shop"`: "Forbidden",
	} {
		request := fmt.Appendf(nil, `{"spec": {"restore": {%s}}}`, restore)
		signed, _ := Command{
			Verb: record.CommandSubmit, Cluster: record.Key{Namespace: "shop", Name: "copy"}, Op: "op", Request: request,
		}.Sign(signer)
		if _, _, refusal := senders.Open(signed); !strings.HasPrefix(fmt.Sprint(refusal), want) {
			t.Errorf("%s: got %v, want %s", restore, refusal, want)
		}
	}
}

func TestAConfinedSenderReachesOnlyItsNamespacesByARollout(t *testing.T) {
	private, public, _ := NewSender("oncall")
	signer, _ := ReadSender(file(t, private))
	senders, _ := ReadSenders(file(t, public+" shop staging"))
	const fromBank = `{"horizontalScaling": [{"scaleOut": {"fromBackup": {"namespace": "bank"}}}]}`
	for spec, want := range map[string]string{
		`"selector": {}, "template": {"spec": {}}`:                              "<nil>",
		`"namespaces": ["shop", "staging"]`:                                     "<nil>",
		`"requests": [{}, {"namespace": "staging"}]`:                            "<nil>",
		`"allNamespaces": true`:                                                 "Forbidden",
		`"namespaces": ["shop", "bank"]`:                                        "Forbidden",
		`"requests": [{}, {"namespace": "bank"}]`:                               "Forbidden",
		`"template": {"spec": ` + fromBank + `}`:                                "Forbidden",
		`"requests": [{"spec": ` + fromBank + `}]`:                              "Forbidden",
		`"requests": [{"spec": {"restore": {"backupNamespace": "bank"}}}]`:      "Forbidden",
		`"namespaces": ["bank"], "Namespaces": ["shop"], "AllNamespaces": null`: "Forbidden",
	} {
		command := Command{Verb: record.CommandSubmit, Kind: record.KindOpsRollout, Cluster: record.Key{Namespace: "shop"}, Op: "all"}
		command.Request = fmt.Appendf(nil, `{"spec": {%s}}`, spec)
		signed, _ := command.Sign(signer)
		if _, _, refusal := senders.Open(signed); !strings.HasPrefix(fmt.Sprint(refusal), want) {
			t.Errorf("%s: got %v, want %s", spec, refusal, want)
		}
	}
}

func TestOnlyABoundReleaseLivesLong(t *testing.T) {
	private, _, _ := NewSender("oncall")
	signer, _ := ReadSender(file(t, private))
	rollout := func(c Command) Command {
		c.Kind, c.Cluster, c.Op = record.KindOpsRollout, record.Key{Namespace: "shop"}, "all"
		return c
	}
	for _, c := range []struct {
		command Command
		want    time.Duration // 0 if it is no command
	}{
		{rollout(Command{Verb: record.CommandRelease, ID: "1", After: "eu"}), MaxReleaseLifetime},
		{rollout(Command{Verb: record.CommandRelease, UID: "1", After: "eu"}), 0},
		{rollout(Command{Verb: record.CommandRelease, ID: "1"}), 0},
		{Command{Verb: record.CommandRelease, Cluster: record.Key{Namespace: "shop", Name: "db"}, Op: "op", UID: "1", ID: "1", After: "eu"}, 0},
		{rollout(Command{Verb: record.CommandResume, ID: "1"}), MaxLifetime},
		{rollout(Command{Verb: record.CommandResume}), 0},
		{rollout(Command{Verb: record.CommandAbort, ID: "1", Reason: " "}), 0},
		{rollout(Command{Verb: record.CommandCancel, UID: "1"}), 0},
	} {
		signed, _ := c.command.Sign(signer)
		if got, known := Peek(signed); known != (c.want > 0) || known && got.Lifetime() != c.want {
			t.Errorf("%+v: known %t, for %s; want %s", c.command, known, got.Lifetime(), c.want)
		}
	}
}
