package auditor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/console"
	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/events/bundle"
	"github.com/opslog/opslog/events/disk"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/executor/audit"
	"github.com/opslog/opslog/executor/explain"
)

// verdict is the JSON of verify.
type verdict struct {
	OK bool `json:"ok"`
	proof.Report
	// OwnKeys says that the keys came from what was verified, so they do not show who signed.
	OwnKeys bool `json:"ownKeys"`
	// Scope is that of a bundle.
	Scope string `json:"scope,omitempty"`
}

type verification struct {
	from                               *source.Flags
	data, archive, keyFile, kept, save string
	// Its Keys are nil without --key.
	audit.Verifier
	inFolder FolderVerifier
}

// A FolderVerifier checks the log in a stopped engine's data folder. Given no keys, it takes the folder's.
type FolderVerifier func(ctx context.Context, dir, archive, site string, keys *proof.Keys, earlier string) (proof.Report, error)

func verifyCommand(inFolder FolderVerifier) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check that no record was changed, dropped or reordered",
		Long: `Check an engine's whole log, a stopped engine's data folder, or a bundle. The
checks run here, not in the engine. The exit status is 1 if one fails.

Without --key it shows damage but not forgery. Without --checkpoint it cannot
tell that the log was cut short, or rewritten by someone who has the site's key.`,
		Example: `  opslog verify --key site.pub --save january.checkpoint
  opslog verify --key site.pub --checkpoint january.checkpoint
  opslog verify --key site.pub --from q1.bundle`,
		Args: cobra.NoArgs,
	}
	v, flags := &verification{from: source.AddFlags(cmd), inFolder: inFolder}, cmd.Flags()
	flags.StringVar(&v.keyFile, "key", "", "file of the site's public keys, from opslog keys public")
	flags.StringVar(&v.kept, "checkpoint", "", "file of an earlier checkpoint, which the log must have grown from")
	flags.StringVar(&v.save, "save", "", "if all is well, write the latest checkpoint to this file")
	flags.StringVar(&v.data, "data", "", "verify the log in this data folder, with its engine stopped")
	flags.StringVar(&v.archive, "archive", "", "with --data, the folder of its archived records, if that is elsewhere")
	cmd.MarkFlagsMutuallyExclusive("data", "from", "server")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return v.run(cmd) }
	return cmd
}

func (v *verification) run(cmd *cobra.Command) (err error) {
	if _, err := v.from.Check(); err != nil {
		return err
	}
	if cmd.Flags().Changed("key") {
		if v.Keys, err = proof.ReadKeys(v.keyFile); err != nil {
			return fmt.Errorf("--key: %w", err)
		}
	}
	if v.Earlier, err = readCheckpoint(cmd, v.kept); err != nil {
		return err
	}
	result := verdict{OwnKeys: v.Keys == nil}
	switch {
	case cmd.Flags().Changed("from"):
		result.Report, result.Scope, err = v.ofFile(cmd)
	case cmd.Flags().Changed("data"):
		site := cmd.Flags().Lookup("site").Value.String()
		result.Report, err = v.inFolder(cmd.Context(), v.data, v.archive, site, v.Keys, v.Earlier)
	default:
		var s *source.Source
		if s, err = v.from.Open(cmd); err != nil {
			return err
		}
		v.Server = s.Client
		if all, err := v.ofHub(cmd, s); all {
			return err
		}
		result.Report, err = v.Verify(cmd.Context(), s.Site)
	}
	if err != nil {
		return err
	}
	if result.OK = result.Fault == nil; v.from.Output != "" {
		err = console.PrintJSON(cmd.OutOrStdout(), result)
	} else if result.OK {
		v.print(cmd.OutOrStdout(), result)
	}
	switch {
	case !result.OK:
		return console.Failed(result.Fault)
	case err == nil && v.save != "":
		return disk.WritePublic(v.save, []byte(result.Checkpoint))
	}
	return err
}

func (v *verification) ofFile(cmd *cobra.Command) (proof.Report, string, error) {
	in, err := source.OpenInput(cmd, v.from.From)
	if err != nil {
		return proof.Report{}, "", fmt.Errorf("--from: %w", err)
	}
	defer in.Close()
	trust := bundle.Trust{Checkpoint: v.Earlier}
	if v.Keys != nil {
		trust.Keys = v.Keys.Lines()
	}
	report, scope, err := audit.VerifyBundle(in, trust)
	if err != nil {
		err = fmt.Errorf("%s: %w", v.from.From, err)
	}
	return report, scope, err
}

func (v *verification) print(w io.Writer, r verdict) {
	records := explain.Count(int(r.Records), "record")
	if r.Scope != "" {
		console.Linef(w, "Verified a bundle of %s: %s, each in log %s of site %s as it was signed at record %d.",
			r.Scope, records, r.Log, r.Site, r.Signed)
	} else {
		console.Linef(w, "Verified log %s of site %s: %s, signed through record %d.", r.Log, r.Site, records, r.Signed)
	}
	if b := r.Break; b != nil {
		console.Linef(w, "It replaced log %s, of whose %s opslog recover saved %d: %s.",
			b.Log, explain.Count(int(b.Head), "record"), b.Salvaged, b.Problem)
	}
	if r.OtherKeys > 0 {
		console.Linef(w, "Other keys signed %d of its checkpoints; a trusted key has signed their records since.", r.OtherKeys)
	}
	if r.OwnKeys {
		console.Linef(w, "It was checked against its own keys, which shows damage but not forgery: add --key.")
	}
	if v.Earlier != "" {
		console.Linef(w, "The log grew from the checkpoint in %s.", v.kept)
	} else {
		console.Linef(w, "To notice a shortened or rewritten log, keep a checkpoint with --save and give it back with --checkpoint.")
	}
}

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
			console.Linef(out, format, args...)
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
			say("%s: verified %s of log %s, signed through record %d; %s.",
				site.Name, explain.Count(int(report.Records), "record"), report.Log, report.Signed, site.Summary)
		}
	}
	if len(all.Items) == 0 {
		return true, errors.New("the hub holds no log to verify")
	}
	if v.Keys == nil {
		say("Each was checked against the keys and the signed head that the hub has kept. To trust the hub less, add --key.")
	}
	if all.OK = len(failed) == 0; v.from.Output != "" {
		err = console.PrintJSON(out, all)
	}
	if !all.OK {
		err = console.Failed(fmt.Errorf("these logs do not verify: %s", strings.Join(failed, ", ")))
	}
	return true, err
}
