package dump

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ParseTime reads a date and time. One without a zone is UTC, as in all our output.
func ParseTime(text string) (time.Time, error) {
	normal := strings.TrimSuffix(strings.ToUpper(strings.TrimSpace(text)), " UTC")
	normal = strings.ReplaceAll(strings.Replace(normal, " ", "T", 1), " ", "")
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		for _, zone := range []string{"Z07:00", "Z0700", "Z07", ""} {
			if t, err := time.Parse(layout+zone, normal); err == nil && plausible(t) {
				return t.UTC(), nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("%.60q is not a time such as 2026-01-31T09:30:00Z", text)
}

// plausible keeps out the years that JSON cannot hold.
func plausible(t time.Time) bool { return t.UTC().Year() >= 1 && t.UTC().Year() <= 9999 }

// seenAt reads the time field of a watch event: a text, or seconds since 1970 as jq's now gives them.
func seenAt(value any) (time.Time, error) {
	switch value := value.(type) {
	case nil:
		return time.Time{}, nil
	case string:
		return ParseTime(value)
	case int64:
		return seenAt(float64(value))
	case float64:
		if value > 0 && value < 1e11 {
			return time.UnixMicro(int64(value * 1e6)).UTC(), nil
		}
	}
	return time.Time{}, fmt.Errorf("the time %.60s is neither a text such as 2026-01-31T09:30:00Z nor seconds since 1970",
		fmt.Sprint(value))
}

// pastFields name the times of what has happened. Others, such as deletionTimestamp, may lie ahead.
var pastFields = []string{"creationTimestamp", "time", "eventTime", "firstTimestamp", "lastTimestamp", "lastObservedTime",
	"lastTransitionTime", "lastProbeTime", "lastUpdateTime", "lastFailedTime", "startTime", "endTime", "startedAt", "finishedAt",
	"startTimestamp", "cancelTimestamp", "completionTimestamp"}

// usersFields hold whatever a user wrote.
var usersFields = []string{"spec", "annotations", "labels", "fieldsV1"}

// readTimes rewrites an object's times in Kubernetes' form, and returns the latest that is past.
// The object was written then or later.
func readTimes(value any) (latest time.Time) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			latest = later(latest, readTimes(item))
		}
	case fields:
		for name, field := range value {
			switch text, isText := field.(string); {
			case !isText && !slices.Contains(usersFields, name):
				latest = later(latest, readTimes(field))
			case isText && slices.Contains(pastFields, name), isText && name == "deletionTimestamp":
				t, err := ParseTime(text)
				if err != nil {
					continue
				}
				if value[name] = t.Format(metav1.RFC3339Micro); name != "deletionTimestamp" {
					latest = later(latest, t)
				}
			}
		}
	}
	return latest
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }
