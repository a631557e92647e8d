package e2e

import (
	"archive/zip"
	"errors"
	"os"
	"testing"

	"github.com/opslog/opslog/test/harness"
	"github.com/opslog/opslog/test/sandbox"
)

// TestWriteDataFolderFixture archives the data folder of a short real run. See
// cmd/internal/datadir/testdata/README.md.
func TestWriteDataFolderFixture(t *testing.T) {
	path := os.Getenv("OPSLOG_WRITE_FIXTURE")
	if path == "" {
		t.Skip("set OPSLOG_WRITE_FIXTURE to the absolute path of a new zip file")
	}
	e, db := harness.Private(t, sandbox.Options{Audit: true, Definitions: true}), harness.Etcd
	e.StartEngine()
	e.Create(db, "      replicas: 3\n", "      replicas: 3\n      env: [{name: ROOT_PASSWORD, value: fixture-password}]\n")
	e.AwaitSucceed(e.Submit("vscale", db, "--cpu", "200m", "--memory", "1Gi"), "3/3")
	e.Settle()
	e.StopEngine()
	e.Must(os.RemoveAll(viewsFolder(e)))

	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	e.Must(err)
	archive := zip.NewWriter(file)
	e.Must(errors.Join(archive.AddFS(os.DirFS(e.Data)), archive.Close(), file.Close()))
}
