package cluster

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestAParametersValueIsNoFlagOfTheVerb(t *testing.T) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.StringP("server", "s", "", "")
	flags.StringP("namespace", "n", "", "")
	for line, want := range map[string]string{
		"c --password -swordfish -n shop": "-n shop",
		"c --options -nice":               "",
		"c --producer -n shop":            "-n shop",
		"c --type add -nshop":             "-nshop",
		"c --type=add -nshop":             "-nshop",
	} {
		if own, _ := splitOwnFlags(flags, strings.Fields(line)); strings.Join(own, " ") != want {
			t.Errorf("%s: the verb took %q", line, own)
		}
	}
}
