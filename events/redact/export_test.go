package redact

// Remembered counts the objects, values and spellings in memory.
func (r *Redactor) Remembered() int { return len(r.objects) + len(r.values) + len(r.sensitive) }
