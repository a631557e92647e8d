package term

import (
	"strconv"
	"strings"
	"time"
)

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
