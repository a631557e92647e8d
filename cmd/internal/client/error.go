package client

import (
	"encoding/json"
	"errors"
	"net/http"
)

// ErrUnreachable means that no engine answered.
var ErrUnreachable = errors.New("no engine answers")

// Error is the body of every answer that is not a success.
type Error struct {
	Status  int    `json:"status"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

// WriteError answers a request with an Error.
func WriteError(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(Error{Status: status, Message: message}) // It fails only once the client has left.
}

// IsNotFound reports whether the engine knows nothing of that name.
func IsNotFound(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Status == http.StatusNotFound
}

// IsForbidden reports whether the user may not see what was asked for.
func IsForbidden(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Status == http.StatusForbidden
}
