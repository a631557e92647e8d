package auditor

import (
	"context"
	"fmt"
	"strings"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/executor/explain"
)

// logCheck says whether the log behind a summary verifies.
type logCheck struct {
	Site string `json:"site"`
	// Source is log, bundle, dump or trace.
	Source string `json:"source"`
	// Result is one of the log constants.
	Result string `json:"result"`
	// Records counts those that were read, and Signed is the last that a signature covers.
	Records uint64 `json:"records,omitempty"`
	Signed  uint64 `json:"signed,omitempty"`
	// OwnKeys is as in verdict.
	OwnKeys bool `json:"ownKeys"`
	// Scope is that of a bundle.
	Scope   string `json:"scope,omitempty"`
	Problem string `json:"problem,omitempty"`
}

const (
	logVerified  = "Verified"
	logFailed    = "Failed"
	logUnsigned  = "Unsigned"
	logAbsent    = "Absent"
	logUnchecked = "Unchecked"
)

func checkLog(ctx context.Context, s *source.Source, site explain.Site) logCheck {
	switch {
	case s.Bundle != nil:
		return logCheck{Site: site.Name, Source: "bundle", Result: logVerified, Signed: s.Bundle.Size, OwnKeys: true, Scope: s.Bundle.Scope}
	case s.Dump:
		return logCheck{Site: site.Name, Source: "dump", Result: logUnsigned}
	case s.Played:
		return logCheck{Site: site.Name, Source: "trace", Result: logUnsigned}
	case atHub(site) && site.Log == "":
		return logCheck{Site: site.Name, Source: "log", Result: logAbsent}
	}
	report, err := s.Verify(ctx, site.Name)
	check := logCheck{Site: site.Name, Source: "log", Result: logVerified, Records: report.Records, Signed: report.Signed,
		OwnKeys: err == nil}
	switch {
	case err != nil:
		check.Result, check.Problem = logUnchecked, err.Error()
	case report.Fault != nil:
		check.Result, check.Problem = logFailed, report.Fault.Problem
	}
	return check
}

func (c logCheck) String() string {
	switch {
	case c.Result == logUnsigned:
		return "A " + c.Source + " is not signed, so nothing shows that it is unchanged."
	case c.Result == logAbsent:
		return "The hub has no log of it yet."
	case c.Result == logUnchecked:
		return "The log could NOT BE CHECKED: " + c.Problem
	case c.Result == logFailed:
		return "The log does NOT VERIFY: " + c.Problem
	case c.Source == "bundle":
		return fmt.Sprintf("The bundle of %s verified as it was read; its log was signed through record %d.", c.Scope, c.Signed)
	case c.Signed < c.Records:
		return fmt.Sprintf("The log verifies: %s, signed only through record %d.", explain.Count(int(c.Records), "record"), c.Signed)
	}
	return fmt.Sprintf("The log verifies: %s, signed through record %d.", explain.Count(int(c.Records), "record"), c.Signed)
}

// logsError makes the exit status 1 if a log does not verify, and otherwise 2 if one could not be checked.
func logsError(checks []logCheck) error {
	sites := map[string][]string{}
	for _, check := range checks {
		sites[check.Result] = append(sites[check.Result], check.Site)
	}
	if failed := sites[logFailed]; failed != nil {
		return console.Failed(fmt.Errorf("these logs do not verify: %s", strings.Join(failed, ", ")))
	}
	if unchecked := sites[logUnchecked]; unchecked != nil {
		return fmt.Errorf("these logs could not be checked: %s", strings.Join(unchecked, ", "))
	}
	return nil
}
