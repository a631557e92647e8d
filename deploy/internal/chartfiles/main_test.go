package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestChartIsUpToDate(t *testing.T) {
	t.Chdir("../..")
	files, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range files {
		if got, _ := os.ReadFile(filepath.Join(folder, name)); string(got) != notice+string(want) {
			t.Errorf("%s is stale: in deploy, run go run ./internal/chartfiles", name)
		}
	}
}
