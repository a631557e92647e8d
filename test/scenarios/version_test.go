package scenarios

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan"
)

// fingerprintFile holds plan.Version, and then a checksum of the inputs and of the plan of every decision in the scenarios.
// A change to the model or to a script changes inputs. Only a change to the planner gives the same inputs another plan.
const fingerprintFile = "plans.fingerprints"

type fingerprints struct {
	version uint32
	// plans is keyed by the checksum of all that the log held before the decision.
	plans map[uint32]uint32
}

var (
	played   = fingerprints{plan.Version, map[uint32]uint32{}}
	playedMu sync.Mutex
)

func (f fingerprints) add(log []*record.Record) {
	var inputs uint32
	checksum := func(before uint32, values ...any) uint32 {
		raw, _ := json.Marshal(values)
		return crc32.Update(before, crc32.IEEETable, raw)
	}
	for _, r := range log {
		if d := r.Decision; d != nil {
			f.plans[checksum(inputs, d.Basis, d.Now)] = checksum(0, d.Plan)
		}
		// Without the list of kinds, and the hash chain that follows from it, a new watched kind leaves the inputs as they were.
		if r.Epoch != nil {
			epoch := *r.Epoch
			epoch.Kinds = nil
			inputs = checksum(inputs, epoch)
			continue
		}
		inputs = crc32.Update(inputs, crc32.IEEETable, bytes.Replace(r.Raw, []byte(r.Prev), nil, 1))
	}
}

func (f fingerprints) encode() []byte {
	raw := binary.BigEndian.AppendUint32(nil, f.version)
	for _, inputs := range slices.Sorted(maps.Keys(f.plans)) {
		raw = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(raw, inputs), f.plans[inputs])
	}
	return raw
}

func decodeFingerprints(raw []byte) fingerprints {
	f := fingerprints{binary.BigEndian.Uint32(raw), map[uint32]uint32{}}
	for pair := range slices.Chunk(raw[4:], 8) {
		f.plans[binary.BigEndian.Uint32(pair)] = binary.BigEndian.Uint32(pair[4:])
	}
	return f
}

// compare counts the stored decisions whose inputs came up again, and those of them that got another plan.
func (f fingerprints) compare(stored fingerprints) (met, changed int) {
	for inputs, was := range stored.plans {
		if is, found := f.plans[inputs]; found {
			if met++; is != was {
				changed++
			}
		}
	}
	return met, changed
}

// checkVersion fails if a plan has changed and plan.Version has not. Complete says that every script was played.
func checkVersion(t *testing.T, complete bool) {
	raw, err := os.ReadFile(fingerprintFile)
	if err != nil {
		t.Fatal(err)
	}
	stored := decodeFingerprints(raw)
	met, changed := played.compare(stored)
	switch rewrite := flag.Lookup("rewrite").Value.String() == "true"; {
	case plan.Version < stored.version:
		t.Errorf("plan.Version is %d, and has been %d", plan.Version, stored.version)
	case plan.Version == stored.version && changed > 0:
		t.Errorf("%d decisions have another plan for the same inputs: raise plan.Version, and then run all scenarios with -rewrite", changed)
	case !complete:
	case plan.Version == stored.version && met < len(stored.plans)/2:
		t.Errorf("only %d of the %d decisions in %s came up, too few to show that no plan changed: "+
			"raise plan.Version, and then run all scenarios with -rewrite", met, len(stored.plans), fingerprintFile)
	case rewrite && !bytes.Equal(raw, played.encode()):
		if err := os.WriteFile(fingerprintFile, played.encode(), 0o644); err != nil {
			t.Error(err)
		}
	case plan.Version > stored.version || met < len(stored.plans)*9/10:
		t.Errorf("only %d of the %d decisions in %s came up: run all scenarios with -rewrite", met, len(stored.plans), fingerprintFile)
	}
}

func TestFingerprintsTellAChangedPlanFromChangedInputs(t *testing.T) {
	of := func(seen, why string, kinds ...record.Kind) fingerprints {
		f := fingerprints{plans: map[uint32]uint32{}}
		epoch := fmt.Append(nil, kinds)
		f.add([]*record.Record{
			{Raw: epoch, Epoch: &record.Epoch{Kinds: kinds}},
			{Raw: []byte(record.Hash(epoch) + seen), Prev: record.Hash(epoch)},
			{Decision: &record.Decision{Plan: record.Plan{Steps: []record.Step{{Why: why}}}}},
		})
		return decodeFingerprints(f.encode())
	}
	for name, c := range map[string]struct {
		now          fingerprints
		met, changed int
	}{
		"the same":                    {of("a", "x"), 1, 0},
		"another plan":                {of("a", "y"), 1, 1},
		"other inputs":                {of("b", "y"), 0, 0},
		"a new kind":                  {of("a", "x", record.KindPod), 1, 0},
		"a new kind and another plan": {of("a", "y", record.KindPod), 1, 1},
	} {
		if met, changed := c.now.compare(of("a", "x")); met != c.met || changed != c.changed {
			t.Errorf("%s: %d met, %d changed", name, met, changed)
		}
	}
}
