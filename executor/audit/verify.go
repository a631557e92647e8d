package audit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/opslog/opslog/events/bundle"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/executor/explain"
)

// VerifyBundle reads a bundle to its end, and says what it is of. A fault is in the report, and is no error.
func VerifyBundle(in io.Reader, trust bundle.Trust) (report proof.Report, scope string, err error) {
	report.Keys = []string{}
	reader, err := bundle.NewReader(in, trust)
	if err == nil {
		info := reader.Info()
		report = proof.Report{Site: info.Site, Log: info.Log, Signed: info.Size, Checkpoint: info.Checkpoint, Keys: info.Keys}
		scope = info.Scope
		for _, err = reader.Next(); err == nil; _, err = reader.Next() {
			report.Records++
		}
	}
	if readToEnd := reader != nil && errors.Is(err, io.EOF); errors.As(err, &report.Fault) || readToEnd {
		err = nil
	}
	return report, scope, err
}

// A Server is an engine or a hub.
type Server interface {
	// At returns the server of one of a hub's logs. The empty name is that of an engine's own.
	At(log string) Server
	Sites(context.Context) (explain.Sites, error)
	Checkpoint(context.Context) (SignedHead, error)
	Log(context.Context) iter.Seq2[[]byte, error]
}

// A Verifier checks the logs of a server that it does not trust.
type Verifier struct {
	Server Server
	// Keys may be those of many sites. If it is nil, the server's own are used.
	Keys *proof.Keys
	// Earlier, if set, is a checkpoint that the log must have grown from.
	Earlier string

	// claims holds the keys that a hub lists for each of its logs.
	claims map[string][]string
}

// Verify checks one log.
func (v *Verifier) Verify(ctx context.Context, log string) (proof.Report, error) {
	keys, err := v.keysOf(ctx, log)
	if err != nil {
		return proof.Report{}, err
	}
	head, err := v.Server.At(log).Checkpoint(ctx)
	if err == nil && keys == nil {
		keys, err = proof.ParseKeys(head.Keys...)
	}
	if err != nil {
		return proof.Report{}, err
	}
	report, err := proof.Verify(v.Server.At(log).Log(ctx), keys, proof.Held{Current: head.Checkpoint, Earlier: v.Earlier})
	switch {
	case report.Fault == nil && log != "" && report.Site != siteOf(log):
		report.Fault = proof.Faultf(1, "what was given as the log of site %s is of site %s", log, report.Site)
	case report.Fault != nil && v.sharesKey(log):
		report.Fault.Problem += "; it has signed with a key of another site, which counts only after this site's name in --key"
	}
	return report, err
}

// siteOf returns the site of one of a hub's logs. One that was set aside is named SITE.N.
func siteOf(log string) string {
	site, _, _ := strings.Cut(log, ".")
	return site
}

// keysOf returns the keys that count for a log. One that does not say whose it is does not count if another site has it.
func (v *Verifier) keysOf(ctx context.Context, log string) (*proof.Keys, error) {
	if v.Keys == nil || log == "" {
		return v.Keys, nil
	}
	if v.claims == nil && v.Keys.Unassigned() {
		if err := v.readClaims(ctx); err != nil {
			return nil, fmt.Errorf("cannot tell whose keys those of --key are; put its site's name before each: %w", err)
		}
	}
	return v.Keys.Of(siteOf(log)).Except(v.claimedByOthers(log)), nil
}

func (v *Verifier) readClaims(ctx context.Context) error {
	v.claims = map[string][]string{}
	sites, err := v.Server.At("").Sites(ctx)
	for _, site := range sites.Items {
		if site.Log == "" {
			continue
		}
		head, err := v.Server.At(site.Name).Checkpoint(ctx)
		if err != nil {
			return fmt.Errorf("site %s: %w", site.Name, err)
		}
		v.claims[site.Name] = head.Keys
	}
	return err
}

func (v *Verifier) claimedByOthers(log string) (keys []string) {
	for name, claimed := range v.claims {
		if siteOf(name) != siteOf(log) {
			keys = append(keys, claimed...)
		}
	}
	return keys
}

func (v *Verifier) sharesKey(log string) bool {
	others := v.claimedByOthers(log)
	return slices.ContainsFunc(v.claims[log], func(key string) bool { return slices.Contains(others, key) })
}
