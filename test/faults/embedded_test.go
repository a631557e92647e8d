package faults

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestEmbeddedLog(t *testing.T) {
	s := newSite(t)
	en := s.addEngine()
	s.start(en)
	restart := func() { s.time(func() { s.start(en) }) }
	damage := &damage{site: s, engine: en}
	s.run(append([]fault{
		{name: "SIGKILL of the engine", times: 50, inject: func() { en.Kill(); restart() }},
		{name: "SIGSTOP of the engine", times: 25, inject: func() {
			resume := s.pause(en)
			s.linger(time.Second)
			resume()
			s.time(s.awaitWork)
		}},
		{name: "SIGKILL while archiving", times: 5, inject: func() {
			archiving := s.Command(t.Context(), en.options.Binary, "archive", "--data", en.options.Data, "--before", "2s")
			s.Must(archiving.Start())
			s.linger(300 * time.Millisecond)
			en.Kill()
			_, _ = archiving.Process.Kill(), archiving.Wait() // It may have ended already.
			restart()
			s.opslog(0, "archive", "--data", en.options.Data, "--before", "2s")
		}},
		{name: "cut link to the API server", times: 15, inject: s.cutAPI},
		{name: "API server restart", times: 2, slow: true, inject: s.restartAPI},
		{name: "flipped bit", times: 14, inject: damage.inject},
	}, s.withDisk(fault{name: "full disk", times: 14, inject: func() {
		free := en.disk.fill()
		s.awaitExcuse(en, "is full")
		if s.linger(time.Second); !en.Running() {
			t.Fatalf("the engine exited: %v", en.Err())
		}
		free()
		s.time(s.awaitWork)
	}})...))
	t.Logf("of the flipped bits, %d were harmless and %d were named by verify, %d of them only after a crash; "+
		"recover saved %d records and reported %d as lost",
		damage.harmless, damage.named, damage.latent, damage.saved, damage.lost)
}

// damage does what the docs tell the owner of a log that may be damaged.
type damage struct {
	*site
	engine                  *engine
	harmless, named, latent int
	saved, lost             uint64
}

func (d *damage) inject() {
	data := d.engine.options.Data
	if d.random.IntN(2) == 0 {
		d.engine.Kill()
	} else {
		d.Must(d.engine.Stop())
	}
	// Opening the log would tidy up after the crash, so a copy is read.
	_ = os.Remove(filepath.Join(data, "log", "bus.sock")) // Only a crash leaves it.
	twin := d.T.TempDir()
	d.Must(os.CopyFS(twin, os.DirFS(data)))
	truth := d.read(twin)
	d.checkKept(truth)
	d.Must(os.RemoveAll(twin))

	d.flipBit(filepath.Join(data, "log"))
	d.time(func() {
		defer d.start(d.engine)
		verdict := d.TryOpslog("verify", "--data", data)
		if verdict.Status == 0 {
			// The server checks trimmed records only after a crash, when it has no index to go by.
			for _, index := range must(filepath.Glob(filepath.Join(data, "log", "jetstream", "*", "streams", "*", "msgs", "index.db"))) {
				d.Must(os.Remove(index))
			}
			if verdict = d.TryOpslog("verify", "--data", data); verdict.Status != 0 {
				d.latent++
			}
		}
		// A log that was killed in its first seconds has no checkpoint yet.
		if verdict.Status == 0 || strings.Contains(verdict.Output(), "nothing is signed") {
			// The checks of the ledger show whether that was so.
			d.harmless++
			return
		}
		if verdict.Status != 1 || !strings.Contains(verdict.Output(), "record") {
			d.T.Fatalf("opslog verify: %+v", verdict)
		}
		d.named++
		d.T.Log(verdict.Output(), d.opslog(0, "recover", "--data", data))
		broke := d.read(data)[0].Epoch.Break
		if broke.Salvaged > 0 && (broke.Log != truth[0].Log || broke.Hash != truth[broke.Salvaged-1].Hash) {
			d.T.Errorf("what was saved is not of the log: %+v", broke)
		}
		d.replaced[truth[0].Log] = broke
		d.saved, d.lost = d.saved+broke.Salvaged, d.lost+broke.Head-broke.Salvaged
		for _, aside := range must(filepath.Glob(filepath.Join(data, "damaged-*"))) {
			d.Must(os.RemoveAll(aside))
		}
	})
}
