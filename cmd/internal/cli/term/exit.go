// Package term is how commands meet the terminal: tables and exit statuses.
package term

import "errors"

// ExitError is an error that chooses the process's exit status.
type ExitError struct {
	Code int
	Err  error
}

func (e *ExitError) Error() string { return e.Err.Error() }
func (e *ExitError) Unwrap() error { return e.Err }

// Failed marks err as a failure of the work itself, exit status 1: an op
// failed, a replay diverged or a log did not verify. Failed(nil) is nil.
func Failed(err error) error {
	if err == nil {
		return nil
	}
	return &ExitError{Code: 1, Err: err}
}

// ExitCode returns the exit status for a command's result. An error that
// chooses none is bad usage or input, status 2.
func ExitCode(err error) int {
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[*ExitError](err); ok {
		return exit.Code
	}
	return 2
}
