// Package console is how commands meet the terminal: the times that users type, tables, JSON and exit statuses.
package console

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/opslog/opslog/executor/explain"
)

type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

// Failed marks err as a failure of the work itself, exit status 1: an op
// failed, a replay diverged or a log did not verify. Failed(nil) is nil.
func Failed(err error) error {
	if err == nil {
		return nil
	}
	return failure{err}
}

// ExitCode returns the exit status for a command's result. An error that is not Failed is bad usage or input, status 2.
func ExitCode(err error) int {
	if err == nil {
		return 0
	}
	if _, failed := errors.AsType[failure](err); failed {
		return 1
	}
	return 2
}

// ParseAge reads a length of time such as 90d or 36h.
func ParseAge(text string) (age time.Duration, ok bool) {
	text = strings.ToLower(text)
	days, inDays := strings.CutSuffix(text, "d")
	if n, err := strconv.ParseUint(days, 10, 16); inDays && err == nil {
		return time.Duration(n) * 24 * time.Hour, true
	}
	age, err := time.ParseDuration(text)
	return age, err == nil && age >= 0
}

// ParseTime reads a time, or an age to count back from now.
func ParseTime(text string) (time.Time, error) {
	if age, ok := ParseAge(text); ok {
		return time.Now().UTC().Add(-age), nil
	}
	return explain.ParseTime(text)
}
