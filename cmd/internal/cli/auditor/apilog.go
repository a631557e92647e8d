package auditor

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/audit/apilog"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/store"
)

func addAPILogFlag(cmd *cobra.Command) *[]string {
	return cmd.Flags().StringArray("k8s-audit", nil,
		"name the users from this audit log of the API server (JSON lines or gzip, - for stdin), and list what only one trail has")
}

// joinAPILogs is opslog audit --k8s-audit.
func joinAPILogs(cmd *cobra.Command, from *source.Flags, q audit.Query, paths []string) error {
	if err := checkAPILogFlags(cmd, from, q, paths); err != nil {
		return err
	}
	s, err := from.Open(cmd)
	if err != nil {
		return err
	}
	// What a bundle leaves out would seem to have no entry.
	if b := s.Bundle; b != nil {
		if !audit.HoldsAllOf(b.Scope, s.Namespace) {
			return fmt.Errorf("the bundle holds only %s: --k8s-audit needs one of the whole site, or of the namespace in -n", b.Scope)
		}
		if b.From > 1 {
			q.Since = explain.Later(q.Since, b.Start.Truncate(time.Second))
		}
		if q.Until.IsZero() || q.Until.After(b.AsOf) {
			q.Until = b.AsOf
		}
	}
	trail, err := wholeTrail(cmd, s)
	if err != nil {
		return err
	}
	join, err := apilog.New(trail, apilog.Filter{Namespace: s.Namespace, Clusters: q.Clusters, Since: q.Since, Until: q.Until})
	if err != nil {
		return err
	}
	defer join.Close()
	for _, path := range paths {
		if err := readAPILog(cmd, join, path); err != nil {
			return fmt.Errorf("--k8s-audit %s: %w", path, err)
		}
	}
	report, err := join.Finish()
	if err != nil {
		return err
	}
	w := bufio.NewWriter(cmd.OutOrStdout())
	if err := cmp.Or(printJoin(w, report, join, from.Output), w.Flush()); err != nil {
		return err
	}
	if s.Caveat != "" {
		s.Notef("%s", s.Caveat)
	}
	if s.Namespace != "" && len(report.Joined) == 0 {
		s.Notef("No request fits an entry in namespace %s; -A covers all.", s.Namespace)
	}
	if report.Incomplete {
		first := report.Unreadable[0]
		return fmt.Errorf("the result is incomplete: %s could not be read; the first is %s:%d: %s",
			explain.Count(report.UnreadableLines, "line"), first.File, first.Line, first.Reason)
	}
	return nil
}

func checkAPILogFlags(cmd *cobra.Command, from *source.Flags, q audit.Query, paths []string) error {
	// The API server's log cannot be narrowed by these, so it would seem to have writes that we lack.
	for _, flag := range []string{"actor", "type", "phase", "where", "limit", "cursor", "summary"} {
		if cmd.Flags().Changed(flag) {
			return fmt.Errorf("--%s cannot be used with --k8s-audit, which takes -n, --cluster, --site, --since and --until", flag)
		}
	}
	if !q.Until.IsZero() && !q.Since.Before(q.Until) {
		return errors.New("--since must be before --until; a date alone is the start of that day")
	}
	for i, path := range paths {
		switch {
		case path == "":
			return errors.New("--k8s-audit needs a file, or - for standard input")
		case slices.Contains(paths[:i], path):
			return fmt.Errorf("--k8s-audit has %s twice", path)
		case path == "-" && from.From == "-":
			return errors.New("only one of --from and --k8s-audit can read standard input")
		case path != "-":
			// A misspelt last file should not be found only after gigabytes of the others.
			if _, err := os.Stat(path); err != nil {
				return fmt.Errorf("--k8s-audit: %w", err)
			}
		}
	}
	return nil
}

// wholeTrail ignores --since, --until and --cluster, as apilog.New asks.
func wholeTrail(cmd *cobra.Command, s *source.Source) (audit.Page, error) {
	trail, q := audit.NewPage(), audit.Query{Writes: true, Limit: audit.MaxLimit}
	if s.Namespace != "" {
		q.Namespaces = audit.Namespaces{s.Namespace}
	}
	if s.Site != "" {
		q.Sites = []string{s.Site}
	}
	for first := true; first || q.Cursor != ""; first = false {
		page, err := s.Audit(cmd.Context(), q)
		if err != nil {
			return trail, err
		}
		trail.Add(page)
		q.Cursor = page.Next
	}
	return trail, checkTrail(trail.Entries())
}

func checkTrail(entries []audit.Item) error {
	for _, i := range entries {
		if i.Site != entries[0].Site {
			return errors.New("an API server's log is of one site, and the entries are of several: add --site")
		}
		if i.Kind == string(store.AuditOp) && len(i.Writes) == 0 {
			return errors.New("the engine is too old for --k8s-audit: its entries do not say which requests they stand for")
		}
	}
	return nil
}

func readAPILog(cmd *cobra.Command, join *apilog.Join, path string) error {
	r := cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		r = file
	}
	return join.Read(cmd.Context(), path, r)
}
