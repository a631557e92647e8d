package control

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	_ "time/tzdata" // The image has no zone database.
)

// A Window is a weekly schedule. It is open whenever the wall clock of a
// span's zone reads a time within the span. So on the night that clocks go
// forward a span is shorter, or missing, and when they go back it is longer.
type Window []span

type span struct {
	// days are those on which it opens.
	days [7]bool
	// from is the time of day at which it opens.
	from, length time.Duration
	zone         *time.Location
}

const (
	day      = 24 * time.Hour
	maxSpans = 32
)

var spanSyntax = regexp.MustCompile(`^(?:([A-Za-z][A-Za-z,\s-]*?)\s+)?(\d{1,2}):(\d\d)\s*-\s*(\d{1,2}):(\d\d)\s+(\S+)$`)

// ParseWindow reads spans such as "Mon-Fri 22:00-02:00 Europe/Berlin", with a semicolon or a line break between them.
func ParseWindow(text string) (Window, error) {
	var w Window
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ';' || r == '\n' }) {
		if part = strings.TrimSpace(part); part == "" {
			continue
		}
		if len(w) == maxSpans {
			return nil, fmt.Errorf("it has more than %d spans", maxSpans)
		}
		s, err := parseSpan(part)
		if err != nil {
			return nil, err
		}
		w = append(w, s)
	}
	if len(w) == 0 {
		return nil, errors.New("it has no span")
	}
	return w, nil
}

func parseSpan(text string) (s span, err error) {
	parts := spanSyntax.FindStringSubmatch(strings.ReplaceAll(text, "–", "-"))
	if parts == nil {
		return s, fmt.Errorf("%.80q is not days, hours and a time zone, as in \"Sat,Sun 02:00-06:00 Europe/Berlin\"", text)
	}
	if s.days, err = parseDays(parts[1]); err != nil {
		return s, err
	}
	from, fromOK := timeOfDay(parts[2], parts[3])
	until, untilOK := timeOfDay(parts[4], parts[5])
	switch {
	case !fromOK || !untilOK || from == day:
		return s, fmt.Errorf("%.80q has a time that is not from 00:00 to 24:00", text)
	case from == until:
		return s, fmt.Errorf("%.80q ends as it begins; a whole day is 00:00-24:00", text)
	case until < from:
		until += day
	}
	s.from, s.length = from, until-from
	s.zone, err = zone(parts[6])
	return s, err
}

func timeOfDay(hours, minutes string) (time.Duration, bool) {
	h, _ := strconv.Atoi(hours) // The syntax allows only digits.
	m, _ := strconv.Atoi(minutes)
	t := time.Duration(h)*time.Hour + time.Duration(m)*time.Minute
	return t, m < 60 && t <= day
}

func parseDays(text string) (days [7]bool, err error) {
	if text == "" || strings.EqualFold(text, "daily") {
		text = "Sun-Sat"
	}
	for item := range strings.SplitSeq(text, ",") {
		firstName, lastName, ranged := strings.Cut(item, "-")
		if !ranged {
			lastName = firstName
		}
		first, last := weekday(firstName), weekday(lastName)
		if first < 0 || last < 0 {
			return days, fmt.Errorf("%.80q is no day, such as Sat, and no range of days, such as Mon-Fri", strings.TrimSpace(item))
		}
		for d := first; d != last; d = (d + 1) % 7 {
			days[d] = true
		}
		days[last] = true
	}
	return days, nil
}

func weekday(name string) time.Weekday {
	name = strings.ToLower(strings.TrimSpace(name))
	for d := time.Sunday; d <= time.Saturday; d++ {
		if len(name) >= 3 && strings.HasPrefix(strings.ToLower(d.String()), name) {
			return d
		}
	}
	return -1
}

// Next returns the first moment, from t on, at which the window is open.
func (w Window) Next(t time.Time) (first time.Time) {
	for _, s := range w {
		if next := s.next(t); first.IsZero() || next.Before(first) {
			first = next
		}
	}
	return first
}

// next goes through the zone's periods, in each of which the wall clock runs evenly.
func (s span) next(t time.Time) time.Time {
	for {
		local := t.In(s.zone)
		opens := t.Add(s.closedFor(local))
		_, end := local.ZoneBounds()
		if !end.After(t) || opens.Before(end) {
			return opens.In(s.zone)
		}
		t = end
	}
}

// closedFor returns how far the wall clock has to move until the span is open.
func (s span) closedFor(local time.Time) time.Duration {
	h, m, sec := local.Clock()
	clock := time.Duration(h)*time.Hour + time.Duration(m)*time.Minute + time.Duration(sec)*time.Second + time.Duration(local.Nanosecond())
	// Yesterday's may run past midnight.
	for ahead := -1; ; ahead++ {
		opens := time.Duration(ahead)*day + s.from - clock
		if s.days[(int(local.Weekday())+ahead+7)%7] && opens+s.length > 0 {
			return max(opens, 0)
		}
	}
}

// zoneName leaves out Local and localtime, which would mean something else on each machine.
var zoneName = regexp.MustCompile(`^[A-Z][\w+-]*(/[\w+-]+)+$`)

var zones sync.Map

// zone is the one place where a planner reads anything but its view. Zone
// databases agree on the past, which is all that a replay asks about.
func zone(name string) (*time.Location, error) {
	if strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	if known, found := zones.Load(name); found {
		return known.(*time.Location), nil
	}
	if zoneName.MatchString(name) {
		if location, err := time.LoadLocation(name); err == nil {
			zones.Store(name, location)
			return location, nil
		}
	}
	return nil, fmt.Errorf("%.80q is neither UTC nor a time zone as IANA spells it, such as Europe/Berlin", name)
}
