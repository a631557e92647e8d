package log

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/opslog/opslog/events/record"
)

func TestAStoreThatCannotBeReadHasNotLostItsRecords(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	l := open(t, Options{Dir: dir})
	a := takeOver(t, l, ignore)
	for range 4 {
		must(a.Append(ctx, &record.Record{Checkpoint: &record.Checkpoint{Note: strings.Repeat("x", 3<<20)}}))
	}
	check(t, errors.Join(a.Close(), l.Close()))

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
