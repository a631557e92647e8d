package audit

import (
	"encoding/csv"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/opslog/opslog/executor/explain/printable"
	"github.com/opslog/opslog/store"
)

var csvHeader = []string{"time", "ended", "site", "record", "kind", "type", "namespace", "cluster", "name", "actor", "verified",
	"phase", "cause", "changes", "request", "before", "claimed_change_ref", "notes",
	"approver", "approved", "approver_verified", "not_before", "follows_record"}

// formula matches where a spreadsheet would begin one. Some locales start a new cell at a semicolon, quoted or not.
var formula = regexp.MustCompile(`(^|;)([\s\pZ"]*[-=+@＝＋－＠])`)

// Cell returns text that a spreadsheet shows as it is.
func Cell(text string) string { return formula.ReplaceAllString(printable.Line(text), "$1'$2") }

// WriteCSV writes a page's gaps and then its entries, under a header if it is the first page.
func WriteCSV(w io.Writer, page Page, first bool) error {
	var rows [][]string
	if first {
		rows = append(rows, csvHeader)
	}
	add := func(cells ...string) {
		row := make([]string, len(csvHeader))
		for i, cell := range cells {
			row[i] = Cell(cell)
		}
		rows = append(rows, row)
	}
	list := func(lines []string) string { return strings.Join(lines, " | ") }
	for _, g := range page.Unwatched {
		add(stamp(g.Since), stamp(g.Until), g.Site, strconv.FormatUint(g.Seq, 10), string(store.AuditUnwatched),
			g.Reason, "", "", "", "", "", "", g.Why())
	}
	for _, i := range page.Entries() {
		var changes []string
		if len(i.Changes) > 0 {
			changes = i.What()
		}
		var approver, approved, approverVerified, follows string
		if a := i.Approval; a != nil {
			approver, approved, approverVerified = a.Actor, stamp(a.Time), strconv.FormatBool(a.Verified)
		}
		if i.Follows != nil {
			follows = strconv.FormatUint(i.Follows.Seq, 10)
		}
		add(stamp(i.Time), stamp(i.Ended), i.Site, strconv.FormatUint(i.Seq, 10), i.Kind, i.Type, i.Namespace, i.Cluster, i.Name,
			i.Actor, strconv.FormatBool(i.Verified), i.Phase, i.Cause, list(changes),
			list(pairs(i.Request)), list(pairs(i.Before)), i.ChangeRef, list(i.Notes()),
			approver, approved, approverVerified, stamp(i.NotBefore), follows)
	}
	return csv.NewWriter(w).WriteAll(rows)
}
