// Package e2e tests the built opslog binary from outside, on a real API server.
package e2e

import (
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/opslog/opslog/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func names[V any](byName map[string]V) []string { return slices.Sorted(maps.Keys(byName)) }

func sorted(list []string) []string { return slices.Sorted(slices.Values(list)) }
