package log

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

// No commit fails here, so nothing but the server's own word shows the fault.
func TestAFailedWriteBesideTheLogShowsAndPasses(t *testing.T) {
	t.Parallel()
	ctx, dir := t.Context(), t.TempDir()
	l := open(t, Options{Dir: dir})
	must(l.bucket(ctx))
	check(t, l.Close())

	// A server opens a block at the first write, and cannot open a link to itself.
	l = open(t, Options{Dir: dir})
	block := filepath.Join(streamFile(dir), "..", "KV_opslog-eu-1", "msgs", "1.blk")
	check(t, errors.Join(os.Rename(block, block+".away"), os.Symlink(block, block)))
	check(t, l.Conn().Publish("$KV.opslog-eu-1."+mirroredKey, []byte("{}")))
	eventually(t, "the log to be unwell", func() bool { return l.Healthy() != nil })

	check(t, os.Rename(block+".away", block))
	eventually(t, "the log to be well", func() bool { return l.Healthy() == nil })
	check(t, l.SetMirrored(ctx, Cursor{}))
}
