package explain

import (
	"cmp"

	"github.com/opslog/opslog/events/record"
)

var commandWords = map[record.CommandVerb]string{
	record.CommandPause: "pause asked for", record.CommandResume: "resumed", record.CommandApprove: "approval given", record.CommandRevoke: "approval withdrawn",
	record.CommandOverride: "override of window and soak set", record.CommandConfigure: "controls set",
}

// commandText says what was asked. Whether it counted shows in the waits that follow.
func commandText(c *record.Command, by string) string {
	return joined(": ", joined(" ", cmp.Or(commandWords[c.Verb], string(c.Verb)+" asked for"), by), Setting(c))
}

// Setting returns what a command set, where its verb does not say it all.
func Setting(c *record.Command) string {
	if c.Verb != record.CommandOverride && c.Verb != record.CommandConfigure {
		return ""
	}
	return cmp.Or(c.Value, "(none)")
}
