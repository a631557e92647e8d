package auditor

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/cmd/internal/term"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/explain/printable"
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
	if v.earlier != "" || v.save != "" {
		return true, errors.New("a checkpoint is of one log: name its site with --site")
	}
	all, out := fleetVerdict{Items: []siteVerdict{}}, cmd.OutOrStdout()
	say := func(format string, args ...any) {
		if v.from.Output == "" {
			fmt.Fprintln(out, printable.Line(fmt.Sprintf(format, args...)))
		}
	}
	var failed []string
	for _, site := range sites.Items {
		if site.Log == "" {
			s.Notef("Site %s has no log at the hub yet.", site.Name)
			continue
		}
		s.Site = site.Name
		report, err := v.ofLog(cmd, s)
		if err != nil {
			return true, fmt.Errorf("site %s: %w", site.Name, err)
		}
		all.Items = append(all.Items, siteVerdict{site.Name, verdict{OK: report.Fault == nil, Report: report, OwnKeys: v.keys == nil}})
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
	if v.keys == nil {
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

// siteOf returns the site of one of a hub's logs. One that was set aside is named SITE.N.
func siteOf(log string) string {
	site, _, _ := strings.Cut(log, ".")
	return site
}

// keysOf returns the keys of --key that count for the log that s names. At a hub, that file
// holds every site's. One that does not say whose it is does not count if another site has it.
func (v *verification) keysOf(cmd *cobra.Command, s *source.Source) (*proof.Keys, error) {
	if v.keys == nil || s.Site == "" {
		return v.keys, nil
	}
	if v.claims == nil && v.keys.Unassigned() {
		if err := v.readClaims(cmd, s); err != nil {
			return nil, fmt.Errorf("cannot tell whose keys those of --key are; put its site's name before each: %w", err)
		}
	}
	return v.keys.Of(siteOf(s.Site)).Except(v.claimedByOthers(s.Site)), nil
}

func (v *verification) readClaims(cmd *cobra.Command, s *source.Source) error {
	defer func(asked string) { s.Site = asked }(s.Site)
	s.Site, v.claims = "", map[string][]string{}
	sites, err := s.Sites(cmd.Context())
	if err != nil || !sites.Hub {
		return err
	}
	for _, site := range sites.Items {
		if site.Log == "" {
			continue
		}
		s.Site = site.Name
		head, err := s.Checkpoint(cmd.Context())
		if err != nil {
			return fmt.Errorf("site %s: %w", site.Name, err)
		}
		v.claims[site.Name] = head.Keys
	}
	return nil
}

func (v *verification) claimedByOthers(log string) (keys []string) {
	for name, claimed := range v.claims {
		if siteOf(name) != siteOf(log) {
			keys = append(keys, claimed...)
		}
	}
	return keys
}

func (v *verification) sharesKey(log string) bool {
	others := v.claimedByOthers(log)
	return slices.ContainsFunc(v.claims[log], func(key string) bool { return slices.Contains(others, key) })
}
