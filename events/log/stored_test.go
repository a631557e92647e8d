package log

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/events/record"
)

func TestAStoreThatCannotBeReadHasNotLostItsRecords(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	l := open(t, Options{Dir: dir})
	a := takeOver(t, l, ignore)
	for range 4 {
		must(a.Append(ctx, &record.Record{Checkpoint: &record.Checkpoint{Note: strings.Repeat("x", 3<<20)}}))
	}
	state := must(l.info(ctx))
	check(t, errors.Join(a.Close(), l.Close()))
	// A server that starts loads every block that has a record within this window.
	eventually(t, "the window for duplicates to pass", func() bool { return time.Since(state.State.LastTime) > state.Config.Duplicates })

	// A link to itself cannot be opened, even by root. A server that has just started has only its last block in memory.
	l = open(t, Options{Dir: dir})
	block := streamFile(dir, "msgs", "1.blk")
	check(t, os.Rename(block, block+".away"))
	check(t, os.Symlink(block, block))
	if raw, err := l.Loose(ctx, 2); !Unavailable(err) || errors.Is(err, ErrBroken) {
		t.Errorf("got %d bytes and %v; want an outage", len(raw), err)
	}
	check(t, os.Rename(block+".away", block))
	must(l.Read(ctx, Cursor{}, ignore))
}
