package control

import (
	"strings"
	"testing"
	"time"

	"github.com/opslog/opslog/events/record"
)

func TestTimesAreTakenAsPeopleTypeThem(t *testing.T) {
	want := time.Date(2027, 3, 6, 1, 0, 0, 0, time.UTC)
	for _, text := range []string{
		"2027-03-06T01:00:00Z", "2027-03-06t01:00z", "2027-03-06 01:00:00.000Z", " 2027-03-06   1:00 utc\n", "2027-3-6 01:00 GMT",
		"2027-03-06T02:00:00+01:00", "2027-03-06 02:00 +0100", "2027-03-06 02:00+01", "2027-03-06 02:00 UTC+1", "2027-03-06 06:30 +05:30",
		"2027-03-05T20:00-05:00", "2027-03-06 02:00 Europe/Berlin", "2027-03-05 20:00 america/new_york", "2027-03-06 02:00 EUROPE/BERLIN",
		"Saturday, 2027-03-06 01:00 UTC", want.In(time.FixedZone("", -7200)).Format(TimeLayout),
	} {
		if at, err := ParseTime(text, nil); err != nil || !at.Equal(want) {
			t.Errorf("%q is read as %v, %v", text, at, err)
		}
	}
	if at, err := ParseTime("2027-03-06 10:00", time.FixedZone("", 9*3600)); err != nil || !at.Equal(want) {
		t.Errorf("a local time is read as %v, %v", at, err)
	}
	for text, utc := range map[string]string{
		"2027-03-28 01:59": "00:59", "2027-03-28 03:00": "01:00", "2027-10-31 01:59": "23:59", "2027-10-31 03:00": "02:00",
	} {
		if at, err := ParseTime(text+" Europe/Berlin", nil); err != nil || at.UTC().Format("15:04") != utc {
			t.Errorf("%s, beside a change of the clocks, is read as %v, %v", text, at.UTC(), err)
		}
	}
}

func TestATimeThatIsNotOneMomentIsRefusedWithItsCause(t *testing.T) {
	for text, cause := range map[string]string{
		"2027-03-06 02:00":               "has no time zone",
		"2027-03-06T02:00:00":            "has no time zone",
		"2027-03-06":                     "has no time of day",
		"03/06/2027 02:00 UTC":           "is not a date and a time",
		"tomorrow":                       "is not a date and a time",
		"2027-02-30 02:00 UTC":           "not in the calendar",
		"2027-03-06 25:00 UTC":           "not on the clock",
		"Sun 2027-03-06 02:00 UTC":       "is a Saturday",
		"2027-03-06 02:00 CST":           "as IANA spells it",
		"2027-03-06 02:00 pm UTC":        "as IANA spells it",
		"2027-03-06 02:00 Local":         "as IANA spells it",
		"2027-03-06 02:00 +25:00":        "not an offset",
		"2027-03-28 02:30 Europe/Berlin": "never comes",
		"2027-10-31 02:30 Europe/Berlin": "+02:00 or +01:00",
		strings.Repeat("9", 1<<18):       "is not a date and a time",
	} {
		err := Check(record.KindOpsRequest, map[string]string{"opslog.io/not-before": text})
		if err == nil || !strings.Contains(err.Error(), cause) || len(err.Error()) > 300 {
			t.Errorf("%.40q: want %q, got %.400v", text, cause, err)
		}
	}
}

func TestAnAbortIsOfAnOpAndHasAShortReason(t *testing.T) {
	abort := func(length int) map[string]string {
		return map[string]string{"opslog.io/abort": strings.Repeat("ü", length)}
	}
	if err := Check(record.KindOpsRequest, abort(MaxAbortReason)); err != nil {
		t.Error(err)
	}
	if Check(record.KindOpsRequest, abort(MaxAbortReason+1)) == nil || Check(record.KindCluster, abort(1)) == nil {
		t.Error("a reason that is too long, or an abort of a Cluster, was let through")
	}
}
