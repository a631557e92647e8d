package sandbox

import (
	"testing"
	"time"
)

// Timeout is how long a test waits for anything. It allows for a loaded machine.
const Timeout = 2 * time.Minute

// Eventually waits until check returns nil, or fails the test with its last error.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	Within(t, Timeout, what, check)
}

// Within is Eventually for what may take longer.
func Within(t testing.TB, patience time.Duration, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
		time.Sleep(pause)
	}
}
