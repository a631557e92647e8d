package auditor

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/opslog/opslog/cmd/internal/cli/source"
	"github.com/opslog/opslog/cmd/internal/engine"
	"github.com/opslog/opslog/cmd/internal/term"
	"github.com/opslog/opslog/events/bundle"
	"github.com/opslog/opslog/events/proof"
	"github.com/opslog/opslog/executor/explain"
	"github.com/opslog/opslog/executor/explain/printable"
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
	// keys is nil without --key.
	keys    *proof.Keys
	earlier string
	// claims holds the keys that a hub lists for each of its logs.
	claims map[string][]string
}

func verifyCommand() *cobra.Command {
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
	v, flags := &verification{from: source.AddFlags(cmd)}, cmd.Flags()
	flags.StringVar(&v.keyFile, "key", "", "file of the site's public keys, from opslog keys public")
	flags.StringVar(&v.kept, "checkpoint", "", "file of an earlier checkpoint, which the log must have grown from")
	flags.StringVar(&v.save, "save", "", "if all is well, write the latest checkpoint to this file")
	flags.StringVar(&v.data, "data", "", "verify the log in this data folder, with its engine stopped")
	flags.StringVar(&v.archive, "archive", "", "with --data, the folder of its archived records, if that is elsewhere")
	if flags.Lookup("site") == nil {
		flags.String("site", "", "with --data, the site whose log it holds")
	}
	cmd.MarkFlagsMutuallyExclusive("data", "from", "server")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return v.run(cmd) }
	return cmd
}

func (v *verification) run(cmd *cobra.Command) (err error) {
	if output := v.from.Output; output != "" && !strings.EqualFold(output, "json") {
		return fmt.Errorf("-o takes json, not %q", output)
	}
	if cmd.Flags().Changed("key") {
		if v.keys, err = proof.ReadKeys(v.keyFile); err != nil {
			return fmt.Errorf("--key: %w", err)
		}
	}
	if v.earlier, err = readCheckpoint(cmd, v.kept); err != nil {
		return err
	}
	result := verdict{OwnKeys: v.keys == nil}
	switch {
	case cmd.Flags().Changed("from"):
		result.Report, result.Scope, err = v.ofFile(cmd.InOrStdin())
	case cmd.Flags().Changed("data"):
		result.Report, err = v.ofFolder(cmd)
	default:
		var s *source.Source
		if s, err = v.from.Open(cmd); err != nil {
			return err
		}
		if all, err := v.ofHub(cmd, s); all {
			return err
		}
		result.Report, err = v.ofLog(cmd, s)
	}
	if err != nil {
		return err
	}
	if result.OK = result.Fault == nil; v.from.Output != "" {
		err = source.PrintJSON(cmd.OutOrStdout(), result)
	} else if result.OK {
		v.print(cmd.OutOrStdout(), result)
	}
	switch {
	case !result.OK:
		return term.Failed(result.Fault)
	case err == nil && v.save != "":
		return renameio.WriteFile(v.save, []byte(result.Checkpoint), 0o644)
	}
	return err
}

func (v *verification) ofLog(cmd *cobra.Command, s *source.Source) (proof.Report, error) {
	keys, err := v.keysOf(cmd, s)
	if err != nil {
		return proof.Report{}, err
	}
	head, err := s.Checkpoint(cmd.Context())
	if err == nil && keys == nil {
		keys, err = proof.ParseKeys(strings.Join(head.Keys, "\n"))
	}
	if err != nil {
		return proof.Report{}, err
	}
	report, err := proof.Verify(s.Log(cmd.Context()), keys, proof.Held{Current: head.Checkpoint, Earlier: v.earlier})
	switch {
	case report.Fault == nil && s.Site != "" && report.Site != siteOf(s.Site):
		report.Fault = proof.Faultf(1, "what was given as the log of site %s is of site %s", s.Site, report.Site)
	case report.Fault != nil && v.sharesKey(s.Site):
		report.Fault.Problem += "; it has signed with a key of another site, which counts only after this site's name in --key"
	}
	return report, err
}

func (v *verification) ofFolder(cmd *cobra.Command) (_ proof.Report, err error) {
	folder := engine.Folder{Dir: v.data, Archive: v.archive, Site: "default"}
	if site := cmd.Flags().Lookup("site").Value.String(); site != "" {
		folder.Site = site
	}
	if v.keys == nil {
		if v.keys, err = proof.ReadKeys(folder.KeyFile()); err != nil {
			return proof.Report{}, fmt.Errorf("%w; name the site's public key with --key", err)
		}
	}
	return engine.Verify(cmd.Context(), folder, v.keys, v.earlier)
}

func (v *verification) ofFile(in io.Reader) (proof.Report, string, error) {
	if v.from.From != "-" {
		file, err := os.Open(v.from.From)
		if err != nil {
			return proof.Report{}, "", fmt.Errorf("--from: %w", err)
		}
		defer file.Close()
		in = file
	}
	trust := bundle.Trust{Checkpoint: v.earlier}
	if v.keys != nil {
		trust.Keys = v.keys.Lines()
	}
	report, scope, err := verifyBundle(in, trust)
	if err != nil {
		err = fmt.Errorf("%s: %w", v.from.From, err)
	}
	return report, scope, err
}

func verifyBundle(in io.Reader, trust bundle.Trust) (report proof.Report, scope string, err error) {
	report.Keys = []string{}
	reader, err := bundle.NewReader(in, trust)
	if err == nil {
		info := reader.Info()
		report, scope = proof.Report{Site: info.Site, Log: info.Log, Signed: info.Size, Checkpoint: info.Checkpoint, Keys: info.Keys}, info.Scope
		for _, err = reader.Next(); err == nil; _, err = reader.Next() {
			report.Records++
		}
	}
	if errors.As(err, &report.Fault) || reader != nil && errors.Is(err, io.EOF) {
		err = nil
	}
	return report, scope, err
}

func (v *verification) print(w io.Writer, r verdict) {
	say := func(format string, args ...any) { fmt.Fprintln(w, printable.Line(fmt.Sprintf(format, args...))) }
	records := explain.Count(int(r.Records), "record")
	if r.Scope != "" {
		say("Verified a bundle of %s: %s, each in log %s of site %s as it was signed at record %d.", r.Scope, records, r.Log, r.Site, r.Signed)
	} else {
		say("Verified log %s of site %s: %s, signed through record %d.", r.Log, r.Site, records, r.Signed)
	}
	if b := r.Break; b != nil {
		say("It replaced log %s, of whose %s opslog recover saved %d: %s.", b.Log, explain.Count(int(b.Head), "record"), b.Salvaged, b.Problem)
	}
	if r.OtherKeys > 0 {
		say("Other keys signed %d of its checkpoints; a trusted key has signed their records since.", r.OtherKeys)
	}
	if r.OwnKeys {
		say("It was checked against its own keys, which shows damage but not forgery: add --key.")
	}
	if v.earlier != "" {
		say("The log grew from the checkpoint in %s.", v.kept)
	} else {
		say("To notice a shortened or rewritten log, keep a checkpoint with --save and give it back with --checkpoint.")
	}
}
