package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opslog/opslog/apis"
	"github.com/opslog/opslog/events/record"
)

// Timeout returns how long a wait may last before it needs a person, or Never.
func Timeout(w record.Wait) time.Duration {
	switch {
	case w.TimeoutSeconds == nil:
		return RuleOf(w.Reason).Timeout
	case *w.TimeoutSeconds < 0:
		return Never
	}
	return time.Duration(*w.TimeoutSeconds) * time.Second
}

// WithTimeout returns w with a timeout of its own, which may be Never.
func WithTimeout(w record.Wait, timeout time.Duration) record.Wait {
	seconds := int64(timeout / time.Second)
	if timeout == Never {
		seconds = -1
	}
	w.TimeoutSeconds = &seconds
	return w
}

// NeedsPerson reports whether a wait has outlasted its timeout.
func NeedsPerson(w record.Wait, now time.Time) bool {
	timeout := Timeout(w)
	if timeout == Never {
		return false
	}
	return timeout == 0 || now.Sub(w.Since) >= timeout
}

// Timeouts are those that a Cluster sets for itself. That of the empty reason is for any that is not named.
type Timeouts map[record.Reason]time.Duration

// TimeoutsOf reads the annotation of a Cluster, which may be nil.
func TimeoutsOf(cluster *record.Object) (Timeouts, error) {
	if cluster == nil {
		return nil, nil
	}
	timeouts := Timeouts{}
	for entry := range strings.FieldsFuncSeq(cluster.Annotations[apis.AnnotationNeedsPersonAfter], separates) {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		reason, timeout, err := parseTimeout(entry)
		if _, twice := timeouts[reason]; twice && err == nil {
			err = fmt.Errorf("%q sets a time that is set already", strings.TrimSpace(entry))
		}
		if err != nil {
			return nil, fmt.Errorf("the annotation %s cannot be read: %w", apis.AnnotationNeedsPersonAfter, err)
		}
		timeouts[reason] = timeout
	}
	return timeouts, nil
}

func separates(r rune) bool { return r == ',' || r == '\n' }

func parseTimeout(entry string) (reason record.Reason, timeout time.Duration, err error) {
	name, value, named := strings.Cut(entry, "=")
	if name = strings.TrimSpace(name); !named {
		value = name
	} else if i := slices.IndexFunc(Rules, func(r Rule) bool { return strings.EqualFold(string(r.Reason), name) }); i >= 0 {
		reason = Rules[i].Reason
	} else {
		return "", 0, fmt.Errorf("%.80q is not a wait reason", name)
	}
	if value = strings.ToLower(strings.TrimSpace(value)); value == "never" {
		return reason, Never, nil
	}
	if timeout, err = time.ParseDuration(value); err != nil || timeout < 0 {
		return "", 0, fmt.Errorf("%.80q is neither a time such as 20m nor never", value)
	}
	return reason, timeout, nil
}

// apply gives w the timeout that the Cluster sets for it. One that names no reason is meant for a
// slow pod, so it changes neither an outage nor a wait that needs a person at once or never.
func (t Timeouts) apply(w record.Wait) record.Wait {
	if timeout, named := t[w.Reason]; named {
		return WithTimeout(w, timeout)
	}
	if timeout, given := t[""]; given && Timeout(w) > 0 && !Outage(w.Reason) {
		return WithTimeout(w, timeout)
	}
	return w
}

// Outage reports whether a reason says that a component as a whole cannot serve.
func Outage(reason record.Reason) bool {
	return reason == record.ReasonDown || reason == record.ReasonNoQuorum
}
