package control

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/opslog/opslog/apis"
)

// TimeLayout is how a time is shown to users. ParseTime reads it back.
const TimeLayout = "Mon 2006-01-02 15:04:05 -07:00"

// NotBefore returns the time for which annotations schedule an op, or the zero time.
func NotBefore(annotations map[string]string) (time.Time, error) {
	text := strings.TrimSpace(annotations[apis.AnnotationNotBefore])
	if text == "" {
		return time.Time{}, nil
	}
	at, err := ParseTime(text, nil)
	if err != nil {
		return at, fmt.Errorf("%s cannot be read: %w", apis.AnnotationNotBefore, err)
	}
	return at, nil
}

const timeExample = `"2027-03-06 02:00 Europe/Berlin" or 2027-03-06T01:00:00Z`

var (
	// The parts are the day of the week, the date, the time of day, and the zone.
	timeSyntax   = regexp.MustCompile(`(?i)^(?:([a-z]{3,9}),? )?(\d{4}-\d\d?-\d\d?)(?:[t ](\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?) ?(.*))?$`)
	offsetSyntax = regexp.MustCompile(`(?i)^(?:utc|gmt)?([+-])(\d\d?)(?::?(\d\d))?$`)
)

// ParseTime reads a date and a time of day, with an offset or an IANA zone. One that has neither is in local, which may be nil.
func ParseTime(text string, local *time.Location) (time.Time, error) {
	const longest = 100
	text = strings.Join(strings.Fields(text), " ")
	var parts []string
	if len(text) <= longest {
		parts = timeSyntax.FindStringSubmatch(text)
	}
	if parts == nil {
		return time.Time{}, fmt.Errorf("%.80q is not a date and a time, as in %s", text, timeExample)
	}
	dayName, date, clock, zoneText := parts[1], parts[2], parts[3], parts[4]
	if clock == "" {
		return time.Time{}, fmt.Errorf("%q has no time of day, as in %s", text, timeExample)
	}
	if strings.Count(clock, ":") == 1 {
		clock += ":00"
	}
	wall, err := time.Parse("2006-1-2 15:04:05", date+" "+clock)
	switch {
	case err != nil:
		return time.Time{}, fmt.Errorf("%q is not in the calendar, or not on the clock", text)
	case dayName != "" && weekday(dayName) != wall.Weekday():
		return time.Time{}, fmt.Errorf("%s is a %s, and not %q", date, wall.Weekday(), dayName)
	case zoneText == "" && local == nil:
		return time.Time{}, fmt.Errorf("%q has no time zone, so it could mean several moments; add one, as in %s", text, timeExample)
	case zoneText != "":
		if local, err = zoneOrOffset(zoneText); err != nil {
			return time.Time{}, err
		}
	}
	at, err := whenClockReads(wall, local)
	if err != nil {
		return at, fmt.Errorf("%q %w", text, err)
	}
	return at, nil
}

func zoneOrOffset(text string) (*time.Location, error) {
	if strings.EqualFold(text, "Z") || strings.EqualFold(text, "GMT") {
		return time.UTC, nil
	}
	parts := offsetSyntax.FindStringSubmatch(text)
	if parts == nil {
		return zoneInAnyCase(text)
	}
	hours, _ := strconv.Atoi(parts[2]) // The syntax allows only digits.
	minutes, _ := strconv.Atoi(cmp.Or(parts[3], "0"))
	if hours > 14 || minutes > 59 {
		return nil, fmt.Errorf("%q is not an offset from -14:00 to +14:00", text)
	}
	seconds := hours*3600 + minutes*60
	if parts[1] == "-" {
		seconds = -seconds
	}
	return time.FixedZone("", seconds), nil
}

// zoneInAnyCase also tries a name with a capital at the start of each word, which is how nearly all zones are spelt.
func zoneInAnyCase(name string) (*time.Location, error) {
	location, err := zone(name)
	if err == nil {
		return location, nil
	}
	letters := []rune(strings.ToLower(name))
	for i := range letters {
		if i == 0 || !unicode.IsLetter(letters[i-1]) {
			letters[i] = unicode.ToUpper(letters[i])
		}
	}
	if location, again := zone(string(letters)); again == nil {
		return location, nil
	}
	return nil, err
}

// whenClockReads returns the one moment at which a zone's clocks read as wall does in UTC.
func whenClockReads(wall time.Time, in *time.Location) (at time.Time, err error) {
	for _, near := range []time.Time{wall.Add(-day), wall.Add(day)} {
		_, offset := near.In(in).Zone()
		candidate := wall.Add(-time.Duration(offset) * time.Second).In(in)
		if _, then := candidate.Zone(); then != offset {
			continue
		}
		if !at.IsZero() && !at.Equal(candidate) {
			return time.Time{}, fmt.Errorf("comes twice, since the clocks go back that night; give the offset %s or %s in place of the zone",
				at.Format("-07:00"), candidate.Format("-07:00"))
		}
		at = candidate
	}
	if at.IsZero() {
		return at, errors.New("never comes, since the clocks go forward past it")
	}
	return at, nil
}
