package render

import (
	"runtime"
	"strings"
	"testing"
)

func check(t *testing.T, template, got string, err error, want, refusal string) {
	t.Helper()
	if got != want || (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
		t.Errorf("%.200s\ngot %.200q, %.300v\nwant %q, %q", template, got, err, want, refusal)
	}
}

func TestText(t *testing.T) {
	for _, c := range []struct{ template, want, refusal string }{
		{template: ``},
		{template: `{{ .SIZE }} {{ index . "UNSET" | default "7" }}`, want: "3 7"},
		{template: "{{ .TEXT }}\r\n", want: "{{ .SIZE }}\r\n"},
		{template: `{{ index . "UNSET" }} {{ hasKey . "SIZE" }} {{ eq (index . "UNSET") "" }}`, want: " true false"},
		{template: `{{ eq 1 2 1 }} {{ ne "a" "a" }} {{ eq (add 1 1) 2 }} {{ .SIZE | eq "3" }}`, want: "true false true true"},
		{template: `{{ mulf .SIZE 0.8 | int }} {{ semverCompare ">=8.0" "8.4.2" }} {{ (semver "1.2.3").Minor }}`, want: "2 true 2"},
		{template: `{{ printf "%s-%03d" "a" 7 }} {{ splitList "," "a,b" | join "+" }} {{ seq 3 }}`, want: "a-007 a+b 1 2 3"},
		{template: `{{ $d := dict "c" 1 "a" 2 }}{{ $_ := set $d "b" 3 }}{{ keys $d }}{{ values $d }}`, want: "[a b c][2 3 1]"},
		{template: `{{ regexReplaceAll "(a+)" "caab" "<$1>" }}`, want: "c<aa>b"},
		{template: `{{ define "x" }}{{ . }}{{ end }}{{ range 100 }}{{ template "x" "" }}{{ end }}.`, want: "."},
		{template: `{{ if false }}{{ env "HOME" }}{{ end }}`},
		{template: `{{ .UNSET }}`, refusal: `no entry for key "UNSET"`},
		{template: `{{ $.podSpec }}`, refusal: `no entry for key "podSpec"`},
		{template: `{{ getContainerMemory . }}`, refusal: `function "getContainerMemory" not defined`},
		{template: `{{ eq 1 "1" }}`, refusal: "cannot be compared"},
		{template: `{{ env "HOME" }}`, refusal: "calling env: templates do not have"},
		{template: `{{ expandenv "$HOME" }}`, refusal: "calling expandenv: templates do not have"},
		{template: `{{ getHostByName "localhost" }}`, refusal: "calling getHostByName: templates do not have"},
		{template: `{{ now }}`, refusal: "calling now: templates do not have"},
		{template: `{{ randAlpha 3 }}`, refusal: "no random functions"},
	} {
		got, err := Text(c.template, map[string]string{"SIZE": "3", "TEXT": "{{ .SIZE }}"})
		check(t, c.template, got, err, c.want, c.refusal)
	}
}

func TestEmptyIfMissing(t *testing.T) {
	const template = `{{ index . "UNSET" | upper }}{{ eq (index . "UNSET") "" }}`
	files, err := Files(map[string]string{"f": template}, Input{EmptyIfMissing: true})
	check(t, template, files["f"], err, "true", "")
}

func TestFilesShareDefinitions(t *testing.T) {
	files, err := Files(map[string]string{"a": `{{ define "x" }}X{{ end }}a`, "b": "", "c": `{{ template "x" }}`}, Input{})
	check(t, "three files", files["a"]+"|"+files["b"]+"|"+files["c"], err, "a||X", "")
}

func TestRandomValuesFollowTheSeed(t *testing.T) {
	for _, call := range []string{
		"randAlphaNum 20", "randAlpha 20", "randAscii 20", "randNumeric 20", "randBytes 20", "randInt 0 1000000000000", "uuidv4",
		`shuffle "abcdefghijklmnopqrstuvwxyz"`,
	} {
		with := func(seed string) map[string]string {
			template := "{{ " + call + " }}"
			files, err := Files(map[string]string{"a": template, "b": template}, Input{Seed: func() string { return seed }})
			if err != nil {
				t.Fatal(err)
			}
			return files
		}
		if first := with("1"); first["a"] != with("1")["a"] || first["a"] == with("2")["a"] || first["a"] == first["b"] {
			t.Errorf("%s: %v, then %v, and with another seed %v", call, first, with("1"), with("2"))
		}
	}
}

func TestGreedyTemplatesAreStopped(t *testing.T) {
	const (
		costly, large, deep = "too much memory or time", "would take more than", "nested more than"
		long                = `{{ $s := repeat 1000000 "x" }}`
		// Each dictionary is still small when it is put into the one before.
		swollen = `{{ $top := dict }}{{ $d := $top }}{{ range 40 }}{{ $next := dict }}` +
			`{{ $_ := set $d "a" $next }}{{ $_ := set $d "b" $next }}{{ $d = $next }}{{ end }}`
	)
	for template, refusal := range map[string]string{
		`{{ range 2000000 }}x{{ end }}`:                                        "larger than",
		`{{ repeat 2000000000 "x" }}`:                                          costly,
		`{{ until 2000000000 }}`:                                               costly,
		`{{ untilStep 9223372036854775805 9223372036854775807 5 }}`:            costly,
		`{{ seq 2000000000 }}`:                                                 costly,
		`{{ indent 2000000000 "x" }}`:                                          costly,
		`{{ randAlpha 2000000000 }}`:                                           costly,
		`{{ printf "%1000000d" (until 1000) }}`:                                costly,
		`{{ uniq (until 50000) }}`:                                             costly,
		long + `{{ printf (repeat 2000 "%[1]s") $s }}`:                         costly,
		long + `{{ replace "x" $s $s }}`:                                       costly,
		long + `{{ regexReplaceAll "" $s $s }}`:                                costly,
		long + `{{ wrapWith 1 $s $s }}`:                                        costly,
		long + `{{ until 5000 | join $s }}`:                                    costly,
		long + `{{ split "" $s }}`:                                             costly,
		long + `{{ range 1000 }}{{ $_ := upper $s }}{{ end }}`:                 "in all",
		`{{ $s := "x" }}{{ range 40 }}{{ $s = print $s $s }}{{ end }}`:         large,
		`{{ $l := list }}{{ range 40 }}{{ $l = list $l $l }}{{ end }}`:         large,
		swollen + `{{ $top }}`:                                                 large,
		swollen + `{{ eq $top $top }}`:                                         large,
		`{{ $d := dict }}{{ $_ := set $d "self" $d }}`:                         deep,
		`{{ define "x" }}{{ template "x" }}{{ end }}{{ template "x" }}`:        deep,
		strings.Repeat(`{{ if 1 }}`, 1000) + strings.Repeat(`{{ end }}`, 1000): deep,
		strings.Repeat(`{{ if 1 }}`, 100000):                                   "actions",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		files, err := Files(map[string]string{"f": template}, Input{Seed: func() string { return "" }})
		runtime.ReadMemStats(&after)
		check(t, template, files["f"], err, "", refusal)
		if taken := after.TotalAlloc - before.TotalAlloc; taken > 2*maxMade {
			t.Errorf("%.200s took %d MiB", template, taken>>20)
		}
	}
}

func TestEndlessLoopIsStopped(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs until the limit of time")
	}
	const template = `{{ range 9000000000000000000 }}{{ end }}`
	got, err := Text(template, nil)
	check(t, template, got, err, "", "takes more than 5s")
}
