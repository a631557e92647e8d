package addons

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// The signs of differences.
const (
	onlyTheirs  = "-"
	onlyOurs    = "+"
	otherValue  = "~"
	theirsStuck = "!"
	oursStuck   = "?"
)

type difference struct {
	sign, example, key string
	theirs, ours       string
}

// line is what the table's patterns are matched against.
func (d difference) line() string { return d.sign + " " + d.example + " " + d.key }

func (d difference) value() string {
	if d.sign == onlyTheirs || d.sign == theirsStuck {
		return d.theirs
	}
	return d.ours
}

func (d difference) String() string {
	if d.sign != otherValue {
		return fmt.Sprintf("%s = %.600s", d.line(), d.value())
	}
	theirs, ours := strings.Split(d.theirs, "\n"), strings.Split(d.ours, "\n")
	text := d.line()
	for _, side := range []struct {
		name         string
		lines, other []string
	}{{"KubeBlocks", theirs, ours}, {"opslog", ours, theirs}} {
		own := slices.DeleteFunc(slices.Clone(side.lines), func(line string) bool { return slices.Contains(side.other, line) })
		text += fmt.Sprintf("\n\t%-10s %d of %d lines: %.500q", side.name, len(own), len(side.lines), own[:min(len(own), 6)])
	}
	return text
}

// compare returns the differences, and how many facts are the same. A stage at which either side is stuck ends the comparison.
func compare(example string, theirs, ours *recording) (all []difference, same int) {
	a, b := theirs.facts(), ours.facts()
	// What only one side has is reported once, and not again when it changes.
	var oneSided []string
	for i, st := range theirs.Stages {
		isNew := func(key string) bool {
			key, ofStage := strings.CutPrefix(key, st.Name+" ")
			return ofStage && !slices.ContainsFunc(oneSided, func(known string) bool { return strings.HasPrefix(key+" ", known+" ") })
		}
		if st.Stuck != "" {
			return append(all, difference{sign: theirsStuck, example: example, key: st.Name, theirs: st.Stuck}), same
		}
		if i >= len(ours.Stages) || ours.Stages[i].Name != st.Name || ours.Stages[i].Stuck != "" {
			why := cmp.Or(ours.Stages[min(i, len(ours.Stages)-1)].Stuck, "it did not get to that stage")
			return append(all, difference{sign: oursStuck, example: example, key: st.Name, ours: why}), same
		}
		var lacking, surplus []string
		for _, key := range slices.Sorted(maps.Keys(a)) {
			switch value, found := b[key]; {
			case !isNew(key):
			case !found:
				lacking = append(lacking, key)
			case value != a[key]:
				all = append(all, difference{otherValue, example, key, a[key], value})
			default:
				same++
			}
		}
		for key := range b {
			if _, found := a[key]; !found && isNew(key) {
				surplus = append(surplus, key)
			}
		}
		for _, key := range topmost(lacking) {
			all = append(all, difference{sign: onlyTheirs, example: example, key: key, theirs: a[key]})
		}
		for _, key := range topmost(surplus) {
			all = append(all, difference{sign: onlyOurs, example: example, key: key, ours: b[key]})
		}
		for _, key := range topmost(append(lacking, surplus...)) {
			if key, _ := strings.CutPrefix(key, st.Name+" "); i == 0 && !strings.HasPrefix(key, "call ") {
				oneSided = append(oneSided, key)
			}
		}
	}
	return all, same
}

const tablePage = "../../docs/reference/addons.md"

// A pattern is one from a column "Patterns" of that page.
type pattern struct {
	row         string // the first cell
	line, value *regexp.Regexp
}

var (
	codeSpan = regexp.MustCompile("`([^`]+)`")
	choice   = regexp.MustCompile(`\\\{.*?\\\}`)
)

// newPattern reads SIGNS KEY [= VALUE], in which * is any text within a word, ** is any text, and {a,b} is either.
// The key may start at any word.
func newPattern(row, text string) pattern {
	glob := func(text string) string {
		text = choice.ReplaceAllStringFunc(regexp.QuoteMeta(text), func(list string) string {
			return "(?:" + strings.ReplaceAll(list[2:len(list)-2], ",", "|") + ")"
		})
		return strings.NewReplacer(`\*\*`, ".*", `\*`, `\S*`).Replace(text) + "$"
	}
	signs, rest, _ := strings.Cut(text, " ")
	key, value, _ := strings.Cut(rest, " = ")
	line := "^[" + strings.ReplaceAll(signs, "-", `\-`) + "] (?:.* )?" + glob(key)
	return pattern{row, regexp.MustCompile(line), regexp.MustCompile("(?s)^" + glob(cmp.Or(value, "**")))}
}

func (p pattern) matches(d difference) bool {
	return p.line.MatchString(d.line()) && p.value.MatchString(d.value())
}

func readTable(t *testing.T) (all []pattern) {
	page, err := os.ReadFile(tablePage)
	must(t, err)
	inTable := false
	for line := range strings.Lines(string(page)) {
		cells := strings.Split(line, "|")
		if inTable = len(cells) > 2 && (inTable || cells[len(cells)-2] == " Patterns "); inTable {
			for _, span := range codeSpan.FindAllStringSubmatch(cells[len(cells)-2], -1) {
				all = append(all, newPattern(strings.TrimSpace(cells[1]), span[1]))
			}
		}
	}
	if len(all) == 0 {
		t.Fatalf("%s has no table of differences", tablePage)
	}
	return all
}

var particular = regexp.MustCompile(`^\S+ |((?:pod|container|service|secret|claim|call \S+) )\S+`)

// byCause lists one of each kind of difference, with the examples that have it.
func byCause(all []difference) string {
	kinds := map[string][]difference{}
	for _, d := range all {
		kind := d.sign + " " + particular.ReplaceAllString(d.key, "$1")
		if d.sign == theirsStuck || d.sign == oursStuck {
			kind = d.line()
		}
		kinds[kind] = append(kinds[kind], d)
	}
	var text strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		var examples []string
		for _, d := range kinds[kind] {
			examples = append(examples, d.example)
		}
		slices.Sort(examples)
		fmt.Fprintf(&text, "%s\n\t%d like it, in %.200s\n", kinds[kind][0], len(kinds[kind]), strings.Join(slices.Compact(examples), " "))
	}
	return text.String()
}
