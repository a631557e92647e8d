package sandbox

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// The packages that tests run, each set with a folder of its own.
var (
	HelmPackages    = []string{"kubernetes-helm=4"}
	EtcdPackages    = []string{"etcd=3.4.16"}
	MySQLPackages   = []string{"mysql-server=8.4.2", "mysql-client=8.4.2"}
	MongoDBPackages = []string{"mongodb=8.0.23"}
	// No mongosh is packaged, and 5.0 is the last release with the older shell.
	MongoShellPackages = []string{"mongodb=5.0.3"}
)

// Helm returns the path of that program. It skips the test where Helm cannot be installed.
func Helm(t *testing.T) string {
	t.Helper()
	if _, err := exec.LookPath("micromamba"); err != nil {
		t.Skip("Helm 4 is installed with micromamba, which is not on PATH")
	}
	bin, err := Packaged(t.Context(), t.Logf, HelmPackages...)
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(bin, "helm")
}
