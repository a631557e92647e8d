package redact

// ScrubValues is ScrubForms that also removes these values, for an error that may echo what no digest stands for.
func ScrubValues(text string, values []string) string {
	var secrets []string
	for _, value := range values {
		if len(value) >= minScrubbed {
			secrets = append(secrets, spellings(value)...)
		}
	}
	return scrub(text, secrets)
}
