package record

import (
	"encoding/json"
	"errors"
)

// ErrTooLarge means that a record exceeds what the bus accepts.
var ErrTooLarge = errors.New("the record is too large")

// Omit returns a copy of an object whose manifest holds only its name, for a log that cannot take the rest.
func (o *Object) Omit() *Object {
	small := *o
	small.Omitted = len(o.Manifest)
	metadata := map[string]string{"namespace": o.Namespace, "name": o.Name, "uid": o.UID}
	small.Manifest, _ = json.Marshal(map[string]any{"kind": o.Kind.Name(), "metadata": metadata}) // Strings always encode.
	small.Parse()
	return &small
}
