// Package tails keeps the evidence that only a log holds: the end of that of a container
// that fails or stays unready, and what KubeBlocks' manager says of an object that lags.
//
// Tails are held in memory alone. So no archive, backup, bundle or hub can have
// them, and they are lost with the process.
package tails

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/opslog/opslog/executor/explain"
)

// DefaultKeep is how long a tail is kept after the failure that it shows, as a flag takes it.
const DefaultKeep = "24h"

// The bounds of one tail.
const (
	maxLines     = 50
	maxLineBytes = 2 << 10
	maxBytes     = 16 << 10
)

// Tail is an explain.Tail, with what decides who may see it.
type Tail struct {
	explain.Tail
	// Pod is the one whose log it comes from. PodCreated, and for a container PodUID, tell that from a later pod of its name.
	Pod        types.NamespacedName
	PodUID     string
	PodCreated time.Time
	// Seq is a record of the object that it is about.
	Seq uint64
	// series is the same in the tails of one container, or of the manager about one object.
	series string
}

// Kept is all that there is for one Cluster. Notes say what could not be read.
type Kept struct {
	Tails []Tail
	Notes []string
}

// Logs returns all of it as an answer.
func (k Kept) Logs() explain.Logs {
	logs := explain.Logs{Items: []explain.Tail{}}
	for _, tail := range k.Tails {
		logs.Items = append(logs.Items, tail.Tail)
	}
	slices.SortStableFunc(logs.Items, func(a, b explain.Tail) int { return b.Time.Compare(a.Time) })
	logs.Note = strings.Join(slices.Compact(slices.Sorted(slices.Values(k.Notes))), " ")
	return logs
}

var colours = regexp.MustCompile(`\x1b\[[\d;]*m`)

// lastLines returns the end of a log. It scrubs before it cuts, since half of a secret is no longer known for one.
func lastLines(text string, scrub func(string) string) []string {
	// A secret's own line breaks are plain ones, and a colour may begin in the middle of it.
	text = scrub(colours.ReplaceAllString(strings.ReplaceAll(text, "\r\n", "\n"), ""))
	var lines []string
	size := 0
	for _, line := range slices.Backward(strings.Split(strings.ToValidUTF8(text, "\uFFFD"), "\n")) {
		if line = strings.TrimRight(line, " \t\r"); line == "" {
			continue
		}
		if len(line) > maxLineBytes {
			line = strings.ToValidUTF8(line[:maxLineBytes-len("...")], "") + "..."
		}
		if size += len(line); size > maxBytes || len(lines) == maxLines {
			break
		}
		// A part of the text would keep all of it in memory.
		lines = append(lines, strings.Clone(line))
	}
	slices.Reverse(lines)
	return lines
}
