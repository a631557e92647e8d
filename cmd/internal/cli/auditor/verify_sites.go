package auditor

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/cmd/internal/cli/term"
	"github.com/opslog/opslog/executor/explain"
)

// fleetVerdict is the JSON of verify at a hub, with no site named.
type fleetVerdict struct {
	OK    bool          `json:"ok"`
	Items []siteVerdict `json:"items"`
}

type siteVerdict struct {
	// Name differs from the site's for a log that was set aside.
	Name string `json:"name"`
	verdict
}

// ofHub verifies every log of a hub. It reports false if the server is none, or one site is named.
func (v *verification) ofHub(cmd *cobra.Command, s *source.Source) (bool, error) {
	if s.Site != "" {
		return false, nil
	}
	sites, err := s.Sites(cmd.Context())
	if err != nil || !sites.Hub {
		return err != nil, err
	}
	if v.Earlier != "" || v.save != "" {
		return true, errors.New("a checkpoint is of one log: name its site with --site")
	}
	all, out := fleetVerdict{Items: []siteVerdict{}}, cmd.OutOrStdout()
	say := func(format string, args ...any) {
		if v.from.Output == "" {
			term.Linef(out, format, args...)
		}
	}
	var failed []string
	for _, site := range sites.Items {
		if site.Log == "" {
			s.Notef("Site %s has no log at the hub yet.", site.Name)
			continue
		}
		report, err := v.Verify(cmd.Context(), site.Name)
		if err != nil {
			return true, fmt.Errorf("site %s: %w", site.Name, err)
		}
		all.Items = append(all.Items, siteVerdict{site.Name, verdict{OK: report.Fault == nil, Report: report, OwnKeys: v.Keys == nil}})
		if report.Fault != nil {
			failed = append(failed, site.Name)
			say("%s: FAILED: %s.", site.Name, report.Fault.Problem)
		} else {
			say("%s: verified %s of log %s, signed through record %d; %s.", site.Name, explain.Count(int(report.Records), "record"), report.Log, report.Signed, site.Summary)
		}
	}
	if len(all.Items) == 0 {
		return true, errors.New("the hub holds no log to verify")
	}
	if v.Keys == nil {
		say("Each was checked against the keys and the signed head that the hub has kept. To trust the hub less, add --key.")
	}
	if all.OK = len(failed) == 0; v.from.Output != "" {
		err = source.PrintJSON(out, all)
	}
	if !all.OK {
		err = term.Failed(fmt.Errorf("these logs do not verify: %s", strings.Join(failed, ", ")))
	}
	return true, err
}
